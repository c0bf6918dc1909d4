package convert

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	group       = "postgresql.cnpg.io"
	pluginGroup = "barmancloud.cnpg.io"
)

// object is one input, with a record of what has been read of it.
type object struct {
	file string
	doc  admit.Document
	id   names.Cluster
	// kind is empty for an object that is not CloudNativePG's.
	kind string
	// entered are the paths that something was looked for in, and taken those that are accounted for whole.
	entered, taken map[string]bool
	notes          []Note
}

func newObject(file string, doc admit.Document, o Options) *object {
	substitute(doc, o.Variables)
	id := names.Cluster{Namespace: admit.Namespace.Text(doc), Name: admit.Name.Text(doc)}
	if id.Namespace == "" || unresolved(id.Namespace) != "" {
		id.Namespace = o.Namespace
	}
	made := &object{file: file, doc: doc, id: id, entered: map[string]bool{}, taken: map[string]bool{}}
	if its, _, _ := strings.Cut(admit.Path{"apiVersion"}.Text(doc), "/"); its == group || its == pluginGroup {
		made.kind = admit.Path{"kind"}.Text(doc)
	}
	return made
}

func (o *object) String() string {
	return strings.TrimSpace(cmp.Or(admit.Path{"kind"}.Text(o.doc), "a document") + " " + o.id.Name)
}

func (o *object) root() field { return field{object: o, value: o.doc} }

// account returns the notes on the object, with one for each field that nothing has read.
func (o *object) account() []Note {
	switch root := o.root(); {
	case o.kind == "":
		root.note(Dropped, "is not CloudNativePG's; keep it where it is")
	case len(o.entered) == 0:
		root.note(reasonForKind(o.kind))
	default:
		for _, known := range []admit.Path{{"apiVersion"}, {"kind"}, admit.Name, admit.Namespace} {
			root.at(known...).take()
		}
		root.noteRest()
	}
	return o.notes
}

// field is a place in an object. It need not exist.
type field struct {
	object *object
	path   admit.Path
	value  any
}

func (f field) key() string { return strings.Join(f.path, "\x00") }

func (f field) child(key string, value any) field {
	f.object.entered[f.key()] = true
	return field{f.object, slices.Concat(f.path, []string{key}), value}
}

func (f field) at(keys ...string) field {
	for _, key := range keys {
		parent, _ := f.value.(admit.Document)
		f = f.child(key, parent[key])
	}
	return f
}

// name is the last key of the path.
func (f field) name() string { return f.path[len(f.path)-1] }

// members are the items of a list, or the entries of a map in the order of their keys.
func (f field) members() []field {
	var all []field
	switch value := f.value.(type) {
	case []any:
		for i, item := range value {
			all = append(all, f.child(strconv.Itoa(i), item))
		}
	case admit.Document:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			all = append(all, f.child(key, value[key]))
		}
	}
	return all
}

// given says whether there is anything here.
func (f field) given() bool {
	switch value := f.value.(type) {
	case []any:
		return len(value) > 0
	case admit.Document:
		return len(value) > 0
	}
	return f.value != nil && f.value != ""
}

// take accounts for the field and all below it.
func (f field) take() any {
	f.object.taken[f.key()] = true
	return f.value
}

func (f field) text() string {
	if f.take() == nil {
		return ""
	}
	return fmt.Sprint(f.value)
}

// is reads a boolean, which a variable leaves as text.
func (f field) is(value bool) bool { return f.text() == strconv.FormatBool(value) }

// number is the value as a number if it reads as one, since a variable leaves it as text.
func (f field) number() any {
	if n, err := strconv.Atoi(f.text()); err == nil {
		return n
	}
	return f.value
}

func (f field) note(level Level, reason string) {
	note := Note{level, f.object.file, f.object.String(), f.path.String(), reason}
	if !slices.Contains(f.object.notes, note) {
		f.object.notes = append(f.object.notes, note)
	}
}

// drop accounts for the field, if it is given, with a note.
func (f field) drop(level Level, reason string) {
	if f.take(); f.given() {
		f.note(level, reason)
	}
}

func (f field) noteRest() {
	switch {
	case f.object.taken[f.key()] || !f.given():
	case f.object.entered[f.key()] && len(f.members()) > 0:
		for _, member := range f.members() {
			member.noteRest()
		}
	default:
		f.note(reasonForField(f.path))
	}
}

// variable is a placeholder as Flux writes them: ${NAME}, or ${NAME:=default}.
var variable = regexp.MustCompile(`\$\{([a-zA-Z_]\w*)(?:(:?[=-])([^}]*)|[^}]*)\}`)

// substitute works on parsed values, so that whatever a variable holds stays text.
func substitute(value any, variables map[string]string) any {
	switch value := value.(type) {
	case admit.Document:
		for key, entry := range value {
			value[key] = substitute(entry, variables)
		}
	case []any:
		for i, item := range value {
			value[i] = substitute(item, variables)
		}
	case string:
		return variable.ReplaceAllStringFunc(value, func(placeholder string) string {
			match := variable.FindStringSubmatch(placeholder)
			name, defaulted := match[1], match[2] != ""
			if given, ok := variables[name]; ok && (defaulted || placeholder == "${"+name+"}") {
				return given
			}
			if defaulted {
				return match[3]
			}
			return placeholder
		})
	}
	return value
}

// unresolved names the first variable that is left in the values, if any.
func unresolved(values ...any) string {
	if match := variable.FindStringSubmatch(fmt.Sprint(values...)); match != nil {
		return match[1]
	}
	return ""
}

func needsVariable(name string) string {
	return fmt.Sprintf("holds ${%s}, and pgkeel fills in no variables when it reads Git; give --var %[1]s=VALUE", name)
}
