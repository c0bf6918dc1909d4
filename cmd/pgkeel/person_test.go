package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/status"
	"github.com/pgkeel/pgkeel/test/need"
)

const (
	answers  = "pgkeel/status"
	shopFile = "clusters/shop.yaml"
	// shopReport is on the status branch.
	shopReport = "clusters/prod/shop.yaml"
)

// person runs programs in a directory, with a Git configuration of their own.
type person struct {
	t         *testing.T
	dir, home string
	server    *gittest.Repository
	// typed is what the next commands read.
	typed string
}

func newPerson(t *testing.T, dir string) person {
	p := person{t: t, dir: dir, home: t.TempDir()}
	p.write(filepath.Join(p.home, ".gitconfig"), "[user]\nname = test\nemail = test@example.com\n")
	return p
}

// withFleet is a person with a clone of a repository that declares prod/shop, which is Ready.
func withFleet(t *testing.T) person {
	server := gittest.New(t)
	revision := server.Commit("main", gittest.Files{".pgkeel/values.yaml": "git: {path: clusters}", shopFile: spec()})
	p := newPerson(t, t.TempDir())
	p.server = server
	p.answer(ready(t, revision, spec()))
	p.git("clone", server.URL, ".")
	return p
}

// spec is that of prod/shop, with pairs of old and new text replaced.
func spec(edits ...string) string {
	return strings.NewReplacer(edits...).Replace(`apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata: {name: shop, namespace: prod}
spec:
  instances: 3
  postgres: {image: "postgres:18"}
  storage: {size: 1Gi}
`)
}

func digestOf(t *testing.T, spec string) string {
	var doc admit.Document
	check(t, yaml.Unmarshal([]byte(spec), &doc))
	cluster, errs := admit.Cluster(doc)
	if errs != nil {
		t.Fatal(errs)
	}
	return cluster.Digest()
}

func ready(t *testing.T, revision, spec string) status.Report {
	return status.Report{
		Format: status.Format, Phase: api.Ready, Revision: revision, Digest: digestOf(t, spec), Token: "tok-first", Serving: "3/3",
		Primary: "shop-0", Instances: []api.Instance{{Name: "shop-0", Role: "primary"}, {Name: "shop-1"}, {Name: "shop-2"}},
	}
}

func asYAML(t *testing.T, value any) string {
	text, err := yaml.Marshal(value)
	check(t, err)
	return string(text)
}

// answer plays the controller. The tests of sync/controller run the command against the real one.
func (p person) answer(report status.Report) {
	p.server.Commit(answers, gittest.Files{shopReport: asYAML(p.t, report)})
}

func (p person) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), program, args...)
	cmd.Dir, cmd.Stdin = p.dir, strings.NewReader(p.typed)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.home, "TZ=UTC", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	return cmd
}

func (p person) pgkeel(args ...string) *exec.Cmd {
	program, err := os.Executable()
	check(p.t, err)
	return p.command(program, args...)
}

func (p person) try(args ...string) (stdout, stderr string, code int) {
	p.t.Helper()
	var out, errs strings.Builder
	cmd := p.pgkeel(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// want runs a line of arguments, and returns all that was printed, with runs of spaces as one.
func (p person) want(code int, line string, texts ...string) string {
	p.t.Helper()
	out, errs, got := p.try(strings.Fields(line)...)
	said := strings.Join(strings.FieldsFunc(out+errs, func(r rune) bool { return r == ' ' }), " ")
	if got != code {
		p.t.Errorf("pgkeel %s: exit %d, want %d:\n%s", line, got, code, said)
	}
	contains(p.t, said, texts...)
	return said
}

// contains wants each text, but for those that start with "!".
func contains(t *testing.T, said string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if bare, banned := strings.CutPrefix(text, "!"); strings.Contains(said, bare) == banned {
			t.Errorf("want %q in:\n%s", text, said)
		}
	}
}

// decode runs a line with -o json.
func (p person) decode(line string, into any) {
	p.t.Helper()
	out, errs, _ := p.try(append(strings.Fields(line), "-o", "json")...)
	if err := json.Unmarshal([]byte(out), into); err != nil {
		p.t.Fatalf("pgkeel %s: %v: %s%s", line, err, out, errs)
	}
}

// running is a command in the background.
type running struct {
	t    *testing.T
	cmd  *exec.Cmd
	pipe io.Reader
	said []byte
}

func (p person) start(line string) *running {
	cmd := p.pgkeel(append(strings.Fields(line), "--interval=20ms")...)
	pipe, err := cmd.StdoutPipe()
	check(p.t, err)
	cmd.Stderr = cmd.Stdout
	check(p.t, cmd.Start())
	return &running{t: p.t, cmd: cmd, pipe: pipe}
}

// hear blocks until the command has printed the text.
func (r *running) hear(text string) {
	r.t.Helper()
	for chunk := make([]byte, 4096); !strings.Contains(string(r.said), text); {
		n, err := r.pipe.Read(chunk)
		if r.said = append(r.said, chunk[:n]...); err != nil {
			r.t.Fatalf("it ended without %q:\n%s", text, r.said)
		}
	}
}

func (r *running) end(code int, texts ...string) {
	r.t.Helper()
	rest, err := io.ReadAll(r.pipe)
	check(r.t, err)
	if _ = r.cmd.Wait(); r.cmd.ProcessState.ExitCode() != code {
		r.t.Errorf("exit %d, want %d:\n%s%s", r.cmd.ProcessState.ExitCode(), code, r.said, rest)
	}
	contains(r.t, string(r.said)+string(rest), texts...)
}

func (p person) tool(name string, args ...string) string {
	p.t.Helper()
	out, err := p.command(need.Tool(p.t, name), args...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s %s: %v: %s", name, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (p person) git(args ...string) string { p.t.Helper(); return p.tool("git", args...) }

func (p person) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.dir, name)
}

func (p person) write(name, content string) {
	p.t.Helper()
	check(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	check(p.t, os.WriteFile(p.path(name), []byte(content), 0o700))
}

func (p person) read(name string) string {
	p.t.Helper()
	content, err := os.ReadFile(p.path(name))
	check(p.t, err)
	return string(content)
}

// push commits one file and returns the revision.
func (p person) push(name, content string) string {
	p.t.Helper()
	if content == gittest.Deleted {
		p.git("rm", name)
	} else {
		p.write(name, content)
		p.git("add", name)
	}
	p.git("commit", "--message=change")
	p.git("push")
	return p.git("rev-parse", "HEAD")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
