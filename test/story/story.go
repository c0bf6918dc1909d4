// Package story tells pgkeel's main job from a push to a healed cluster, and checks every claim that it makes.
// The demo and the end-to-end suite both run it.
package story

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/pgkeel/pgkeel/test/rig"
)

// Major is the version of PostgreSQL that examples/demo declares.
const Major = 18

// Open is the first step: it brings up the lab and installs pgkeel.
func Open(ctx context.Context, o rig.Options) (*rig.Rig, error) {
	heading(o.Progress, 1, "A Kubernetes cluster, a Git server, and pgkeel from its chart")
	o.Majors = append(o.Majors, Major)
	return rig.Open(ctx, o)
}

// Tell runs the rest, and stops at the first claim that does not hold.
func Tell(ctx context.Context, r *rig.Rig, out io.Writer) error {
	s := &story{rig: r, shop: r.Cluster("shop", 3), out: out}
	if err := s.checkController(ctx); err != nil {
		return err
	}
	for i, step := range []struct {
		title string
		tell  func(context.Context) error
	}{
		{"A push creates a database", s.create},
		{"The primary's node loses power", s.failOver},
		{"A standby's volume and pod are deleted", s.rebuild},
		{"A commit pauses pgkeel, and another resumes it", s.pause},
		{"The status branch tells what happened", s.recount},
	} {
		heading(out, i+2, step.title)
		if err := s.run(ctx, step.tell); err != nil {
			return r.Explain(ctx, fmt.Errorf("%s, step %d: %w", s.shop, i+2, err))
		}
	}
	return nil
}

type story struct {
	rig  *rig.Rig
	shop *rig.Cluster
	out  io.Writer

	clients  *rig.Clients
	view     rig.View     // the cluster as the last step left it
	timeline rig.Timeline // status commits since this step began
}

func (s *story) run(ctx context.Context, step func(context.Context) error) (err error) {
	if s.timeline, err = s.rig.Timeline(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx) // a step's writers end with it
	defer cancel()
	return step(ctx)
}

func heading(out io.Writer, number int, title string) {
	_, _ = fmt.Fprintf(out, "\n%d. %s\n", number, title)
}

func (s *story) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, format+"\n", args...)
}

// awaitStatus waits for a status commit on the cluster, and shows it.
func (s *story) awaitStatus(ctx context.Context, text string) error {
	commit, err := s.timeline.Await(ctx, s.shop.String()+": "+text)
	if err == nil {
		s.say("status commit %s: %s", commit.Hash, commit.Subject)
	}
	return err
}

// settle waits for a healthy cluster, stops the writers, and looks for every row on every instance.
func (s *story) settle(ctx context.Context) (err error) {
	if s.view, err = s.clients.Settle(ctx); err != nil {
		return err
	}
	rows, err := s.clients.Finish(ctx)
	if err == nil {
		s.say("all %d acknowledged rows are on all three instances", rows)
	}
	return err
}

func (s *story) checkController(ctx context.Context) error {
	pods, err := s.rig.Controllers(ctx)
	if err != nil {
		return err
	}
	account, err := s.rig.Kubectl(ctx, "get", "deployment", rig.Release, "--namespace", rig.SystemNamespace,
		"--output=jsonpath={.spec.template.spec.serviceAccountName}")
	if err != nil {
		return err
	}
	for question, want := range map[string]string{
		"create statefulsets --namespace " + rig.Namespace: "yes",
		"create statefulsets --namespace default":          "no",
		"get secrets --namespace kube-system":              "no",
	} {
		args := append([]string{"auth", "can-i", "--as", "system:serviceaccount:" + rig.SystemNamespace + ":" + account}, strings.Fields(question)...)
		// kubectl also fails when the answer is no, so the answer alone decides.
		if answer, err := s.rig.Kubectl(ctx, args...); answer != want {
			return fmt.Errorf("may the controller %s? %q, where %q is right (%s)", question, answer, want, fmt.Sprint(err))
		}
	}
	s.say("the controller runs on %s and %s, with rights to databases in %s only", pods[0].Node, pods[1].Node, rig.Namespace)
	return nil
}

func (s *story) recount(ctx context.Context) error {
	commits, err := s.rig.Git.StatusLog(ctx)
	s.say("$ git log --oneline --reverse %s", rig.StatusBranch)
	for _, commit := range commits {
		s.say("%s %s", commit.Hash, commit.Subject)
	}
	return err
}
