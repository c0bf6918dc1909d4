package accept

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/status"
)

var (
	shop = names.Cluster{Namespace: "prod", Name: "shop"}
	now  = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
)

func running() *State {
	return &State{ID: shop, Accepted: api.Accepted{Format: api.AcceptedFormat, Spec: api.Spec{}.WithDefaults()}, Ledger: Ledger{Watching: true, Token: "first"}}
}

func volume(name, claim string, labels map[string]string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{names.AnnotationClaim: claim}}}
}

func claim(name, volume string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: volume}}
}

type (
	volumes = []*corev1.PersistentVolume
	claims  = []*corev1.PersistentVolumeClaim
)

func TestBirthNeedsProof(t *testing.T) {
	read := Git{Reachable: true, Status: &status.Branch{}}
	retained := Storage{Volumes: volumes{volume("a", "data-shop-0", nil)}}
	own := Storage{Claims: claims{claim("data-shop-0", "a")}, Volumes: retained.Volumes}
	for name, test := range map[string]struct {
		before, want bool
		git          Git
		health       *api.Health
		storage      Storage
	}{
		"nothing anywhere":           {git: read, want: true},
		"Git is down":                {git: Git{Status: read.Status}},
		"a retained volume":          {git: read, storage: retained},
		"claims of unknown origin":   {git: read, storage: own},
		"the birth's own volumes":    {before: true, storage: own, want: true},
		"its volumes left behind":    {before: true, git: read, storage: retained},
		"heal knows an identifier":   {before: true, git: read, health: &api.Health{SystemID: "7"}},
		"the branch knows of a life": {git: Git{Reachable: true, Status: &status.Branch{Reports: map[names.Cluster]status.Report{shop: {SystemID: "7"}}}}},
	} {
		s := running()
		s.Birth.Allowed = test.before
		if s.UpdateBirth(test.git, test.health, test.storage); s.Birth.Allowed != test.want || test.want != (s.Birth.Obstacle == "") {
			t.Errorf("%s: %+v", name, s.Birth)
		}
	}
}

func TestStartFindsAllTheData(t *testing.T) {
	a, b := volume("a", "data-shop-4", nil), volume("b", "data-shop-4", nil)
	stale := volume("stale", "data-shop-4", map[string]string{names.LabelSuperseded: "true"})
	reused := volume("reused", "data-shop-4", nil)
	reused.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "prod", Name: "other"}
	for name, test := range map[string]struct {
		storage  Storage
		health   *api.Health
		hold     string
		rebind   int
		replicas int32
	}{
		"one candidate":       {storage: Storage{Volumes: volumes{stale, a, reused}}, rebind: 1, replicas: 5},
		"two candidates":      {storage: Storage{Volumes: volumes{a, b}}, hold: "volumes a and b"},
		"no candidate":        {storage: Storage{Volumes: volumes{stale}}, hold: "will not start empty"},
		"a fresh claim":       {storage: Storage{Volumes: volumes{a}, Claims: claims{claim("data-shop-4", "")}}, hold: "a holds its data"},
		"a bound claim":       {storage: Storage{Volumes: volumes{a, b}, Claims: claims{claim("data-shop-4", "a")}}, replicas: 5},
		"a claim left behind": {storage: Storage{Claims: claims{claim("data-shop-4", "a")}}, health: &api.Health{Instances: []api.Instance{{Name: "shop-0"}}}, replicas: 3},
	} {
		got := running().PlanStart(test.health, test.storage, nil)
		if !strings.Contains(got.Hold, test.hold) || len(got.Rebind) != test.rebind || got.Replicas != test.replicas {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestGitSaysPausedOnlyOnceHealKnows(t *testing.T) {
	s := running()
	s.Changed = now.Add(time.Hour) // written by a leader whose clock is ahead
	before := *s
	s.UpdatePauses(Git{Source: &source.Contents{Flags: map[names.Cluster]pause.Flag{
		shop:             {Pause: api.Pause{Scope: api.ScopeChanges}},
		pause.Everything: {Pause: api.Pause{Scope: api.ScopeAll, Until: now.Add(time.Minute)}},
	}}}, nil, now)
	s.Stamp(before, now)
	if s.Pause.Scope != api.ScopeAll || !s.Changed.After(before.Changed) {
		t.Fatalf("got %+v", s.Accepted)
	}
	behind := &api.Health{Observed: before.Changed}
	if s.Unconfirmed(behind, s.Changed) == 0 || s.Unconfirmed(&api.Health{Observed: s.Changed}, s.Changed) != 0 || s.Unconfirmed(behind, s.Changed.Add(healPatience)) != 0 {
		t.Error("the report must wait for heal, and not for ever")
	}
	// Git is down by the time the stricter flag ends.
	if s.UpdatePauses(Git{}, nil, s.NextDeadline(now)); s.Pause.Scope != api.ScopeChanges {
		t.Errorf("got %+v", s.Pause)
	}
}

func TestAnOperationWaitsOutAPauseAndRunsOnce(t *testing.T) {
	request := api.Request{ID: "1", Expires: now.Add(time.Hour)}
	git := Git{Status: &status.Branch{}, Source: &source.Contents{Operations: map[names.Cluster][]api.Request{shop: {request, request}}}}
	s := running()
	step := func(name string, git Git, health *api.Health, at time.Time, requests, results int) {
		t.Helper()
		if s.UpdateRequests(git, health, at); len(s.Requests) != requests || len(s.Ledger.Results) != results {
			t.Fatalf("%s: requests %+v, results %+v", name, s.Requests, s.Ledger.Results)
		}
	}
	s.Pause = &api.Pause{Scope: api.ScopeAll}
	step("paused", git, nil, now, 0, 0)
	s.Pause = nil
	step("resumed", git, nil, now, 1, 0)
	step("Git is down", Git{}, nil, now, 1, 0)
	step("under way as it expires", git, nil, request.Expires.Add(time.Hour), 1, 0)
	step("done", git, &api.Health{Results: []api.Result{{ID: "1", Succeeded: true, Expires: request.Expires}}}, now, 0, 1)
	step("long after", git, nil, now.Add(1000*time.Hour), 0, 1)
}

func TestAPauseBecomesLongByTimeAlone(t *testing.T) {
	s := running()
	s.UpdatePauses(Git{Source: &source.Contents{Flags: map[names.Cluster]pause.Flag{shop: {Pause: api.Pause{Scope: api.ScopeAll}}}}}, nil, now)
	later := s.NextDeadline(now)
	if !s.Report(nil, "", later.Add(-time.Second)).LongPaused.IsZero() || !s.Report(nil, "", later).LongPaused.Equal(now) {
		t.Errorf("the deadline is %s", later)
	}
}

func TestAPauseHoldsADestruction(t *testing.T) {
	s := running()
	s.Ledger.Orphaned, s.Ledger.Doomed = true, true
	git := Git{Status: &status.Branch{}, Source: &source.Contents{
		Flags:      map[names.Cluster]pause.Flag{shop: {Pause: api.Pause{Scope: api.ScopeChanges, Until: now.Add(time.Minute)}}},
		Operations: map[names.Cluster][]api.Request{shop: {{ID: "1", Action: api.Destroy, Token: "first", Expires: now.Add(time.Hour)}}},
	}}
	for _, at := range []time.Time{now, now.Add(time.Minute)} {
		s.UpdatePauses(git, nil, at)
		s.UpdateRequests(git, nil, at)
		s.UpdateDestruction(git, Storage{}, at)
		if due := at.After(now); (s.Ledger.Destroying != nil) != due || (s.Ledger.Token != "first") != due {
			t.Errorf("at %s: %+v", at, s.Ledger)
		}
	}
}

func TestResultsOutlastAClusterWithoutASpec(t *testing.T) {
	s := &State{ID: shop}
	s.Recall(Git{Status: &status.Branch{Reports: map[names.Cluster]status.Report{shop: {Operations: []api.Result{{ID: "1"}}}}}})
	if got := s.Report(nil, "", now).Operations; len(got) != 1 {
		t.Errorf("got %+v, so a revert would run the Operation again", got)
	}
}

func TestADestructionWaitsUntilEveryUnitIsBuilt(t *testing.T) {
	building := Git{Status: &status.Branch{}, Source: &source.Contents{
		Pending:    map[string]bool{"kustomization.yaml": true},
		Operations: map[names.Cluster][]api.Request{shop: {{ID: "1", Action: api.Destroy, Token: "first", Expires: now.Add(time.Hour)}}},
	}}
	for name, git := range map[string]Git{"building": building, "unread": {}} {
		for _, removed := range []bool{false, true} {
			s := running()
			s.Ledger.Orphaned, s.Ledger.Doomed = removed, removed
			s.UpdateRequests(git, nil, now)
			if s.UpdateDestruction(git, Storage{}, now); s.Ledger.Destroying != nil || len(s.Ledger.Results) > 0 {
				t.Errorf("%s: %+v", name, s.Ledger)
			}
		}
	}
}
