package routine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pgkeel/pgkeel/observe/doctor"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/rig"
)

// These run the commands that work through Kubernetes.
var _ = register([]Scenario{
	{Name: "psql", Quick: true, spec: "instances: 2", play: (*scene).openSessions},
	{Name: "doctor", Alone: true, spec: "instances: 2", play: (*scene).consultDoctor},
})

func (s *scene) program() string { return filepath.Join(s.Rig.Root, "bin", "pgkeel") }

// expectRun runs a command in the hub, and fails unless it ends with that code and has printed all the words.
func (s *scene) expectRun(input string, command []string, code int, words ...string) {
	s.Do(func() error {
		ctx, cancel := context.WithTimeout(s.Ctx, rig.Short)
		defer cancel()
		cmd := s.Rig.Lab.Command(ctx, command[0], command[1:]...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		return unless(cmd.ProcessState.ExitCode() == code && hasAll(string(out), words...), "%q: %v, want %d and %q: %.500s", command, err, code, words, out)
	})
}

func (s *scene) openSessions() {
	const role = "SELECT 'recovery=' || pg_is_in_recovery()"
	cluster := s.Cluster.String()
	psql := func(args ...string) []string { return append([]string{s.program(), "psql"}, args...) }
	s.expectRun("", psql(s.Cluster.Name, "-Atc", role), 0, "recovery=false")
	s.expectRun("", psql("--instance", s.Standbys[0].Name, cluster, "--", "-Atc", role), 0, "recovery=true")
	s.expectRun("", psql(cluster, "-Atc", `SELECT $$a "b" $HOME; c$$, current_database()`, "app"), 0, `a "b" $HOME; c|app`)
	s.expectRun(strings.Repeat("a row of input\n", 200_000), psql(cluster, "-c", "CREATE TEMP TABLE t (x text)", "-c", `\copy t FROM pstdin`), 0, "COPY 200000")
	s.expectRun("", psql(cluster, "-c", "SELECT 1/0"), 1, "division by zero")
	s.expectRun("SELECT 1/0;", psql(cluster, "-v", "ON_ERROR_STOP=1"), 3, "division by zero")
	s.expectRun("", psql(rig.Namespace+"/nobody"), 2, "no cluster")
	s.expectRun("", psql("--instance", "stranger-0", cluster), 2, "not an instance")
	// script lends it a terminal, in which psql prompts.
	inTerminal := []string{"script", "--quiet", "--return", "--command", "stty rows 31 cols 97; " + strings.Join(psql(cluster), " "), "/dev/null"}
	s.expectRun("SELECT 6 * 7 AS answer, pg_sleep(1);\n\\! stty size\n\\q\n", inTerminal, 0, "postgres=#", " 42 ", "31 97")

	s.operate(api.Switchover)
	s.Settle()
	s.expectRun("", psql(cluster, "-Atc", role), 0, "recovery=false")
}

// diagnosed waits until the doctor has a finding with all the words, or without words until it has none.
func (s *scene) diagnosed(severity doctor.Severity, words ...string) {
	s.Await(fmt.Sprintf("the doctor to find %q", words), func(context.Context) error {
		cmd := s.Rig.Lab.Command(s.Ctx, s.program(), "doctor", s.Cluster.String(), "--output=json") // it may watch the Leases for longer than a check has
		out, err := rig.Output(cmd)
		var d doctor.Diagnosis
		if json.Unmarshal([]byte(out), &d) != nil {
			return fmt.Errorf("it says %q: %w", out, err)
		}
		_, saidNo := errors.AsType[*exec.ExitError](err)
		found := slices.ContainsFunc(d.Findings, func(f doctor.Finding) bool { return f.Severity == severity && hasAll(f.What+" "+f.Next, words...) })
		well := len(words) == 0 && d.Healthy && d.Installations == 1 && d.Clusters == 1
		return unless((found || well) && saidNo != d.Healthy, "it says %s: %v", d, err)
	})
}

func (s *scene) diagnosedWell() { s.diagnosed("") }

func (s *scene) consultDoctor() {
	s.diagnosedWell()
	s.whileRefused(func() { s.diagnosed(doctor.Problem, "refused", "fsync", "pgkeel validate") })

	resume := s.pauseByAnnotation()
	s.diagnosed(doctor.Warning, "paused", "pgkeel resume "+s.Cluster.String())
	resume()

	frozen := s.Freeze(s.Standbys[0], rig.Everything)
	s.diagnosed(doctor.Problem, "no answer", "logs "+s.Standbys[0].Name)
	s.Signal(frozen, syscall.SIGCONT)
	s.Settle()
	s.diagnosedWell()

	s.OnLift(func() { s.install() })
	s.install("git.secretName=absent", "git.branch=unborn")
	s.diagnosed(doctor.Problem, "Secret absent", "create secret")
	s.diagnosed(doctor.Problem, "branch unborn does not exist", "git.branch")
	s.Kubectl("scale", "deployment", rig.Release, "--namespace", rig.SystemNamespace, "--replicas=0")
	s.diagnosed(doctor.Problem, "nothing fails over", "-c heal")
	s.Do(func() error { return s.Rig.UninstallRelease(s.Ctx) })
	s.diagnosed(doctor.Problem, "no installation", "namespaces")
	s.install()
	s.diagnosedWell()
}
