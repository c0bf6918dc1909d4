package routine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/status"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

const baseSpec = `{instances: 3, postgres: {image: "postgres:18"}, storage: {size: 1Gi}}`

// temptation is how long pgkeel is watched for a move that it would make at once, if it were to make it.
const temptation = 4 * time.Second

var pace = ledger.Pace{Pause: 100 * time.Millisecond, Retry: 400 * time.Millisecond}

// scene is one scenario under way.
type scene struct {
	rig.Scene
	suite *Suite
	dice  *rand.Rand

	spec     []byte // as JSON
	timeline rig.Timeline
	notes    []string
	kills    int
	gate     *rig.Gate
	copies   int // clusters that were started from its backups
	// spared is a volume that may hold the only copy of a commit, and that not even a destroy frees.
	spared string
	// shaken says that an agent was killed on top of the scenario, which may add a failover or an unready pod.
	shaken bool
}

func (s *scene) note(format string, args ...any) {
	if s.Err == nil {
		s.notes = append(s.notes, fmt.Sprintf(format, args...))
	}
}

// expect fails the scene unless the condition holds.
func (s *scene) expect(condition bool, format string, args ...any) {
	s.Do(func() error { return unless(condition, format, args...) })
}

func unless(condition bool, format string, args ...any) error {
	if condition {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (s *scene) file() string { return rig.Shape{Name: s.Cluster.Name}.File() }

// amend merges YAML into the spec. A null removes a field.
func (s *scene) amend(change string) {
	s.Do(func() error {
		patch, err := yaml.YAMLToJSON([]byte(change))
		if err != nil || change == "" {
			return err
		}
		if s.spec, err = jsonpatch.MergePatch(s.spec, patch); err != nil {
			return err
		}
		var size struct{ Instances int }
		err = json.Unmarshal(s.spec, &size)
		s.Cluster.Instances = size.Instances
		return err
	})
}

// mark makes the present the start of what said looks at.
func (s *scene) mark() {
	s.Do(func() (err error) {
		s.timeline, err = s.Rig.Timeline(s.Ctx)
		return err
	})
}

func (s *scene) push(subject string) (revision string) {
	s.mark()
	s.Do(func() error {
		file, err := yaml.Marshal(map[string]any{
			"apiVersion": "pgkeel.dev/v1", "kind": "PostgresCluster", "metadata": s.Cluster.Cluster, "spec": json.RawMessage(s.spec),
		})
		if err == nil {
			revision, err = s.Rig.Git.Push(s.Ctx, s.Cluster.Name+": "+subject, rig.Files{s.file(): file})
		}
		return err
	})
	return revision
}

// commit pushes a change to the spec, and returns when sync accepted it once heal has seen it.
func (s *scene) commit(change string) time.Time {
	var before, after api.Accepted
	s.Do(func() (err error) {
		before, err = s.Cluster.Wanted(s.Ctx)
		return err
	})
	s.amend(change)
	s.push(change)
	s.Await(s.Cluster.Name+" to accept "+change, func(ctx context.Context) (err error) {
		if after, err = s.Cluster.Wanted(ctx); err != nil {
			return err
		}
		was, _ := json.Marshal(before.Spec)
		is, _ := json.Marshal(after.Spec)
		return unless(!slices.Equal(was, is), "the accepted spec is as before")
	})
	s.AwaitHealth("to take note of "+change, func(h api.Health) bool { return !h.Observed.Before(after.Changed) })
	return after.Changed
}

// change is a commit in whose middle something may be killed.
func (s *scene) change(change string) {
	s.commit(change)
	s.midway()
}

// refused pushes a change that must be refused in those words and do nothing, and then takes it back.
func (s *scene) refused(change string, words ...string) {
	good := s.spec
	s.amend(change)
	s.push(change)
	s.said(append(words, "refused")...)
	s.spec = good
	s.amend("{}")
	s.expectUndisturbed()
	s.push("Revert " + change)
	s.awaitReport("to be no longer refused", func(r status.Report) bool { return r.Refused == "" })
}

// commits are the messages of the cluster's status commits since the last push.
func (s *scene) commits(ctx context.Context) (messages []string, err error) {
	all, err := s.timeline.Commits(ctx)
	for _, commit := range all {
		if subject, ours := strings.CutPrefix(commit.Subject, s.Cluster.String()+": "); ours {
			messages = append(messages, subject+"\n"+commit.Body)
		}
	}
	return messages, err
}

func hasAll(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// said waits for a status commit since the last push that has all the words, and returns its place among them.
func (s *scene) said(words ...string) (place int) {
	s.Await(fmt.Sprintf("a status commit of %s that says %q", s.Cluster.Name, words), func(ctx context.Context) error {
		messages, err := s.commits(ctx)
		if place = slices.IndexFunc(messages, func(message string) bool { return hasAll(message, words...) }); err != nil || place >= 0 {
			return err
		}
		for i, message := range messages {
			messages[i], _, _ = strings.Cut(message, "\n")
		}
		return fmt.Errorf("they say %q", messages)
	})
	return place
}

// awaitReport waits until the cluster's file on the status branch passes a check, and returns it.
func (s *scene) awaitReport(what string, check func(status.Report) bool) (report status.Report) {
	s.Await("the status file of "+s.Cluster.Name+" "+what, func(ctx context.Context) error {
		file, err := s.Rig.Git.StatusFile(ctx, status.File(s.Cluster.Cluster))
		report = status.Report{}
		if err := errors.Join(err, yaml.Unmarshal([]byte(file), &report)); err != nil {
			return err
		}
		return unless(check(report), "it says %s: %s", report.Phase, report.Notes())
	})
	return report
}

func (s *scene) create() {
	s.push("Declare")
	s.Do(func() (err error) {
		s.Clients, err = s.Cluster.Clients(s.Ctx)
		return err
	})
	s.Settle()
	s.write(s.Primary)
	s.Settle()
	s.said("Ready")
	s.mark()
}

// write starts a writer that goes through the Service, from a pod's node.
func (s *scene) write(from rig.Pod) {
	if s.Err == nil {
		s.Clients.WriteThroughService(s.Ctx, s.Node(from), pace)
	}
}

// expectNoFailover settles, and fails if a new term has begun.
func (s *scene) expectNoFailover() (before rig.View) {
	before = s.Settle()
	s.expect(s.shaken || before.Health.Term == s.Health.Term, "it went from %s in term %d to %s in term %d",
		before.Primary.Name, before.Health.Term, s.Primary.Name, s.Health.Term)
	return before
}

// expectUndisturbed also fails if a pod or a container has been replaced.
func (s *scene) expectUndisturbed() {
	before := s.expectNoFailover()
	s.expect(s.shaken || slices.Equal(before.Pods(), s.Pods()), "the pods went from %+v to %+v", before.Pods(), s.Pods())
}

func (s *scene) finish() (rows int) {
	s.Settle()
	s.Do(func() (err error) {
		rows, err = s.Clients.Finish(s.Ctx)
		return err
	})
	if s.Clients != nil {
		s.Clients.Stop()
	}
	return rows
}

// destroy removes the spec and then the cluster, which must take its volumes along.
func (s *scene) destroy() {
	volumes := s.volumes()
	s.mark()
	s.Do(func() error {
		_, err := s.Rig.Git.Push(s.Ctx, "Remove "+s.Cluster.Name, rig.Files{s.file(): nil})
		return err
	})
	s.said("orphaned")
	token := s.token()
	s.Do(func() error {
		_, err := s.Cluster.Operate(s.Ctx, api.Destroy, token)
		return err
	})
	s.said("Destroyed", s.spared)
	s.awaitPods(0)
	s.awaitFreed(slices.DeleteFunc(volumes, func(v volume) bool { return v.name == s.spared })...)
	s.Do(func() error {
		_, err := s.Rig.Git.Push(s.Ctx, "Tidy up after "+s.Cluster.Name, rig.Files{s.Cluster.OperationFile(): nil})
		return err
	})
}

func (s *scene) awaitPods(count int) {
	s.Await(fmt.Sprintf("%s to have %d pods", s.Cluster.Name, count), func(ctx context.Context) error {
		pods, err := s.Cluster.Pods(ctx)
		return errors.Join(err, rig.AllReady(pods, count))
	})
}

func (s *scene) apply(manifests string) { s.Do(func() error { return s.Rig.Apply(s.Ctx, manifests) }) }
