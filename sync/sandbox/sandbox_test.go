package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"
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

// repository has a unit with the given kustomization between two good ones.
func repository(kustomization, resources string) fstest.MapFS {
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
	contents, err := box.Load(t.Context(), repository(doubling, fmt.Sprintf(configMap, 0)), ".")
	if err != nil {
		t.Fatal(err)
	}
	if len(contents.Clusters) != 2 || !strings.Contains(contents.Broken["b/kustomization.yaml"].Message, "more than 512 MiB") {
		t.Errorf("got %+v", contents)
	}
}

func TestASlowBuildIsEnded(t *testing.T) {
	var many strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&many, "---\n"+configMap, i)
	}
	box := Sandbox{Timeout: 100 * time.Millisecond}
	defer box.Close()
	contents, err := box.Load(t.Context(), repository("", many.String()), "b")
	if err != nil || !strings.Contains(contents.Broken["b/kustomization.yaml"].Message, "did not finish") {
		t.Errorf("got %+v, %v", contents, err)
	}
}

func TestEachLoadSeesItsOwnRepositoryAndADeadChildIsReplaced(t *testing.T) {
	var box Sandbox
	defer box.Close()
	files := repository("", fmt.Sprintf(configMap, 0))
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
	if err := box.child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	load()
}
