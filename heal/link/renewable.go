package link

import (
	"crypto/tls"
	"sync/atomic"
)

// Renewable are credentials that can be replaced. A connection that stands goes on, and the next uses the new ones.
type Renewable struct {
	latest atomic.Pointer[tls.Config]
}

// Set replaces the credentials. It must be called before they are used.
func (r *Renewable) Set(credentials *tls.Config) { r.latest.Store(credentials) }

// Config stands for the latest credentials in Dial and Accept.
func (r *Renewable) Config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return r.latest.Load(), nil }}
}

// latest does for the side that dials what package tls does for the other.
func latest(credentials *tls.Config) *tls.Config {
	if credentials.GetConfigForClient != nil {
		credentials, _ = credentials.GetConfigForClient(nil) // a Renewable's cannot fail
	}
	return credentials
}
