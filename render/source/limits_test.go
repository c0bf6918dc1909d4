package source

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func TestEachLimitAtItsEdge(t *testing.T) {
	t.Parallel()
	for limit, file := range map[int]func(n int) string{
		MaxFileSize: func(n int) string { return strings.Repeat("#", n) },
		maxNesting:  func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) },
		// The document and the list count as values.
		maxValues: func(n int) string { return "[" + strings.Repeat("1,", n-2) + "]" },
		maxText: func(n int) string {
			const piece = 1 << 20 // with the name of its anchor
			return "- &a " + strings.Repeat("x", piece-1) + strings.Repeat("\n- *a", n/piece-1) + "\n- y" + strings.Repeat("y", n%piece)
		},
		maxKeys: func(n int) string {
			var text strings.Builder
			for i := range n {
				fmt.Fprintf(&text, "k%d:\n", i)
			}
			return text.String()
		},
	} {
		at, past := faults(load(t, files{"clusters/x.yaml": file(limit)})), faults(load(t, files{"clusters/x.yaml": file(limit + 1)}))
		if at != "" || !strings.Contains(past, "is past pgkeel's limits") && !strings.Contains(past, "is larger than") {
			t.Errorf("at %d: %q; past it: %q", limit, at, past)
		}
	}
}

// hall is a repository in which every directory holds the same directories, as a commit of a few bytes can.
type hall struct {
	fs.FS
	entries []fs.DirEntry
}

func (h hall) ReadDir(name string) ([]fs.DirEntry, error) {
	if strings.Count(name, "/") == 10 {
		return nil, nil
	}
	return h.entries, nil
}

func TestATreeThatMultipliesIsRefused(t *testing.T) {
	dirs := fstest.MapFS{}
	for i := range 10 {
		dirs[fmt.Sprint(i)] = &fstest.MapFile{Mode: fs.ModeDir}
	}
	entries, _ := dirs.ReadDir(".")
	if _, err := Load(hall{entries: entries}, ".", nil); err == nil || !strings.Contains(err.Error(), "more than 200000 files") {
		t.Errorf("got %v", err)
	}
}

// FuzzLoad gives any text each of the roles that a file can have outside kustomize's own process.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{
		spec(), spec("size: 1Gi", "<<: &s {size: 1Gi}"), "a: &a [*a]", "\xff\xfe-\x00", "reason: r\nuntil: 2030-01-01T00:00:00Z\nscope: changes",
		"{apiVersion: pgkeel.dev/v1, kind: Operation, metadata: {name: o, namespace: prod}, spec: {cluster: shop, action: restart, expires: 2030-01-01T00:00:00Z}}",
		fleet("namespace: n\nlabels: [{pairs: {a: b}}]")[root],
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.TrimLeft(text, "->")
		c := load(t, files{
			"clusters/good.yaml": spec("shop", "kept-apart-from-the-rest"), "clusters/x.yaml": text,
			"clusters/pause/all.yaml": text, "clusters/operations/x.yaml": text,
		})
		good := 0
		for id, declared := range c.Clusters {
			if (declared.Cluster == nil) == (declared.Problems == nil) || declared.Cluster != nil && declared.Cluster.ID() != id {
				t.Errorf("got %+v", declared)
			} else if declared.Cluster != nil {
				good++
			}
		}
		if good == 0 || len(c.Flags) != 1 {
			t.Errorf("the good file or the pause is lost: %+v", c)
		}
		if o := newTree(files{root: text}.fs()).outline(root); o != nil && len(o.resources) == 0 {
			t.Error("an outline has nothing to split")
		}
	})
}
