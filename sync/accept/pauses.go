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

// Recall takes over the pauses that the status branch knows of, when Kubernetes has forgotten the cluster.
func (s *State) Recall(git Git) { s.Ledger.Flags = git.Status.Reports[s.ID].Flags }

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
	flag, set, annotate := s.annotationFlag(git, object)
	if set {
		flags = append(flags, flag)
	}
	pauses := make([]api.Pause, len(flags))
	for i := range flags {
		if flags[i].Since.IsZero() {
			flags[i].Since = now.UTC()
		}
		pauses[i] = flags[i].Pause
	}
	s.Ledger.Flags, s.Pause = slices.Clip(flags), pause.Strictest(pauses, now)
	return annotate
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
