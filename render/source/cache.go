package source

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"slices"
)

// Cache keeps what the last Load parsed and built, each result with the state of the files that it came from.
// The zero value is ready. It is for one goroutine at a time.
type Cache struct {
	builds   memo[Job, *yield]
	plains   memo[string, *yield]
	outlines memo[string, *outline]
	holdings memo[string, holding]
}

// sweep drops what the last Load had no use for.
func (c *Cache) sweep() {
	c.builds.sweep()
	c.plains.sweep()
	c.outlines.sweep()
	c.holdings.sweep()
}

type memo[K comparable, V any] map[K]*result[V]

type result[V any] struct {
	value V
	// states are those of the names when the value was made.
	names, states []string
	used          bool
}

func (m memo[K, V]) get(t *tree, key K) (value V, ok bool) {
	r := m[key]
	if r == nil {
		return value, false
	}
	for i, name := range r.names {
		if t.state(name) != r.states[i] {
			return value, false
		}
	}
	r.used = true
	return r.value, true
}

func (m *memo[K, V]) put(t *tree, key K, value V, names ...string) {
	if *m == nil {
		*m = memo[K, V]{}
	}
	r := &result[V]{value: value, names: names, used: true}
	for _, name := range names {
		r.states = append(r.states, t.state(name))
	}
	(*m)[key] = r
}

func (m memo[K, V]) sweep() {
	maps.DeleteFunc(m, func(_ K, r *result[V]) bool { return !r.used })
	for _, r := range m {
		r.used = false
	}
}

// ofFile is for a value that depends on one file.
func ofFile[V any](m *memo[string, V], t *tree, file string, compute func() V) V {
	value, ok := m.get(t, file)
	if !ok {
		value = compute()
		m.put(t, file, value, file)
	}
	return value
}

// Hashed is a directory entry that knows a hash of its content, as those of a commit do. Others are read for it.
type Hashed interface{ Hash() string }

// state changes whenever the answer to any question about the name would. kustomize never lists a directory.
func (t *tree) state(name string) string {
	if name == "." {
		return "directory"
	}
	entry, err := t.entry(name)
	switch hashed, ok := entry.(Hashed); {
	case err != nil:
		return err.Error()
	case entry.IsDir():
		return "directory"
	case ok:
		return hashed.Hash()
	}
	data, err := t.read(name)
	if err != nil {
		return err.Error()
	}
	return string(new(sha256.Sum256(data))[:])
}

// Same says whether two repositories agree on the names.
func Same(a, b fs.FS, names []string) bool {
	one, other := newTree(a), newTree(b)
	return !slices.ContainsFunc(names, func(name string) bool { return one.state(name) != other.state(name) })
}
