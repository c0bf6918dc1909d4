package admit

import (
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// addFault adds a fault, unless it is empty.
func (e *Errors) addFault(at Path, fault string) {
	if fault != "" {
		e.add(at, "%s", fault)
	}
}

// addError adds an error, unless it is nil.
func (e *Errors) addError(at Path, err error) {
	if err != nil {
		e.add(at, "%s", err)
	}
}

// entries yields the path and name of each entry of a collection, in order, unless there are too many.
func entries[V any](e *Errors, at Path, collection map[string]V, most int) iter.Seq2[Path, string] {
	return func(yield func(Path, string) bool) {
		if len(collection) > most {
			e.add(at, "has more than %d entries", most)
			return
		}
		for _, name := range slices.Sorted(maps.Keys(collection)) {
			if !yield(at.child(name), name) {
				return
			}
		}
	}
}

// checkEach finds the fault, if any, of each entry of a collection.
func checkEach[V any](e *Errors, at Path, collection map[string]V, most int, faultOf func(name string, value V) string) {
	for at, name := range entries(e, at, collection, most) {
		e.addFault(at, faultOf(name, collection[name]))
	}
}

// checkChoice wants one of two or more words.
func checkChoice[T ~string](e *Errors, at Path, value T, choices ...T) {
	if slices.Contains(choices, value) {
		return
	}
	texts := make([]string, len(choices))
	for i, choice := range choices {
		texts[i] = string(choice)
	}
	last := len(texts) - 1
	e.add(at, "must be %s or %s", strings.Join(texts[:last], ", "), texts[last])
}

// checkForm is for a field that may be left out.
func (e *Errors) checkForm(at Path, value string, form *regexp.Regexp, what string) {
	if value != "" && !form.MatchString(value) {
		e.add(at, "must be %s", what)
	}
}
