package accept

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Annotate is a change that the pause annotation needs.
type Annotate struct {
	// Reason is its new value, or nil to remove it.
	Reason *string
}

// Recall takes over the pauses and results that the status branch knows of, when Kubernetes has forgotten the
// cluster. A report made before a spec is accepted would otherwise erase them.
func (s *State) Recall(git Git) {
	report := git.Status.Reports[s.ID]
	s.Ledger.Flags, s.Ledger.Results = report.Flags, report.Operations
	if last := report.Verification; last != nil {
		s.Ledger.Verifier = Verifier{After: last.Time, Last: last}
	}
}

// Annotated returns the pause that the annotation is known to ask for.
func (s *State) Annotated() (status.Flag, bool) { return s.flag(status.Annotation, false) }

func (s *State) flag(place status.Place, fleet bool) (status.Flag, bool) {
	for _, flag := range s.Ledger.Flags {
		if flag.Place == place && flag.Fleet == fleet {
			return flag, true
		}
	}
	return status.Flag{Place: place, Fleet: fleet}, false
}

// UpdatePauses works out the pause in force. Whatever cannot be read right now stays as it was.
// If it returns a change to the annotation, the new state holds only once that is made.
func (s *State) UpdatePauses(git Git, object *unstructured.Unstructured, now time.Time) *Annotate {
	var flags []status.Flag
	for _, place := range []status.Place{status.SourceBranch, status.StatusBranch} {
		for _, fleet := range []bool{false, true} {
			if flag, set := s.fileFlag(git, place, fleet, now); set {
				flags = append(flags, flag)
			}
		}
	}
	_, wasSet := s.Annotated()
	flag, set, annotate := s.annotationFlag(git, object)
	if set {
		flags = append(flags, flag)
	}
	// The hold shares its file with the annotation, so resuming either ends it.
	if hold, held := s.flag(status.Rollout, false); held && (set || !wasSet) && (git.Status == nil || !git.Status.Resumed(s.ID, hold)) {
		flags = append(flags, hold)
	}
	s.setFlags(flags, now)
	return annotate
}

// HoldRollout pauses changes once heal says that the spec in force broke an instance. It does so once for each
// spec, so that a resume lasts.
func (s *State) HoldRollout(health *api.Health, now time.Time) {
	if health == nil || health.Halted == "" || health.Observed.Before(s.Changed) || s.Ledger.Halted || !s.HasSpec() {
		return
	}
	s.Ledger.Halted = true
	hold := api.Pause{Scope: api.ScopeChanges, Reason: pause.Reason("the rollout stopped: " + health.Halted)}
	s.setFlags(append(s.peoplesFlags(), status.Flag{Place: status.Rollout, Pause: hold}), now)
}

// EndHold lets the next rollout go ahead.
func (s *State) EndHold(now time.Time) {
	s.Ledger.Halted = false
	s.setFlags(s.peoplesFlags(), now)
}

// Frozen says whether a pause keeps new specs out. pgkeel's own does not: a new spec is what it waits for.
func (s *State) Frozen(now time.Time) bool {
	return slices.ContainsFunc(s.peoplesFlags(), func(flag status.Flag) bool { return flag.ScopeAt(now) != "" })
}

func (s *State) peoplesFlags() []status.Flag {
	return slices.DeleteFunc(slices.Clone(s.Ledger.Flags), func(flag status.Flag) bool { return flag.Place == status.Rollout })
}

// longAfter is when a pause may have been forgotten. That is sooner where nothing heals under it.
func longAfter(flag status.Flag) time.Time {
	if flag.Scope == api.ScopeAll {
		return flag.Since.Add(time.Hour)
	}
	return flag.Since.Add(24 * time.Hour)
}

// longPaused is since when a pause of the scope in force has lasted, if that is long.
func (s *State) longPaused(now time.Time) time.Time {
	for _, flag := range s.Ledger.Flags {
		if s.Pause != nil && flag.ScopeAt(now) == s.Pause.Scope && !now.Before(longAfter(flag)) {
			return flag.Since.Truncate(time.Second)
		}
	}
	return time.Time{}
}

func (s *State) setFlags(flags []status.Flag, now time.Time) {
	pauses := make([]api.Pause, len(flags))
	for i := range flags {
		if flags[i].Since.IsZero() {
			flags[i].Since = now.UTC()
		}
		pauses[i] = flags[i].Pause
	}
	s.Ledger.Flags, s.Pause = slices.Clip(flags), pause.Strictest(pauses, now)
}

func (s *State) fileFlag(git Git, place status.Place, fleet bool, now time.Time) (status.Flag, bool) {
	flag, set := s.flag(place, fleet)
	var files map[names.Cluster]pause.Flag
	if place == status.SourceBranch && git.Source != nil {
		files = git.Source.Flags
	} else if place == status.StatusBranch && git.Status != nil {
		files = git.Status.Flags
	}
	switch file, present := files[flag.Target(s.ID)]; {
	case present:
		flag.Pause = file.After(flag.Pause, now)
		return flag, true
	case files == nil:
		return flag, set
	}
	return flag, set && place == status.StatusBranch && !git.Status.Resumed(s.ID, flag)
}

func (s *State) annotationFlag(git Git, object *unstructured.Unstructured) (status.Flag, bool, *Annotate) {
	flag, set := s.Annotated()
	if set && git.Status != nil && git.Status.Resumed(s.ID, flag) {
		return flag, false, &Annotate{}
	}
	if object == nil {
		return flag, set, nil
	}
	reason, annotated := object.GetAnnotations()[names.AnnotationPaused]
	sameObject := s.Ledger.Annotated == object.GetUID()
	switch {
	case annotated:
		s.Ledger.Annotated = object.GetUID()
		flag.Pause = api.Pause{Scope: api.ScopeAll, Reason: pause.Reason(reason)}
		return flag, true, nil
	case set && !sameObject:
		// Deleting the object is no resume.
		s.Ledger.Annotated = object.GetUID()
		return flag, true, &Annotate{Reason: &flag.Reason}
	}
	return flag, false, nil
}
