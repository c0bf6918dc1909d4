// Package admit owns the rules for what may be declared: it turns parsed YAML into checked types, or into
// errors that name their field.
package admit

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
)

// Document is one parsed YAML or JSON document.
type Document = map[string]any

// Path leads to a field of a Document. It is no string because keys may hold dots.
type Path []string

func (p Path) String() string { return strings.Join(p, ".") }

func (p Path) child(keys ...string) Path { return slices.Concat(p, keys) }

// Find returns the value at the path, and whether there is one.
func (p Path) Find(doc Document) (any, bool) {
	var value any = doc
	for _, key := range p {
		parent, _ := value.(Document)
		var ok bool
		if value, ok = parent[key]; !ok {
			return nil, false
		}
	}
	return value, true
}

// Text returns the string at the path, or "".
func (p Path) Text(doc Document) string {
	value, _ := p.Find(doc)
	text, _ := value.(string)
	return text
}

// FieldError is one fault of a document.
type FieldError struct {
	Field   Path
	Message string
}

func (e FieldError) Error() string { return e.Field.String() + ": " + e.Message }

// Errors are the faults of a document. It is admitted if there are none.
type Errors []FieldError

func (e Errors) String() string {
	texts := make([]string, len(e))
	for i, fault := range e {
		texts[i] = fault.Error()
	}
	return strings.Join(texts, "; ")
}

func (e *Errors) add(field Path, format string, args ...any) {
	*e = append(*e, FieldError{field, fmt.Sprintf(format, args...)})
}

// Decode fills the struct that into points to. Unlike encoding/json it reports every unknown field and bad
// value with its path, and matches names exactly.
func Decode(doc Document, into any) Errors {
	var errs Errors
	errs.decode(nil, doc, reflect.ValueOf(into).Elem())
	errs.suggest(reflect.TypeOf(into).Elem())
	return errs
}

// scalars are the types that are written as one value, each with how to write it.
var scalars = map[reflect.Type]string{
	reflect.TypeFor[resource.Quantity](): "a quantity such as 20Gi or 500m",
	reflect.TypeFor[metav1.Duration]():   "a duration such as 1.5s or 5m",
	reflect.TypeFor[time.Time]():         "a time with its zone, such as 2030-01-31T18:00:00Z",
	reflect.TypeFor[metav1.Time]():       "a time with its zone, such as 2030-01-31T18:00:00Z",
	reflect.TypeFor[api.Value]():         "text, a number or a boolean",
	reflect.TypeFor[int32]():             "a whole number",
	reflect.TypeFor[int64]():             "a whole number",
	reflect.TypeFor[bool]():              "true or false",
}

func (e *Errors) decode(at Path, value any, into reflect.Value) {
	_, opaque := into.Addr().Interface().(json.Unmarshaler)
	switch kind := into.Kind(); {
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		e.decode(at, value, into.Elem())
	case kind == reflect.Slice:
		e.decodeList(at, value, into)
	case opaque || kind != reflect.Struct && kind != reflect.Map:
		e.decodeLeaf(at, value, into)
	default:
		fields, ok := value.(Document)
		if !ok {
			e.add(at, "must be a map%s", mapHint(value, into.Type()))
			return
		}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			e.decodeEntry(at, key, fields[key], into)
		}
	}
}

// mapHint answers the three ways in which people write what is a map here.
func mapHint(value any, t reflect.Type) string {
	switch _, list := value.([]any); {
	case list && t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Bool:
		return " of names, each set to true, and not a list"
	case list && t.Kind() == reflect.Map:
		return " by name, and not a list"
	case t.Kind() == reflect.Struct && (value == nil || value == true):
		return "; write {} for the defaults"
	}
	return ""
}

func (e *Errors) decodeList(at Path, value any, into reflect.Value) {
	items, ok := value.([]any)
	if !ok {
		e.add(at, "must be a list")
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		e.decode(at.child(strconv.Itoa(i)), item, into.Index(i))
	}
}

func (e *Errors) decodeEntry(at Path, key string, value any, into reflect.Value) {
	if into.Kind() == reflect.Struct {
		if field, ok := fieldNamed(into, key); !ok {
			e.add(at.child(key), unknownField)
		} else if value != nil {
			e.decode(at.child(key), value, field)
		}
		return
	}
	if into.IsNil() {
		into.Set(reflect.MakeMap(into.Type()))
	}
	entry := reflect.New(into.Type().Elem()).Elem()
	e.decode(at.child(key), value, entry)
	into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), entry)
}

// vastQuantity matches what would keep the quantity parser busy for hours.
var vastQuantity = regexp.MustCompile(`[eE][-+]?[0-9]{3}|[0-9]{40}`)

func (e *Errors) decodeLeaf(at Path, value any, into reflect.Value) {
	if value == nil {
		e.add(at, "has no value")
		return
	}
	data, err := json.Marshal(value)
	vast := into.Type() == reflect.TypeFor[resource.Quantity]() && vastQuantity.Match(data)
	if err == nil && !vast && json.Unmarshal(data, into.Addr().Interface()) == nil {
		return
	}
	switch form, ok := scalars[into.Type()]; {
	case ok:
		e.add(at, "must be %s", form)
	case into.Kind() == reflect.String:
		e.add(at, "must be text; quote it if it looks like a number or a boolean")
	default:
		e.add(at, "has the wrong type")
	}
}

func fieldNamed(parent reflect.Value, key string) (reflect.Value, bool) {
	for _, field := range reflect.VisibleFields(parent.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		// The fields of a struct that is embedded under a name of its own belong under that name.
		promoted := len(field.Index) > 1
		if promoted && !strings.HasPrefix(parent.Type().Field(field.Index[0]).Tag.Get("json"), ",") {
			continue
		}
		if name == key && name != "" {
			return parent.FieldByIndex(field.Index), true
		}
	}
	return reflect.Value{}, false
}
