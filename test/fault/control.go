package fault

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

var controlFaults = []Fault{
	{Name: "leader-node-off", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		s.leadFrom(s.Primary.Node)
		s.PowerOff(s.Node(s.Primary))
	}},
	{Name: "controller-killed-midway", Scope: WholeLab, Sizes: atLeast(2), Expect: Moves, inject: func(s *scene) {
		s.midway(1, syscall.SIGKILL)
	}},
	{Name: "controllers-killed-midway", Scope: WholeLab, Sizes: atLeast(2), Expect: Moves, inject: func(s *scene) {
		s.midway(rig.Replicas, syscall.SIGKILL)
	}},
	// It wakes after the other has finished the failover, and carries on with what it was doing.
	{Name: "controller-frozen-midway", Scope: WholeLab, Sizes: atLeast(2), Expect: Moves, inject: func(s *scene) {
		s.midway(1, syscall.SIGSTOP)
	}},
	{Name: "controllers-down", Scope: WholeLab, Expect: Stays, inject: (*scene).stopControllers},
	{Name: "controllers-down-crash", Scope: WholeLab, Expect: Commits, inject: func(s *scene) {
		s.stopControllers()
		s.Crash()
	}},
	{Name: "controllers-back-late", Scope: WholeLab, Sizes: atLeast(2), Expect: Moves, inject: func(s *scene) {
		s.stopControllers()
		s.Freeze(s.Primary, rig.Everything)
		s.Hold(provocation)
		s.scaleControllers(rig.Replicas)
	}},
	{Name: "api-down", Scope: WholeLab, Expect: Stays, inject: (*scene).stopAPI},
	{Name: "api-down-crash", Scope: WholeLab, Expect: Recovers, inject: func(s *scene) {
		postmaster := s.Find(s.Primary, rig.Postmaster)
		s.stopAPI()
		s.Signal(postmaster, syscall.SIGKILL)
	}},
	{Name: "record-deleted", Expect: Stays, inject: (*scene).deleteRecord},
	{Name: "record-deleted-crash", Expect: Commits, inject: func(s *scene) {
		postmaster := s.Find(s.Primary, rig.Postmaster)
		s.deleteRecord()
		s.Signal(postmaster, syscall.SIGKILL)
	}},
	{Name: "record-rolled-back", Sizes: atLeast(2), Expect: Stays, inject: (*scene).rollRecordBack},
	{Name: "record-rolled-back-crash", Sizes: atLeast(2), Expect: Commits, inject: func(s *scene) {
		s.rollRecordBack()
		s.Crash()
	}},
}

// step is a point in a failover that shows in Health at once.
type step struct {
	name    string
	reached func(before, now api.Health) bool
}

var (
	termOpened    = step{"open a term", func(before, now api.Health) bool { return now.Term > before.Term }}
	primaryChosen = step{"choose a primary", func(before, now api.Health) bool { return now.Primary != before.Primary && now.Primary != "" }}
)

func (s *scene) records() typedcorev1.ConfigMapInterface {
	return s.Rig.Kube.CoreV1().ConfigMaps(s.Cluster.Namespace)
}

// reach provokes a failover, and returns the moment it gets to a step. Polling would miss a whole failover.
func (s *scene) reach(step step, provoke func()) (now api.Health) {
	s.Do(func() error {
		ctx, cancel := context.WithTimeout(s.Ctx, rig.Short)
		defer cancel()
		changes, err := s.records().Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + s.Cluster.Record(), ResourceVersion: "0"})
		if err != nil {
			return err
		}
		defer changes.Stop()
		if provoke(); s.Err != nil {
			return s.Err
		}
		for change := range changes.ResultChan() {
			if record, ok := change.Object.(*corev1.ConfigMap); ok {
				if err := json.Unmarshal([]byte(record.Data[names.KeyHealth]), &now); err != nil || step.reached(s.Health, now) {
					return err
				}
			}
		}
		return fmt.Errorf("watched %s in vain for a failover to %s", s.Cluster.Record(), step.name)
	})
	return now
}

// midway signals some of the controllers at a random point of a failover.
func (s *scene) midway(count int, signal syscall.Signal) {
	pods := s.controllers()
	s.dice.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	var victims []*os.Process
	for _, pod := range pods[:min(count, len(pods))] {
		victims = append(victims, s.Find(pod, rig.First)...)
		if signal == syscall.SIGKILL {
			s.OnLift(func() { s.Delete(pod) }) // see Stage.renew
		}
	}
	s.OnLift(func() { s.Signal(victims, syscall.SIGCONT) })
	s.reach([]step{termOpened, primaryChosen}[s.dice.IntN(2)], s.Crash)
	s.holdBetween(0, 30*time.Millisecond)
	s.Signal(victims, signal)
}

func (s *scene) scaleControllers(replicas int) {
	s.Kubectl("scale", "deployment", rig.Release, "--namespace", rig.SystemNamespace, "--replicas", strconv.Itoa(replicas))
}

func (s *scene) stopControllers() {
	s.OnLift(func() { s.scaleControllers(rig.Replicas) })
	s.scaleControllers(0)
	s.Await("the controllers to go", func(ctx context.Context) error {
		pods, err := s.Rig.Controllers(ctx)
		if err != nil {
			return err
		}
		return rig.AllReady(pods, 0)
	})
}

func (s *scene) stopAPI() {
	s.OnLift(func() { s.Do(func() error { return s.Rig.Lab.StartAPI(s.Ctx) }) })
	s.Do(s.Rig.Lab.StopAPI)
}

// leadFrom deletes the leading controller until one on that node leads.
func (s *scene) leadFrom(node string) {
	for range 6 {
		var leader rig.Pod
		s.Do(func() (err error) {
			leader, err = s.Rig.Leader(s.Ctx)
			return err
		})
		if leader.Node == node {
			return
		}
		if !slices.ContainsFunc(s.controllers(), func(pod rig.Pod) bool { return pod.Node == node }) {
			s.steerTo(node)
		}
		s.Delete(leader)
		s.Do(func() error { return s.Rig.AwaitControllers(s.Ctx) })
		s.Lift()
	}
	s.Do(func() error { return fmt.Errorf("no controller on %s could be made to lead", node) })
}

// steerTo keeps new pods off every other node. It uses a taint, because a cordon would move primaries.
func (s *scene) steerTo(node string) {
	const taint = "example.com/elsewhere:NoSchedule"
	others := corev1.LabelHostname + "!=" + node
	s.OnLift(func() { s.Kubectl("taint", "nodes", "--selector", others, taint+"-") })
	s.Kubectl("taint", "nodes", "--selector", others, taint)
}

func (s *scene) deleteRecord() {
	s.Do(func() error { return s.records().Delete(s.Ctx, s.Cluster.Record(), metav1.DeleteOptions{}) })
}

// rollRecordBack has a failover happen, and then puts back the record from before it, as a restore of etcd would.
func (s *scene) rollRecordBack() {
	var old *corev1.ConfigMap
	s.Do(func() (err error) {
		old, err = s.records().Get(s.Ctx, s.Cluster.Record(), metav1.GetOptions{})
		return err
	})
	s.Crash()
	s.AwaitMove()
	s.look()
	s.Do(func() error {
		old.ResourceVersion = "" // whatever is there by now
		_, err := s.records().Update(s.Ctx, old, metav1.UpdateOptions{})
		return err
	})
}
