package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pgkeel/pgkeel/policy/admit"
)

// The limits of one YAML file, with its aliases expanded.
const (
	maxValues  = 500_000
	maxText    = 4 * MaxFileSize
	maxNesting = 100
	// maxKeys bounds the YAML library's quadratic search for duplicate keys.
	maxKeys = 2000
)

// errLimit marks YAML that would crash or hang whatever expands it.
var errLimit = errors.New("is past pgkeel's limits")

// plainText undoes what editors add: a byte-order mark, with the encoding it announces, and carriage returns.
func plainText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

func (t *tree) text(name string) ([]byte, error) {
	data, err := t.read(name)
	if err != nil {
		return nil, err
	}
	return plainText(data)
}

// documents parses a YAML file, leaving out its empty documents.
func (t *tree) documents(name string) ([]any, error) {
	text, err := t.text(name)
	if err != nil {
		return nil, err
	}
	return parseYAML(text)
}

// Objects reads a file of Kubernetes objects as the controller would, whatever their kinds.
func Objects(data []byte) ([]admit.Document, error) {
	text, err := plainText(data)
	if err != nil {
		return nil, err
	}
	docs, err := parseYAML(text)
	return objects(docs), err
}

func parseYAML(text []byte) ([]any, error) {
	var docs []any
	var size expansion
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, yamlError(err)
		}
		if err := size.add(&node, 0); err != nil {
			return nil, err
		}
		var doc any
		if err := node.Decode(&doc); err != nil {
			return nil, yamlError(err)
		}
		if doc != nil {
			docs = append(docs, withTextKeys(doc))
		}
	}
}

func yamlError(err error) error {
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:")
	return fmt.Errorf("is not valid YAML: %s", strings.Join(strings.Fields(text), " "))
}

// expansion measures YAML as it will be once its aliases are expanded.
type expansion struct{ values, text int }

func (e *expansion) add(node *yaml.Node, depth int) error {
	e.values++
	e.text += len(node.Value)
	switch {
	case depth > maxNesting:
		return fmt.Errorf("%w: line %d: an anchor contains itself, or nesting is deeper than %d", errLimit, node.Line, maxNesting)
	case e.values > maxValues || e.text > maxText:
		return fmt.Errorf("%w: it expands to more than %d values or %d MiB", errLimit, maxValues, maxText>>20)
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys:
		return fmt.Errorf("%w: line %d: a map has more than %d keys", errLimit, node.Line, maxKeys)
	case node.Kind == yaml.AliasNode:
		return e.add(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// withTextKeys gives maps the keys that JSON would, where YAML read a key as a number or a boolean.
func withTextKeys(value any) any {
	switch value := value.(type) {
	case map[any]any:
		doc := make(admit.Document, len(value))
		for key, entry := range value {
			doc[fmt.Sprint(key)] = withTextKeys(entry)
		}
		return doc
	case admit.Document:
		for key, entry := range value {
			value[key] = withTextKeys(entry)
		}
	case []any:
		for i, entry := range value {
			value[i] = withTextKeys(entry)
		}
	}
	return value
}

// objects keeps the documents that are maps, and unpacks lists of Kubernetes objects.
func objects(docs []any) []admit.Document {
	var found []admit.Document
	for _, doc := range docs {
		object, ok := doc.(admit.Document)
		if items, list := object["items"].([]any); list && strings.HasSuffix(kindPath.Text(object), "List") {
			found = append(found, objects(items)...)
		} else if ok {
			found = append(found, object)
		}
	}
	return found
}
