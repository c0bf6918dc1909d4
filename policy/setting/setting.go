// Package setting owns what is known, without a server, of PostgreSQL's parameters: which exist in each major
// version, and which take a restart.
package setting

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Oldest and Newest are the major versions that the catalog covers.
const Oldest, Newest = 14, 18

// Effect is what it takes for a new value to apply.
type Effect byte

// The effects, as the catalog spells them.
const (
	Unknown Effect = '.' // neither that version nor its bundled modules list the parameter
	Reload  Effect = 'l'
	Restart Effect = 'R'
	Fixed   Effect = 'x' // it can only be read
)

// catalog has a line for each parameter: its Effect in each version, and its name. The test writes it from
// the pg_settings of real servers.
//
//go:embed catalog.txt
var catalog string

var effects = sync.OnceValue(func() map[string]string {
	byName := map[string]string{}
	for line := range strings.Lines(catalog) {
		fields := strings.Fields(line)
		byName[fields[1]] = fields[0]
	}
	return byName
})

// EffectOf looks up a parameter. For a major version that is not covered, such as 0, it gives the costliest
// effect that any has.
func EffectOf(name string, major int) Effect {
	versions := effects()[strings.ToLower(name)]
	if versions != "" && major >= Oldest && major <= Newest {
		return Effect(versions[major-Oldest])
	}
	for _, effect := range []Effect{Restart, Reload, Fixed} {
		if strings.ContainsRune(versions, rune(effect)) {
			return effect
		}
	}
	return Unknown
}

// Names lists the parameters that can be set in a major version.
func Names(major int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(effects())), func(name string) bool {
		effect := EffectOf(name, major)
		return effect == Unknown || effect == Fixed
	})
}
