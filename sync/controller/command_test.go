//go:build linux

package controller_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/policy/api"
)

// terminal is a person with the built command and a clone, and with no way into Kubernetes.
type terminal struct {
	*site
	program, home, clone string
}

func (s *site) terminal() terminal {
	c := terminal{site: s, home: s.t.TempDir(), clone: s.t.TempDir()}
	c.program = filepath.Join(c.home, "pgkeel")
	if out, err := exec.CommandContext(s.t.Context(), "go", "build", "-ldflags=-s -w", "-o", c.program, "../../cmd/pgkeel").CombinedOutput(); err != nil {
		s.t.Fatalf("go build: %v: %s", err, out)
	}
	check(os.WriteFile(filepath.Join(c.home, ".gitconfig"), []byte("[user]\nname = test\nemail = test@example.com\n"), 0o600))
	return c
}

// start runs a line, and returns a function that waits for its exit code and for some text that it must print.
func (c terminal) start(line string) func(code int, text string) {
	var said strings.Builder
	words := strings.Fields(strings.Replace(line, "pgkeel ", c.program+" ", 1))
	cmd := exec.CommandContext(c.t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.clone, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.home}, &said, &said
	check(cmd.Start())
	return func(code int, text string) {
		c.t.Helper()
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != code || !strings.Contains(said.String(), text) {
			c.t.Fatalf("%s: exit %d, want %d and %q:\n%s", line, cmd.ProcessState.ExitCode(), code, text, &said)
		}
	}
}

// await starts a command that waits for pgkeel.
func (c terminal) await(line string) func(code int, text string) {
	return c.start(line + " --interval=200ms --timeout=2m")
}

func (c terminal) publish() {
	c.t.Helper()
	for _, line := range []string{"git add --all", "git commit --message=change", "git push origin main"} {
		c.start(line)(0, "")
	}
}

func (c terminal) edit(file, old, text string) {
	file = filepath.Join(c.clone, file)
	check(os.WriteFile(file, []byte(strings.Replace(string(must(os.ReadFile(file))), old, text, 1)), 0o600))
}

// heed plays heal for the next thing that sync accepts.
func (c terminal) heed(what string, done func(api.Accepted) bool) {
	c.t.Helper()
	c.awaitAccepted(what, done)
	c.answer()
}

func testCommandLine(t *testing.T, s *site) {
	const file = "bases/shop/cluster.yaml"
	c := s.terminal()
	c.start("pgkeel init --cluster "+s.shop.String()+" --remote "+s.git.URL)(0, "wrote")
	c.publish()
	end := c.await("pgkeel wait")
	s.hear("shop: Creating")
	s.becomeReady()
	end(0, "shop: Ready")
	c.start("pgkeel status")(0, "3/3")

	// A commit that changes no cluster is live without a word from pgkeel.
	timeline := len(s.timeline())
	c.edit(file, "spec:", "# The shop.\nspec:")
	c.publish()
	c.await("pgkeel wait")(0, "is live")
	if got := s.timeline(); len(got) != timeline {
		t.Errorf("it made a status commit: %q", got)
	}

	// Only the controller knows that there is no such class.
	c.edit(file, "size: 10Gi", "size: 10Gi\n    class: nowhere")
	c.publish()
	c.await("pgkeel wait")(1, "nowhere")
	c.edit(file, "    class: nowhere\n", "")
	c.edit(file, "instances: 3", "instances: 3\n  failureTimeout: 3s")
	c.publish()
	end = c.await("pgkeel wait")
	c.heed("the new timeout", func(a api.Accepted) bool { return a.Spec.FailureTimeout.Seconds() == 3 })
	end(0, "is live")

	for _, pause := range []func(){
		func() { c.await("pgkeel pause shop --no-wait")(0, "pushed") },
		func() { s.kubectl("annotate pgc/shop pgkeel.dev/paused=by-hand") },
	} {
		pause()
		c.heed("the pause", func(a api.Accepted) bool { return a.Pause != nil })
		s.hear("shop: paused")
		end = c.await("pgkeel resume shop")
		c.heed("the resume", func(a api.Accepted) bool { return a.Pause == nil })
		end(0, "shop: Ready\n")
	}
	end = c.await("pgkeel pause --all --scope=changes --until=1h --on-status-branch")
	c.heed("the pause", func(a api.Accepted) bool { return a.Pause != nil })
	end(0, "changes only, until")
	end = c.await("pgkeel resume --all")
	c.heed("the resume", func(a api.Accepted) bool { return a.Pause == nil })
	end(0, "shop: Ready\n")

	end = c.await("pgkeel promote shop --powered-off=shop-0 --confirm=" + s.shop.String())
	s.awaitAccepted("the promote", func(a api.Accepted) bool { return len(a.Requests) == 1 })
	request := s.accepted().Requests[0]
	s.health.Results = []api.Result{{ID: request.ID, Name: request.Name, Succeeded: true, Message: "shop-1 leads", Expires: request.Expires}}
	s.answer()
	end(0, "succeeded: shop-1 leads")

	c.edit("clusters/"+s.shop.String()+"/kustomization.yaml", "\n  - ../../../bases/shop", " []")
	c.publish()
	c.await("pgkeel wait")(0, "orphaned")
	c.await("pgkeel destroy shop --confirm="+s.shop.String())(0, "succeeded")
	s.want("sts/shop", ".metadata.name", "")
	c.start("pgkeel log shop")(0, "shop: Destroyed")
}
