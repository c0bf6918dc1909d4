package routine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/status"
	"github.com/pgkeel/pgkeel/test/rig"
)

// These are the changes that restart instances.
var _ = register([]Scenario{
	{Name: "restart-parameter", Quick: true, play: func(s *scene) {
		s.rollParameter("postgres: {parameters: {shared_buffers: 48MB}}")
		s.awaitValue(s.Pods(), "SHOW shared_buffers", "48MB")
	}},
	{Name: "new-resources", play: func(s *scene) {
		s.roll("resources: {requests: {cpu: 20m}, limits: {memory: 512Mi}}")
		s.expectPods("a limit of 512Mi", func(p *corev1.Pod) bool { return p.Spec.Containers[0].Resources.Limits.Memory().String() == "512Mi" })
	}},
	{Name: "new-image", play: func(s *scene) {
		s.Do(func() error { return s.Rig.Lab.Tag(s.Ctx, "postgres:18", "18.99") })
		s.roll(`postgres: {image: "postgres:18.99"}`)
		s.expectPods("the new image", func(p *corev1.Pod) bool { return p.Spec.Containers[0].Image == "postgres:18.99" })
	}},
	{Name: "new-pgkeel", Alone: true, play: func(s *scene) {
		s.Do(func() error { return s.Rig.Lab.Tag(s.Ctx, "pgkeel:"+s.Rig.Tag, "next") })
		s.OnLift(func() { s.install() })
		s.Do(func() error { return s.Rig.Install(s.Ctx, s.Rig.Build, "image.tag=next") })
		s.midway()
		s.awaitRollout()
		s.expectPods("the new agent", func(p *corev1.Pod) bool { return p.Spec.InitContainers[0].Image == "pgkeel:next" })
	}},
	{Name: "max-connections", play: (*scene).raiseAndLowerLimit},
	// Nothing listens on the node's own port, so the pull fails at once.
	{Name: "bad-image", play: func(s *scene) {
		s.breakRollout(`postgres: {image: "127.0.0.1:5000/postgres:18"}`, "image")
		s.carryOn(`postgres: {image: "postgres:18"}`)
		s.expectNoFailover()
	}},
	{Name: "too-little-memory", play: func(s *scene) {
		s.breakRollout("{resources: {limits: {memory: 128Mi}}, postgres: {parameters: {max_connections: 20000}}}", "memory")
		s.carryOn("{resources: {limits: {memory: 512Mi}}, postgres: {parameters: {max_connections: null}}}")
		s.awaitNewPods()
		s.Settle()
	}},
	{Name: "huge-shared-buffers", play: func(s *scene) {
		s.breakRollout("postgres: {parameters: {shared_buffers: 4TB}}", "memory")
		s.carryOn("postgres: {parameters: {shared_buffers: 48MB}}")
		s.Settle()
		s.awaitValue(s.Pods(), "SHOW shared_buffers", "48MB")
	}},
	{Name: "maintenance", play: (*scene).awaitWindow},
})

// roll commits a change that must go through the instances in the proper way.
func (s *scene) roll(change string) {
	s.change(change)
	s.awaitRollout()
}

// rollParameter is like roll, but the old primary keeps its pod: stopping for the switchover is restart enough.
func (s *scene) rollParameter(change string) {
	s.change(change)
	if s.shaken {
		s.Settle() // so may a standby whose agent was killed
		return
	}
	s.awaitRollout(s.Standbys...)
}

// awaitRollout waits until those pods, or else all, are new. They must go one at a time, and the only switchover
// must come after the standbys.
func (s *scene) awaitRollout(pods ...rig.Pod) {
	s.awaitEachInTurn(pods...)
	before := s.Settle()
	s.said("Ready")
	if s.shaken {
		return
	}
	s.expect(s.Health.Term == before.Health.Term+1, "it went from term %d to %d", before.Health.Term, s.Health.Term)
	switchover := s.said("switchover " + before.Primary.Name + " -> " + s.Primary.Name)
	for _, standby := range before.Standbys {
		turn := s.said("ing " + standby.Name) // restarting or rebuilding
		s.expect(turn < switchover, "the switchover came before the turn of %s", standby.Name)
	}
}

func (s *scene) awaitEachInTurn(pods ...rig.Pod) {
	most := s.awaitNewPods(pods...)
	s.expect(s.shaken || most <= 1, "%d instances were out at once", most)
}

// awaitNewPods waits until those pods, or else all, have been made anew. It returns the most instances that were
// unready at once.
func (s *scene) awaitNewPods(old ...rig.Pod) (most int) {
	if len(old) == 0 {
		old = s.Pods()
	}
	for i := range old {
		s.Await(fmt.Sprintf("%d of %v to be made anew", i+1, rig.Names(old)), func(ctx context.Context) error {
			pods, err := s.Cluster.Pods(ctx)
			if err != nil {
				return err
			}
			out, renewed := len(s.Pods()), 0
			for _, pod := range pods {
				if slices.ContainsFunc(old, func(o rig.Pod) bool { return o.Name == pod.Name && o.UID != pod.UID }) {
					renewed++
				}
				if pod.Ready {
					out--
				}
			}
			most = max(most, out)
			return unless(renewed > i, "%d have been", renewed)
		})
	}
	return most
}

func (s *scene) expectPods(what string, check func(*corev1.Pod) bool) {
	for _, pod := range s.Pods() {
		s.Do(func() error {
			p, err := s.Rig.Kube.CoreV1().Pods(pod.Namespace).Get(s.Ctx, pod.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return unless(check(p), "%s does not have %s", pod.Name, what)
		})
	}
}

// expectKept fails unless at least that many of the View's pods are still there, the primary's among them.
func (s *scene) expectKept(count int) {
	s.Do(func() error {
		pods, err := s.Cluster.Pods(s.Ctx)
		kept := slices.DeleteFunc(s.Pods(), func(old rig.Pod) bool {
			return !slices.ContainsFunc(pods, func(pod rig.Pod) bool { return pod.UID == old.UID })
		})
		primary := s.shaken || slices.Contains(kept, s.Primary)
		return errors.Join(err, unless(len(kept) >= count && primary, "only %v were left alone", rig.Names(kept)))
	})
}

// breakRollout commits a change that no instance survives. It must cost one standby, and end in a pause that says why.
func (s *scene) breakRollout(change, cause string) {
	s.commit(change)
	s.said("paused", "rollout stopped")
	s.Do(func() error {
		flag, err := s.Rig.Git.StatusFile(s.Ctx, pause.File(s.Cluster.Cluster))
		return errors.Join(err, unless(strings.Contains(strings.ToLower(flag), strings.ToLower(cause)), "the pause flag does not say %q: %s", cause, flag))
	})
	s.Hold(temptation)
	s.AwaitCommit()
	s.expectKept(len(s.Standbys))
}

func (s *scene) carryOn(change string) {
	s.change(change)
	s.said("resumed")
}

// raiseAndLowerLimit changes a parameter that must not be lower on a standby than on the primary.
func (s *scene) raiseAndLowerLimit() {
	s.rollParameter("postgres: {parameters: {max_connections: 150}}")
	s.awaitValue(s.Pods(), "SHOW max_connections", "150")

	s.change("postgres: {parameters: {max_connections: 60}}")
	if !s.shaken {
		primary := s.said("restarted "+s.Primary.Name, "in place")
		for _, standby := range s.Standbys {
			turn := s.said("restarting " + standby.Name)
			s.expect(primary < turn, "%s restarted before the primary", standby.Name)
			s.expect(turn < s.said("Ready at"), "it was called Ready before %s had restarted", standby.Name)
		}
	}
	s.expectNoFailover()
	s.awaitValue(s.Pods(), "SHOW max_connections", "60")
}

func (s *scene) awaitWindow() {
	opens := s.closeWindow()
	s.change("resources: {requests: {cpu: 20m}}")
	s.said("waiting: ", opens)
	s.Hold(temptation)
	s.expectKept(len(s.Pods()))
	s.failOverWhileWaiting()
	s.openWindow()
	s.awaitReport("to wait no more", func(r status.Report) bool { return r.Waiting == "" })
	s.Settle()
	s.expectPods("the new request", func(p *corev1.Pod) bool { return p.Spec.Containers[0].Resources.Requests.Cpu().String() == "20m" })
}

// dailyWindow begins at the hour of that time.
func dailyWindow(opens time.Time) string {
	tokyo := time.FixedZone("JST", 9*60*60)
	return fmt.Sprintf(`maintenance: {daily: {schedule: "0 %d * * *", timeZone: Asia/Tokyo, length: 3h}}`, opens.In(tokyo).Hour())
}

// closeWindow commits a maintenance window that is far off, and returns its start as status gives it.
func (s *scene) closeWindow() string {
	opens := time.Now().Add(12 * time.Hour).Truncate(time.Hour)
	s.commit(dailyWindow(opens))
	return opens.UTC().Format("15:04")
}

func (s *scene) openWindow() { s.change(dailyWindow(time.Now())) }

// failOverWhileWaiting shows that healing waits for no window.
func (s *scene) failOverWhileWaiting() {
	s.Crash()
	s.AwaitHealth("to fail over and be whole again", func(h api.Health) bool {
		return h.Term > s.Health.Term && !slices.ContainsFunc(h.Instances, func(i api.Instance) bool { return i.Role == "" })
	})
	s.AwaitCommit()
}
