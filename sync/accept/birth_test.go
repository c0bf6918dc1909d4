package accept

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/status"
)

func remembering(report status.Report) Git {
	return Git{Reachable: true, Status: &status.Branch{Reports: map[names.Cluster]status.Report{shop: report}}}
}

func instances(list ...api.Instance) *api.Health {
	for i := range list {
		list[i].Name = shop.Pod(i)
	}
	return &api.Health{Instances: list}
}

func TestBareMeansThatNoVolumeCanHoldNewerData(t *testing.T) {
	own := Storage{Claims: claims{claim("data-shop-0", "new")}, Volumes: volumes{volume("new", "data-shop-0", nil)}}
	beside := func(more *corev1.PersistentVolume) Storage {
		return Storage{Claims: own.Claims, Volumes: append(slices.Clip(own.Volumes), more)}
	}
	old, stale := volume("old", "data-shop-0", nil), volume("stale", "data-shop-0", map[string]string{names.LabelSuperseded: "true"})
	blank, serving := instances(api.Instance{Blank: true}), instances(api.Instance{Role: names.RolePrimary})
	for name, test := range map[string]struct {
		before, want bool
		health       *api.Health
		storage      Storage
	}{
		"nothing is left":                {want: true},
		"a retained volume":              {before: true, storage: Storage{Volumes: volumes{old}}},
		"a claim that nobody has read":   {storage: own},
		"a claim found blank":            {health: blank, storage: own, want: true},
		"blank beside a retained volume": {before: true, health: blank, storage: beside(old)},
		"blank beside a superseded one":  {health: blank, storage: beside(stale), want: true},
		"a claim left by scaling down":   {health: blank, storage: Storage{Claims: claims{own.Claims[0], claim("data-shop-4", "left")}}},
		"the return's own volumes":       {before: true, health: instances(api.Instance{}), storage: own, want: true},
		"it is back":                     {before: true, health: serving, storage: own},
	} {
		s := running()
		s.Birth.Bare = test.before
		if s.UpdateBirth(remembering(status.Report{SystemID: "7"}), test.health, test.storage); s.Birth.Bare != test.want || s.Birth.Allowed {
			t.Errorf("%s: %+v", name, s.Birth)
		}
	}
	s := running()
	if s.UpdateBirth(Git{}, nil, Storage{}); s.Birth.Bare {
		t.Error("without the status branch, a destroyed life could come back")
	}
}

func TestOnlyBackupsStartAClusterThatHasLostItsVolumes(t *testing.T) {
	for _, backup := range []*api.Backup{nil, {}} {
		s := running()
		s.Spec.Backup = backup
		s.UpdateBirth(remembering(status.Report{SystemID: "7", Destroyed: []string{"5", "7"}}), &api.Health{}, Storage{})
		if start := s.PlanStart(nil, Storage{}, nil); (start.Hold == "") != (backup != nil) || !slices.Equal(s.Birth.Destroyed, []string{"5"}) {
			t.Errorf("with backup %v: %+v, %+v", backup, start, s.Birth)
		}
	}
}

func TestAnInterruptedRebindingIsFinished(t *testing.T) {
	s := running()
	s.Ledger.Replacing = &Replacement{Replicas: 3, Rebinding: true}
	half := Storage{Claims: claims{claim("data-shop-0", "a")}, Volumes: volumes{volume("a", "data-shop-0", nil), volume("b", "data-shop-1", nil)}}
	if start := s.PlanStart(nil, half, nil); start.Rebind["data-shop-1"] == nil {
		t.Errorf("shop-1 would get a blank claim: %+v", start)
	}
}

func TestStandInsGiveWayOnlyIfNoInstanceHasData(t *testing.T) {
	storage := Storage{
		Templates: []corev1.PersistentVolumeClaim{*claim(names.DataVolume, "")},
		Claims:    claims{claim("data-shop-0", "new"), claim("data-shop-1", "")},
		Volumes:   volumes{volume("a", "data-shop-0", nil), volume("new", "data-shop-0", nil)},
	}
	storage.Claims[0].UID = "first"
	s, blank := running(), instances(api.Instance{Blank: true}, api.Instance{})
	if got := s.StandIns(2, blank, storage); !slices.Equal(got, []types.UID{"first"}) {
		t.Errorf("got %v", got)
	}
	if got := s.StandIns(2, instances(api.Instance{}, api.Instance{Blank: true}), storage); got != nil {
		t.Errorf("%v would give way, although shop-0 may have data", got)
	}
	if s.Ledger.SpecChanged = now; s.StandIns(2, blank, storage) != nil {
		t.Error("a report from before the last rebinding was believed")
	}
}

func TestAVerificationRunsOnceForAllThatWereMissed(t *testing.T) {
	s := running()
	s.Spec.Backup = &api.Backup{Verify: "0 * * * *"}
	backedUp := &api.Health{Archive: &api.Archive{Life: "7", LastBackup: now}}
	pod := func(status corev1.PodStatus) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "verify"}}}, Status: status}
	}
	ended := func(container string, code int32, message string) *corev1.Pod {
		state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: message, Reason: "OOMKilled"}}
		return pod(corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: container, State: state}}})
	}
	pending := pod(corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Status: corev1.ConditionFalse, Message: "no node"}}})
	drained := ended("verify", 143, "")
	drained.DeletionTimestamp = &metav1.Time{Time: now}
	for _, step := range []struct {
		name   string
		minute int
		scope  api.Scope
		health *api.Health
		pod    *corev1.Pod
		stage  Stage
		says   string
	}{
		{name: "turned on", minute: 1, health: backedUp},
		{name: "no backup yet", minute: 61},
		{name: "paused", minute: 300, scope: api.ScopeAll, health: backedUp},
		{name: "changes paused", minute: 301, scope: api.ScopeChanges, health: backedUp, stage: Running},
		{name: "a sidecar ends", minute: 302, pod: ended("proxy", 1, ""), stage: Running},
		{name: "drained", minute: 303, pod: drained, stage: Running},
		{name: "done", minute: 304, pod: ended("verify", 0, "3 databases\n"), stage: Clearing, says: "3 databases"},
		{name: "cleared", minute: 305},
		{name: "made up once", minute: 306, health: backedUp},
		{name: "the next", minute: 360, health: backedUp, stage: Running},
		{name: "never starts", minute: 390, pod: pending, stage: Clearing, says: "no node"},
		{name: "no overlap", minute: 420, health: backedUp, pod: pending, stage: Clearing},
		{name: "cleared again", minute: 421},
		{name: "the third", minute: 421, health: backedUp, stage: Running},
		{name: "killed", minute: 422, pod: ended("verify", 137, ""), stage: Clearing, says: "137 (OOMKilled)"},
	} {
		s.Pause = &api.Pause{Scope: step.scope}
		s.UpdateVerifier(step.pod, step.health, now.Add(time.Duration(step.minute)*time.Minute))
		v := s.Ledger.Verifier
		if v.Stage != step.stage || step.says != "" && (!strings.HasSuffix(v.Last.Message, step.says) || v.Last.Succeeded != (step.name == "done")) {
			t.Fatalf("%s: %+v, %+v", step.name, v, v.Last)
		}
	}
}
