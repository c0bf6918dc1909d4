package connection

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

var shop = names.Cluster{Namespace: "prod", Name: "shop"}

// Applications refer to these names, so they can never change.
func TestNamesAreStable(t *testing.T) {
	for role, want := range map[string]string{
		"app": "shop-app", "read-only": "shop-read-only", "app_user": "shop-app.user", "Alice": "shop-alice-3bc51062",
	} {
		if got := Secret(shop, role, inside.Login{}); got != want {
			t.Errorf("%s has %s, want %s", role, got, want)
		}
	}
}

func TestEveryRoleHasAValidNameOfItsOwn(t *testing.T) {
	roles := []string{"ca", "tls", "keyring", "pooler-tls", "eu-ca", strings.Repeat("é", 31), strings.Repeat("X", 63)}
	letters := strings.Split(`aA1-_. "é`, "")
	for _, a := range letters {
		for _, b := range append(letters, "") {
			roles = append(roles, a+b+"z", "z"+a+b+"Z", "y"+a+b)
		}
	}
	seen := map[string]string{}
	for _, role := range roles {
		name := Secret(shop, role, inside.Login{})
		if validation.IsDNS1123Subdomain(name) != nil || Private(shop, name) || Private(names.Cluster{Name: "shop-eu"}, name) || seen[name] != "" {
			t.Errorf("%q has %s, after %q", role, name, seen[name])
		}
		seen[name] = role
	}
}

func TestEachRoleIsLedToItsDatabase(t *testing.T) {
	contents := inside.Contents{
		Roles:     map[string]inside.Role{"clerk": {MemberOf: map[string]bool{"till": true}}},
		Databases: map[string]inside.Database{"a": {Drop: true}, "books": {Owner: "shop"}, "shop": {}, "sales": {Owner: "till"}},
	}
	for role, want := range map[string]string{"shop": "shop", "till": "sales", "clerk": "sales", "other": "books", "postgres": "postgres"} {
		if got := Database(contents, role); got != want {
			t.Errorf("%s has %s, want %s", role, got, want)
		}
	}
}
