// Package connection owns what a role's connection Secret is called, and which database it leads to.
package connection

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

var (
	// plain are the role names that make a valid name once their underscores are dots.
	plain = regexp.MustCompile(`^[a-z0-9]+((-+|_)[a-z0-9]+)*$`)
	// reserved are the endings of the Secrets that this cluster or any other keeps for itself.
	reserved = regexp.MustCompile(`(^|-)(ca|tls|keyring)$`)
	odd      = regexp.MustCompile(`[^a-z0-9]+`)
)

// Secret names a role's connection Secret. The default depends on no other role, and differs from every other's.
func Secret(cluster names.Cluster, role string, login inside.Login) string {
	if login.ConnectionSecret != "" {
		return login.ConnectionSecret
	}
	if plain.MatchString(role) && !reserved.MatchString(role) {
		return cluster.Name + "-" + strings.ReplaceAll(role, "_", ".")
	}
	readable := strings.Trim(odd.ReplaceAllString(strings.ToLower(role), "-"), "-")
	sum := sha256.Sum256([]byte(role))
	return fmt.Sprintf("%s-%s-%x", cluster.Name, cmp.Or(readable, "role"), sum[:4])
}

// Private says whether the Secret is one that the cluster keeps for itself. No spec may write or read it.
func Private(cluster names.Cluster, secret string) bool {
	return slices.Contains([]string{cluster.CASecret(), cluster.TLSSecret(), cluster.Keyring(), cluster.PoolerSecret()}, secret)
}

// Database is the one that a role owns, or else one that its groups own, or else the first.
func Database(contents inside.Contents, role string) string {
	const maintenance = "postgres"
	contents = contents.Complete()
	best, bestRank := maintenance, 0
	for _, name := range slices.Sorted(maps.Keys(contents.Databases)) {
		rank := 0
		switch database := contents.Databases[name]; {
		case database.Drop:
		case database.Owner == role && name == role:
			rank = 4
		case database.Owner == role:
			rank = 3
		case contents.Roles[role].MemberOf[database.Owner]:
			rank = 2
		case role != inside.Superuser:
			rank = 1
		}
		if rank > bestRank {
			best, bestRank = name, rank
		}
	}
	return best
}
