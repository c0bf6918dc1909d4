package docs

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/render/scaffold"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/spec.md")

const (
	begin = "<!-- Written by `go test ./test/docs -update` from the types' comments, by way of the CRD. -->\n"
	end   = "<!-- End of what is generated. -->\n"
)

type schema struct {
	Type, Description, Format any
	Enum, Required            []string
	Properties                map[string]schema
	// AdditionalProperties is false for a struct, and the entries' schema for a map.
	AdditionalProperties json.RawMessage
}

// borrowed are the fields whose insides are described elsewhere, by their names.
var borrowed = map[string]string{
	"resources": "as in a pod", "affinity": "as in a pod", "tolerations": "map of a pod's tolerations", "store": "`url` and the rest, as in `backup`",
}

func (s schema) entries() (entries schema, isMap bool) {
	return entries, json.Unmarshal(s.AdditionalProperties, &entries) == nil
}

func (s schema) form() string {
	switch entries, isMap := s.entries(); {
	case len(s.Enum) > 0:
		return "`" + strings.Join(s.Enum, "`, `") + "`"
	case isMap && entries.Type == nil:
		return "map of values"
	case isMap:
		return "map of " + entries.form() + "s"
	case s.Format == "date-time":
		return "time"
	case s.Type == "array":
		return "list"
	}
	if name, ok := s.Type.(string); ok {
		return name
	}
	return "quantity"
}

// rows describes the named fields of an object, each with all that is below it.
func (s schema) rows(prefix string, names []string) (text string) {
	for _, name := range names {
		field := s.Properties[name]
		form, opaque := borrowed[name]
		if !opaque {
			form = field.form()
		}
		if slices.Contains(s.Required, name) {
			form += ", required"
		}
		meaning := strings.NewReplacer("\n", " ", "<", "&lt;", "|", `\|`).Replace(fmt.Sprint(field.Description))
		text += fmt.Sprintf("| `%s%s` | %s | %s |\n", prefix, name, form, meaning)
		if entries, isMap := field.entries(); isMap {
			name, field = name+".NAME", entries
		}
		if !opaque {
			text += field.rows(prefix+name+".", field.names())
		}
	}
	return text
}

// names has the required fields first.
func (s schema) names() []string {
	optional := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Properties)), func(name string) bool { return slices.Contains(s.Required, name) })
	return slices.Concat(s.Required, optional)
}

func specOf(t *testing.T, generate func() ([]byte, error)) schema {
	text, err := generate()
	check(t, err)
	var whole schema
	check(t, json.Unmarshal(text, &whole))
	return whole.Properties["spec"]
}

func reference(t *testing.T) (text string) {
	section := func(title string, s schema, names []string) {
		text += fmt.Sprintf("\n### %s\n\n| Field | Type | Meaning |\n|---|---|---|\n%s", title, s.rows("", names))
	}
	spec := specOf(t, scaffold.Schema)
	rest := spec.names()
	for _, group := range [][2]string{
		{"The instances", "instances postgres storage resources failureTimeout rebuildAfter maintenance whenRemoved"},
		{"Roles and databases", "databases roles superuser"},
		{"Backups", "backup"},
		{"The first data", "restore import"},
		{"Connections", "services pooler tls networkPolicy secretLabels secretAnnotations"},
	} {
		names := strings.Fields(group[1])
		section(group[0], spec, names)
		rest = slices.DeleteFunc(rest, func(name string) bool { return slices.Contains(names, name) })
	}
	section("The pods", spec, rest)
	operation := specOf(t, scaffold.OperationSchema)
	section("An Operation's spec", operation, operation.names())
	return text + "\n"
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const page = root + "/docs/spec.md"
	before, rest, _ := strings.Cut(read(t, page), begin)
	have, after, found := strings.Cut(rest, end)
	want := reference(t)
	switch {
	case !found:
		t.Fatal("docs/spec.md lacks the marks round its reference")
	case strings.Contains(want, "&lt;nil>"):
		t.Errorf("a field has no comment:\n%s", want)
	case *update:
		check(t, os.WriteFile(page, []byte(before+begin+want+end+after), 0o644))
	case have != want:
		t.Error("the reference in docs/spec.md is stale; run go test ./test/docs -update")
	}
}
