// Package pause owns pause flags: where they lie, what they say, and what several of them add up to.
package pause

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Dir holds the flags, under the source path and at the root of the status branch.
const Dir = "pause"

// Everything is the target of pause/all.yaml.
var Everything = names.Cluster{}

// File is where the flag for a target lies.
func File(target names.Cluster) string {
	if target == Everything {
		return Dir + "/all.yaml"
	}
	return path.Join(Dir, target.Namespace, target.Name+".yaml")
}

// Target is what a YAML file in Dir pauses. The name is relative to Dir.
func Target(name string) (names.Cluster, bool) {
	switch parts := strings.Split(strings.TrimSuffix(name, path.Ext(name)), "/"); {
	case len(parts) == 2:
		return names.Cluster{Namespace: parts[0], Name: parts[1]}, true
	default:
		return Everything, len(parts) == 1 && parts[0] == "all"
	}
}

// Flag is one flag file.
type Flag struct {
	api.Pause
	// Unreadable says that the file is there, but that what it asks for is unknown.
	Unreadable bool
}

// Unreadable is the flag that stands for a broken file. It freezes the spec and lets healing go on, because
// a typing error must not switch failover off.
var Unreadable = Flag{Pause: api.Pause{Scope: api.ScopeChanges, Reason: "unreadable flag"}, Unreadable: true}

// Parse reads a flag. The document of an empty file is nil.
func Parse(doc admit.Document) (Flag, admit.Errors) {
	var flag Flag
	errs := admit.Decode(doc, &flag.Pause)
	flag.Scope = cmp.Or(flag.Scope, api.ScopeAll)
	if flag.Scope != api.ScopeAll && flag.Scope != api.ScopeChanges {
		errs = append(errs, admit.FieldError{Field: admit.Path{"scope"}, Message: "must be all or changes"})
	}
	if errs != nil {
		return Unreadable, errs
	}
	flag.Reason, flag.Until = Reason(flag.Reason), flag.Until.UTC()
	return flag, nil
}

// Reason shortens what a person wrote to one line of a subject's length.
func Reason(text string) string {
	const most = 200
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > most {
		return string(line[:most]) + "..."
	}
	return string(line)
}

// After is the pause that the flag means where its file asked for earlier before. Breaking a file loosens nothing.
func (f Flag) After(earlier api.Pause, now time.Time) api.Pause {
	if f.Unreadable && earlier.ScopeAt(now) == api.ScopeAll {
		return earlier
	}
	return f.Pause
}

// Strictest is the pause in force: the widest scope, and of those the one that lasts longest. It is nil for none.
func Strictest(pauses []api.Pause, now time.Time) *api.Pause {
	active := slices.DeleteFunc(slices.Clone(pauses), func(p api.Pause) bool { return p.ScopeAt(now) == "" })
	if len(active) == 0 {
		return nil
	}
	return new(slices.MaxFunc(active, func(a, b api.Pause) int {
		return cmp.Or(cmp.Compare(width(a), width(b)), end(a).Compare(end(b)))
	}))
}

func width(p api.Pause) int {
	return slices.Index([]api.Scope{api.ScopeChanges, api.ScopeAll}, p.Scope)
}

func end(p api.Pause) time.Time {
	if p.Until.IsZero() {
		return time.Date(10000, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return p.Until
}
