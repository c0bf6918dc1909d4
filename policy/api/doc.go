// Package api owns the types that people declare, and the two documents through which sync and heal talk:
// Accepted, which sync writes, and Health, which heal writes.
package api
