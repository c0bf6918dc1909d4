package accept

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
)

// growthUnit is what automatic growth rounds up to.
const growthUnit = 256 << 20

// fieldOf is where the spec describes a kind of volume.
var fieldOf = map[string]string{names.DataVolume: "spec.storage", names.WALVolume: "spec.storage.wal"}

// PlanDisks settles the volumes for a spec that has just been taken: they stay, grow or are replaced.
// The error is the reason to refuse that spec.
func (s *State) PlanDisks(before *State, health *api.Health, storage Storage) error {
	if err := s.describeDisks(before, storage); err != nil {
		return err
	}
	if !before.HasSpec() {
		return s.adoptDisks(storage)
	}
	disks := &s.Ledger.Disks
	switch serving := storage.primaryClaim(health); {
	case serving != nil && s.suits(objects.EditionOf(serving), storage):
		// This is also how a revert ends a move: only the instances that have moved go back.
		disks.Edition = objects.EditionOf(serving)
	case s.replaces(before):
		if err := s.checkMove(before, health, storage); err != nil {
			return err
		}
		disks.Edition = max(disks.Edition, storage.lastEdition()) + 1
	}
	if first := storage.claim(names.Claim(s.ID.Pod(0))); *s.Spec.Instances == 1 && *before.Spec.Instances != 1 && first != nil && !s.isCurrent(first) {
		return errors.New("spec.instances: cannot be 1 until the move to new volumes has ended")
	}
	for _, claim := range s.Undersized(storage) {
		volume, _, _ := s.ID.ParseClaim(claim.Name)
		size := disks.Volumes[volume].Size
		if size.Cmp(before.Ledger.Disks.Volumes[volume].Size) > 0 && size.Cmp(*claim.Status.Capacity.Storage()) > 0 && !storage.Grows(claim) {
			return fmt.Errorf("%s.size: StorageClass %s does not let volumes grow; name another class too, to move to larger ones", fieldOf[volume], classOf(claim))
		}
	}
	return nil
}

// describeDisks chooses a class only where the spec's words for it have changed, and gives up a size that the
// volumes have grown to only when the spec's is lowered.
func (s *State) describeDisks(before *State, storage Storage) error {
	wanted, old := s.Spec.Storage.Volumes(), before.Spec.Storage.Volumes()
	disks := map[string]objects.Disk{}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		want := wanted[name]
		disk, had := before.Ledger.Disks.Volumes[name]
		var err error
		switch {
		case name == names.WALVolume && want.SameClass(wanted[names.DataVolume]):
			disk.Class = disks[names.DataVolume].Class
		case !had || !want.SameClass(old[name]):
			if disk.Class, err = objects.ChooseClass(want, storage.Classes); err != nil {
				return fmt.Errorf("%s.class: %w", fieldOf[name], err)
			}
		}
		if want.Size.Cmp(disk.Size) > 0 || want.Size.Cmp(old[name].Size) < 0 {
			disk.Size = want.Size
		}
		if want.MaxSize != nil && !storage.expands(disk.Class) {
			return fmt.Errorf("%s.maxSize: StorageClass %s does not let volumes grow", fieldOf[name], disk.Class.Name)
		}
		disks[name] = disk
	}
	s.Ledger.Disks.Volumes = disks
	return nil
}

// adoptDisks takes the edition from whatever an earlier life has left, so that losing the ledger moves nothing.
func (s *State) adoptDisks(storage Storage) error {
	s.Ledger.Disks.Edition = max(storage.lastEdition(), 1)
	found := map[string]bool{}
	for i, template := range storage.Templates {
		s.Ledger.Disks.Edition, found[template.Name] = objects.EditionOf(&storage.Templates[i]), true
	}
	for _, claim := range storage.Claims {
		volume, _, _ := s.ID.ParseClaim(claim.Name)
		found[volume] = true
	}
	for _, retained := range storage.Volumes {
		volume, _, _ := s.ID.ParseClaim(retained.Annotations[names.AnnotationClaim])
		found[volume] = found[volume] || s.mayRebind(retained)
	}
	switch wanted := s.Spec.Storage.WAL != nil; {
	case found[names.WALVolume] && !wanted:
		return errors.New("spec.storage.wal: is required, because the cluster's data has its log on volumes of its own")
	case found[names.DataVolume] && !found[names.WALVolume] && wanted:
		return errors.New("spec.storage.wal: the cluster's data has no such volumes; add them once it runs again")
	}
	return nil
}

// replaces says whether the volumes that were wanted before cannot become those that are wanted now.
func (s *State) replaces(before *State) bool {
	for name, disk := range s.Ledger.Disks.Volumes {
		if was, had := before.Ledger.Disks.Volumes[name]; !had || was.Class.Name != disk.Class.Name || disk.Size.Cmp(was.Size) < 0 {
			return true
		}
	}
	return false
}

// suits says whether the claims of an edition are what is wanted, or can grow to be.
func (s *State) suits(edition int, storage Storage) bool {
	found := map[string]bool{}
	for _, claim := range storage.Claims {
		if objects.EditionOf(claim) != edition {
			continue
		}
		volume, _, _ := s.ID.ParseClaim(claim.Name)
		if disk := s.Ledger.Disks.Volumes[volume]; classOf(claim) != disk.Class.Name || requested(claim).Cmp(disk.Size) > 0 {
			return false
		}
		found[volume] = true
	}
	return len(found) == len(s.Ledger.Disks.Volumes)
}

func (s *State) checkMove(before *State, health *api.Health, storage Storage) error {
	const move = "spec.storage: this moves the cluster to new volumes"
	if s.unborn(storage) {
		return nil
	}
	if min(*before.Spec.Instances, *s.Spec.Instances) < 2 {
		return errors.New(move + ", one instance at a time while another serves; raise instances first, to 2 or more")
	}
	var measured map[string]api.Volume
	if health != nil {
		measured = instanceOf(health, health.Primary).Volumes
	}
	if len(measured) == 0 {
		return errors.New(move + ", and how much the volumes hold is not known while no primary is heard")
	}
	for _, name := range slices.Sorted(maps.Keys(measured)) {
		size, used := s.Ledger.Disks.Volumes[name].Size, measured[name].Size/100*int64(measured[name].Used)
		if size.Value() < measured[name].Size && used > size.Value()/100*api.NearlyFull {
			return fmt.Errorf("%s: the data would not fit: the primary's volume holds up to %s, which is more than %d%% of %s",
				fieldOf[name], roundUp(used, 1<<20), api.NearlyFull, &size)
		}
	}
	return nil
}

// unborn says that no volume was ever written to.
func (s *State) unborn(storage Storage) bool {
	return s.Birth.Allowed && len(storage.Volumes) == 0 && !slices.ContainsFunc(storage.Claims, isBound)
}

// Stillborn are the claims that an earlier spec made and that never got a volume. They would hold up the birth for ever.
func (s *State) Stillborn(storage Storage) []*corev1.PersistentVolumeClaim {
	if !s.unborn(storage) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(storage.Claims), s.isCurrent)
}

func (s *State) isCurrent(claim *corev1.PersistentVolumeClaim) bool {
	return objects.EditionOf(claim) == s.Ledger.Disks.Edition
}

// Undersized are the claims that ask for too little, but for those that are about to be replaced.
func (s *State) Undersized(storage Storage) []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(slices.Clone(storage.Claims), func(claim *corev1.PersistentVolumeClaim) bool {
		volume, _, _ := s.ID.ParseClaim(claim.Name)
		return !s.isCurrent(claim) || requested(claim).Cmp(s.Ledger.Disks.Volumes[volume].Size) >= 0
	})
}

// GrowDisks raises the size of each kind of volume where one is nearly full and may grow, and where all have
// been grown by hand, so that a new instance has room for the data.
func (s *State) GrowDisks(health *api.Health, storage Storage) {
	disks, growth := maps.Clone(s.Ledger.Disks.Volumes), map[string]string{}
	maps.Copy(growth, s.Ledger.Growth)
	for name, want := range s.Spec.Storage.Volumes() {
		disk := disks[name]
		if !storage.expands(disk.Class) {
			continue
		}
		if least := s.leastClaim(name, storage); least.Cmp(disk.Size) > 0 {
			disk.Size = least
		}
		if health != nil && want.MaxSize != nil {
			for _, instance := range health.Instances {
				claim, measured := storage.claim(name+"-"+instance.Name), instance.Volumes[name]
				if size, due := nextSize(disk.Size, *want.MaxSize, measured); due && claim != nil && s.isCurrent(claim) {
					growth[name] = fmt.Sprintf("growing the %s volumes from %s to %s: %s is %d%% full", name, &disk.Size, &size, instance.Name, measured.Used)
					disk.Size = size
				}
			}
		}
		disks[name] = disk
	}
	s.Ledger.Disks.Volumes, s.Ledger.Growth = disks, growth
}

// leastClaim is the smallest request among the instances, or zero unless each has a claim of this edition.
func (s *State) leastClaim(volume string, storage Storage) (least resource.Quantity) {
	for ordinal := range int(*s.Spec.Instances) {
		claim := storage.claim(volume + "-" + s.ID.Pod(ordinal))
		if claim == nil || !s.isCurrent(claim) {
			return resource.Quantity{}
		}
		if ordinal == 0 || requested(claim).Cmp(least) < 0 {
			least = *requested(claim)
		}
	}
	return least
}

// nextSize is half as much again as was measured. It rests on the measure alone, so a step that has been asked
// for is not taken twice while the disks catch up. Small steps are left out, since clouds ration resizes.
func nextSize(size, limit resource.Quantity, measured api.Volume) (resource.Quantity, bool) {
	next := *roundUp(measured.Size+measured.Size/2, growthUnit)
	worthwhile := next.Value() > size.Value()+size.Value()/10
	if next.Cmp(limit) >= 0 {
		next, worthwhile = limit, limit.Cmp(size) > 0
	}
	return next, worthwhile && measured.Used > api.NearlyFull
}

func roundUp(bytes, unit int64) *resource.Quantity {
	return resource.NewQuantity((bytes+unit-1)/unit*unit, resource.BinarySI)
}

func (st Storage) lastEdition() (last int) {
	note := func(object metav1.Object) { last = max(last, objects.EditionOf(object)) }
	for _, claim := range st.Claims {
		note(claim)
	}
	for _, volume := range st.Volumes {
		note(volume)
	}
	return last
}
