package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pgkeel/pgkeel/render/source"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Command {
		if err := Serve(os.Stdin, os.Stdout); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}

// between has a unit with the given kustomization between two good ones.
func between(kustomization, resources string) fstest.MapFS {
	files := fstest.MapFS{
		"b/kustomization.yaml": {Data: []byte("resources: [objects.yaml]\n" + kustomization)},
		"b/objects.yaml":       {Data: []byte(resources)},
	}
	for _, dir := range []string{"a", "c"} {
		files[dir+"/kustomization.yaml"] = &fstest.MapFile{Data: []byte("{resources: [shop.yaml], namespace: " + dir + "}")}
		files[dir+"/shop.yaml"] = &fstest.MapFile{Data: []byte(`{apiVersion: pgkeel.dev/v1, kind: PostgresCluster, metadata: {name: shop},
  spec: {postgres: {image: "postgres:18"}, storage: {size: 1Gi}}}`)}
	}
	return files
}

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m%d}, data: {text: a-b}}\n"

func TestARunawayFailsOnlyItself(t *testing.T) {
	doubling := "replacements:\n" + strings.Repeat(`- source: {kind: ConfigMap, fieldPath: data.text}
  targets: [{select: {kind: ConfigMap}, fieldPaths: [data.text], options: {delimiter: "+", index: -1}}]
`, 50)
	var box Sandbox
	defer box.Close()
	contents, err := box.Load(t.Context(), between(doubling, fmt.Sprintf(configMap, 0)), ".")
	if err != nil {
		t.Fatal(err)
	}
	if len(contents.Clusters) != 2 || !strings.Contains(contents.Broken["b/kustomization.yaml"].Message, "more than 512 MiB") {
		t.Errorf("got %+v", contents)
	}
}

// endless is more resources than kustomize builds within any test.
func endless() string {
	var many strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&many, "---\n"+configMap, i)
	}
	return many.String()
}

func TestASlowBuildIsEnded(t *testing.T) {
	box := Sandbox{Timeout: 100 * time.Millisecond}
	defer box.Close()
	contents, err := box.Load(t.Context(), between("", endless()), "b")
	if err != nil || !strings.Contains(contents.Broken["b/kustomization.yaml"].Message, "did not finish") {
		t.Errorf("got %+v, %v", contents, err)
	}
}

func TestEachLoadSeesItsOwnRepositoryAndADeadChildIsReplaced(t *testing.T) {
	var box Sandbox
	defer box.Close()
	files := between("", fmt.Sprintf(configMap, 0))
	load := func() {
		t.Helper()
		if contents, err := box.Load(t.Context(), files, "."); err != nil || len(contents.Clusters) != 2 || contents.Problems != nil {
			t.Fatalf("got %+v, %v", contents, err)
		}
	}
	load()
	files["a/moved.yaml"], files["a/kustomization.yaml"].Data = files["a/shop.yaml"], []byte("{resources: [moved.yaml], namespace: a}")
	delete(files, "a/shop.yaml")
	load()
	if err := box.kept.child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	load()
}

func TestASlowBuildGoesOnInTheBackground(t *testing.T) {
	finished := make(chan struct{}, 10)
	// With so little patience every build is slow.
	box := Sandbox{Patience: time.Nanosecond, Timeout: time.Hour, Finished: func() { finished <- struct{}{} }}
	defer box.Close()
	load := func(files fstest.MapFS, pending int) *source.Contents {
		t.Helper()
		for ; ; <-finished {
			contents, err := box.Load(t.Context(), files, ".")
			if err != nil || contents.Problems != nil {
				t.Fatalf("got %+v, %v", contents, err)
			}
			if len(contents.Pending) <= pending {
				return contents
			}
		}
	}
	load(between("", fmt.Sprintf(configMap, 0)), 0)
	for range 2 {
		if c := load(between("", endless()), 1); len(c.Clusters) != 2 || len(c.Broken) != 1 || !c.Pending["b/kustomization.yaml"] {
			t.Fatalf("got %+v", c)
		}
	}
	// The fix ends the endless build, or its own would never have its turn.
	if c := load(between("namespace: b", fmt.Sprintf(configMap, 1)), 0); len(c.Broken) != 0 || !c.Empty["b/kustomization.yaml"] {
		t.Errorf("got %+v", c)
	}
}
