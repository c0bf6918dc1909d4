package accept

import (
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// disks is a cluster of three that was born on class a with 10Gi each, of which 3Gi are in use.
type disks struct {
	*State
	t       *testing.T
	storage Storage
	health  *api.Health
}

func newDisks(t *testing.T) *disks {
	d := &disks{State: &State{ID: shop}, t: t, health: &api.Health{Phase: api.Ready, Primary: "shop-0"}}
	for name, grows := range map[string]bool{"a": true, "b": true, "static": false} {
		d.storage.Classes = append(d.storage.Classes, &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, AllowVolumeExpansion: &grows,
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		})
	}
	d.declare("class: a, size: 10Gi")
	for ordinal := range 3 {
		d.storage.Claims = append(d.storage.Claims, d.newClaim(ordinal))
		d.health.Instances = append(d.health.Instances, api.Instance{Name: shop.Pod(ordinal)})
	}
	d.measure(10<<30, 30)
	return d
}

func (d *disks) newClaim(ordinal int) *corev1.PersistentVolumeClaim {
	claim := d.Objects().StatefulSet(nil).Spec.VolumeClaimTemplates[0]
	claim.Name, claim.Spec.VolumeName, claim.CreationTimestamp = names.Claim(shop.Pod(ordinal)), "new", metav1.NewTime(now)
	return &claim
}

func (d *disks) measure(size int64, used int) {
	for i := range d.health.Instances {
		d.health.Instances[i].Volumes = map[string]api.Volume{names.DataVolume: {Size: size, Used: used}}
	}
}

// declare returns the refusal, or else the edition and size that are in force.
func (d *disks) declare(storage string) string {
	cluster := &api.PostgresCluster{Spec: api.Spec{}.WithDefaults()}
	if err := yaml.UnmarshalStrict([]byte("{"+storage+"}"), &cluster.Spec.Storage); err != nil {
		d.t.Fatal(err)
	}
	next := *d.State
	next.Take(&Proposal{Cluster: cluster})
	if err := next.PlanDisks(d.State, d.health, d.storage); err != nil {
		return err.Error()
	}
	d.State = &next
	return d.grow()
}

func (d *disks) grow() string {
	d.GrowDisks(d.health, d.storage)
	size := d.Ledger.Disks.Volumes[names.DataVolume].Size
	return "edition " + strconv.Itoa(d.Ledger.Disks.Edition) + " at " + size.String()
}

func (d *disks) want(got, want string) {
	d.t.Helper()
	if !strings.Contains(got, want) {
		d.t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatGrowsAndWhatMoves(t *testing.T) {
	for storage, want := range map[string]string{
		"class: a, size: 20Gi":                     "edition 1 at 20Gi",
		"class: a, size: 10240Mi":                  "edition 1 at 10Gi",
		"class: a, size: 4Gi":                      "edition 2 at 4Gi",
		"class: a, size: 3500Mi":                   "would not fit",
		"class: static, size: 20Gi":                "edition 2 at 20Gi",
		"class: static, size: 10Gi, maxSize: 20Gi": "maxSize: StorageClass static does not let",
		"class: a, size: 10Gi, wal: {size: 1Gi}":   "edition 2 at 10Gi",
		"provisioner: p, size: 10Gi":               "edition 2 at 10Gi",

		"class: a, size: 10Gi, wal: {size: 1Gi, class: c}": "spec.storage.wal.class: there is no",
	} {
		d := newDisks(t)
		d.want(d.declare(storage), want)
	}
}

func TestARevertMovesBackOnlyWhatHasMoved(t *testing.T) {
	d := newDisks(t)
	d.want(d.declare("class: b, size: 20Gi"), "edition 2")
	d.storage.Claims[2] = d.newClaim(2)
	if claims := d.Undersized(d.storage); len(claims) > 0 {
		t.Errorf("%s would grow just before it is replaced", claims[0].Name)
	}
	d.measure(0, 0)
	d.want(d.declare("class: a, size: 10Gi"), "edition 1 at 10Gi")
	d.want(d.declare("class: b, size: 10Gi"), "edition 3")
}

func TestGrowthTakesOneStepForEachMeasure(t *testing.T) {
	d := newDisks(t)
	d.measure(10<<30, 95)
	d.want(d.grow(), "at 10Gi")
	d.measure(10<<30, api.NearlyFull)
	d.want(d.declare("class: a, size: 10Gi, maxSize: 20Gi"), "at 10Gi")
	d.measure(10<<30, 85)
	d.want(d.grow(), "edition 1 at 15Gi")
	d.measure(10<<30+1<<20, 100)
	d.want(d.grow(), "at 15Gi")
	d.measure(15<<30, 85)
	d.want(d.grow(), "at 20Gi")
	d.want(d.declare("class: a, size: 12Gi"), "edition 1 at 20Gi")
}

func TestNewClaimsFollowOnceAllWereGrownByHand(t *testing.T) {
	d := newDisks(t)
	for i, size := range []string{"40Gi", "30Gi", "50Gi"} {
		d.want(d.grow(), "edition 1 at 10Gi")
		d.storage.Claims[i].Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size)
	}
	d.want(d.grow(), "edition 1 at 30Gi")
}

func TestALostLedgerMovesNothing(t *testing.T) {
	d := newDisks(t)
	d.declare("class: b, size: 10Gi")
	d.storage.Claims, d.State = claims{d.newClaim(0)}, &State{ID: shop}
	d.want(d.declare("class: b, size: 10Gi, wal: {size: 1Gi}"), "has no such volumes")
	d.want(d.declare("class: b, size: 10Gi"), "edition 2")
	d.storage.Volumes, d.State = volumes{volume("w", "wal-shop-0", nil)}, &State{ID: shop}
	d.want(d.declare("class: b, size: 10Gi"), "spec.storage.wal: is required")
}

func TestOnlyAFilledSuccessorDiscardsAVolume(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*disks, *corev1.PersistentVolume)
		want   bool
	}{
		"filled":                   {func(*disks, *corev1.PersistentVolume) {}, true},
		"filled before this claim": {func(d *disks, _ *corev1.PersistentVolume) { d.health.Instances[1].Repaired = now.Add(-time.Second) }, false},
		"degraded":                 {func(d *disks, _ *corev1.PersistentVolume) { d.health.Phase = api.Degraded }, false},
		"no successor":             {func(d *disks, _ *corev1.PersistentVolume) { d.storage.Claims = nil }, false},
		"being rebound":            {func(_ *disks, v *corev1.PersistentVolume) { v.Name = "new" }, false},
		"given to another":         {func(_ *disks, v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeBound }, false},
	} {
		d, old := newDisks(t), volume("old", "data-shop-1", nil)
		d.health.Instances[1].Repaired, old.Status.Phase = now.Add(time.Minute), corev1.VolumeReleased
		if test.change(d, old); d.Discarded(old, d.health, d.storage) != test.want {
			t.Errorf("%s: got %v", name, !test.want)
		}
	}
}

func TestAPromoteKeepsTheVolumesThatItLeavesOut(t *testing.T) {
	d := newDisks(t)
	d.Requests = []api.Request{{Action: api.Promote, PoweredOff: []string{"shop-0"}}}
	if d.KeepReason(volume("a", "wal-shop-0", nil), nil, d.storage) == "" || d.KeepReason(volume("new", "data-shop-1", nil), nil, d.storage) != "" {
		t.Error("it keeps the wrong ones")
	}
	unclaimed := volume("old", "data-shop-1", nil)
	if d.storage.Volumes = (volumes{unclaimed}); !d.OwesKeep(d.storage) {
		t.Error("a volume whose claim was deleted would be freed")
	}
	if unclaimed.Annotations[names.AnnotationKeep] = "marked"; d.OwesKeep(d.storage) {
		t.Error("the promote would never end")
	}
}

func TestAReplacementStartsWhateverARebuildHasLeft(t *testing.T) {
	s := running()
	s.Ledger.Replacing = &Replacement{Replicas: 4}
	storage := Storage{Claims: claims{claim("data-shop-0", "a"), claim("data-shop-1", "")}, Volumes: volumes{volume("old", "data-shop-1", nil)}}
	if got := s.PlanStart(nil, storage, nil); got.Hold != "" || got.Replicas != 4 {
		t.Errorf("got %+v", got)
	}
	if got := s.PlanStart(nil, Storage{Volumes: storage.Volumes}, nil); len(got.Rebind) != 1 {
		t.Errorf("with the claims gone: %+v", got)
	}
}

func TestAMoveKeepsItsStandby(t *testing.T) {
	d := newDisks(t)
	d.declare("class: b, size: 10Gi")
	next := *d.State
	next.Spec.Instances = new(int32(1))
	if err := next.PlanDisks(d.State, d.health, d.storage); err == nil {
		t.Error("the last instance could never move")
	}
}

func TestAVolumeGivenToAnotherClaimIsNotFreed(t *testing.T) {
	for ref, freed := range map[corev1.ObjectReference]bool{
		{Namespace: "prod", Name: "data-shop-0"}:   true,
		{Namespace: "prod", Name: "rescue"}:        false,
		{Namespace: "rescue", Name: "data-shop-0"}: false,
	} {
		v := volume("a", "data-shop-0", map[string]string{names.LabelNamespace: "prod"})
		v.Annotations[provisionedBy], v.Spec.ClaimRef = "disks.example.com", &ref
		if why := Unfreed(v); (why == "") != freed {
			t.Errorf("%s/%s: got %q", ref.Namespace, ref.Name, why)
		}
	}
}
