//go:build linux

package fleet

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// layout is how a repository arranges its clusters.
type layout string

const (
	oneEach layout = "a kustomization each"
	oneRoot layout = "one root kustomization"
)

// manifests are a fleet's files. The minor version of each cluster's image is what changes.
type manifests struct {
	namespace string
	layout    layout
	minors    []int
}

func clusterName(i int) string { return fmt.Sprint("db", i) }

func (m manifests) image(i int) string { return fmt.Sprint("postgres:18.", m.minors[i]) }

func (m manifests) files() map[string]string {
	files, head := map[string]string{}, "namespace: "+m.namespace+"\nresources:\n"
	var list strings.Builder
	for i := range m.minors {
		name := clusterName(i)
		spec := fmt.Sprintf(`apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: %s
spec:
  instances: 0
  postgres:
    image: %s
    parameters: {shared_buffers: 128MB}
  storage: {size: 1Gi}
`, name, m.image(i))
		if m.layout == oneEach {
			files["clusters/"+name+"/cluster.yaml"], files["clusters/"+name+"/kustomization.yaml"] = spec, head+"- cluster.yaml\n"
		} else {
			files["clusters/"+name+".yaml"] = spec
			list.WriteString("- " + name + ".yaml\n")
		}
	}
	if m.layout == oneRoot {
		files["clusters/kustomization.yaml"] = head + list.String()
	}
	return files
}

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// repository is a bare one, which the benchmark's server serves.
type repository struct{ dir, url string }

func (b *bench) newRepository(ctx context.Context, name string) (repository, error) {
	r := repository{filepath.Join(b.Dir, name+".git"), b.gitURL + "/" + name + ".git"}
	if _, err := run(ctx, nil, "git", "init", "--quiet", "--bare", r.dir); err != nil {
		return r, err
	}
	if _, err := r.git(ctx, nil, "config", "http.receivepack", "true"); err != nil {
		return r, err
	}
	_, err := r.git(ctx, nil, "config", "receive.autogc", "false")
	return r, err
}

func (r repository) git(ctx context.Context, input io.Reader, args ...string) (string, error) {
	return run(ctx, input, "git", append([]string{"-C", r.dir}, args...)...)
}

// commit puts a commit with just these files on top of main.
func (r repository) commit(ctx context.Context, files map[string]string) error {
	var stream strings.Builder
	stream.WriteString("commit refs/heads/main\ncommitter bench <bench@example.com> now\ndata 0\n")
	if parent, err := r.git(ctx, nil, "rev-parse", "--verify", "main"); err == nil {
		stream.WriteString("from " + parent + "\ndeleteall\n")
	}
	for name, content := range files {
		fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", name, len(content), content)
	}
	_, err := r.git(ctx, strings.NewReader(stream.String()), "fast-import", "--quiet", "--date-format=now")
	return err
}

func run(ctx context.Context, input io.Reader, program string, args ...string) (string, error) {
	path, _ := tools.Find(program)
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	cmd.Stdin, cmd.Stderr = input, &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.1000s", cmd, err, complaints.String())
	}
	return strings.TrimSpace(string(out)), nil
}
