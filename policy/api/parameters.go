package api

import (
	"maps"
	"slices"
	"strings"
)

// PreloadParameter is the setting that Postgres.Preload adds to.
const PreloadParameter = "shared_preload_libraries"

// Settings are the parameters as PostgreSQL gets them, with their names in lower case. The libraries of Preload
// follow those that the parameter lists, so one that must load first belongs in the parameter.
func (p Postgres) Settings() map[string]string {
	settings := make(map[string]string, len(p.Parameters))
	for name, value := range p.Parameters {
		settings[strings.ToLower(name)] = string(value)
	}
	listed := strings.FieldsFunc(settings[PreloadParameter], func(r rune) bool { return r == ',' || r == ' ' || r == '"' })
	for _, library := range slices.Sorted(maps.Keys(p.Preload)) {
		if p.Preload[library] && !slices.Contains(listed, library) {
			listed = append(listed, library)
			settings[PreloadParameter] = strings.Join(listed, ",")
		}
	}
	return settings
}
