package accept

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/window"
)

const (
	// startPatience is how long a scratch pod may wait for its node, its volume and its images.
	startPatience = 30 * time.Minute
	// runPatience is how long it may run, so that one which hangs does not end all verifying.
	runPatience = 24 * time.Hour
)

// Stage is how far a verification has come.
type Stage string

// The stages of a verification. Each is stored before the pod is touched, so that any leader can go on.
const (
	Idle     Stage = ""
	Running  Stage = "running"  // the scratch pod is wanted
	Clearing Stage = "clearing" // it is to go, with its volume
)

// Verifier is what sync remembers of backup.verify.
type Verifier struct {
	Stage Stage `json:"stage,omitempty"`
	// Life is the one whose backup is checked.
	Life string `json:"life,omitempty"`
	// Began is when the run under way did. The next is the first that the schedule has After that time.
	Began time.Time         `json:"began,omitzero"`
	After time.Time         `json:"after,omitzero"`
	Last  *api.Verification `json:"last,omitempty"`
}

// UpdateVerifier begins a verification that is due, and ends one that is over. Pod is the scratch pod, or nil.
func (s *State) UpdateVerifier(pod *corev1.Pod, health *api.Health, now time.Time) {
	v, held := &s.Ledger.Verifier, s.Pause.ScopeAt(now) == api.ScopeAll
	switch {
	case v.Stage == Clearing && pod == nil:
		v.Stage = Idle
	case v.Stage == Clearing:
	case s.Spec.Backup == nil || s.Spec.Backup.Verify == "":
		if *v = (Verifier{}); pod != nil {
			v.Stage = Clearing
		}
	case v.Stage == Running && pod == nil && held:
		v.Stage = Idle // it stays due
	case v.Stage == Running:
		if message, succeeded := verdict(pod, now.Sub(v.Began)); message != "" {
			s.EndVerification(succeeded, message, now)
		}
	case v.After.IsZero():
		v.After = now.UTC()
	case !held && hasBackup(health) && window.Verifications(s.Spec.Backup).Due(v.After, now):
		v.Stage, v.Began, v.Life = Running, now.UTC(), health.Archive.Life
	}
}

// EndVerification notes the result of the run under way.
func (s *State) EndVerification(succeeded bool, message string, now time.Time) {
	last := &api.Verification{Time: now.UTC().Truncate(time.Second), Succeeded: succeeded, Message: message}
	s.Ledger.Verifier = Verifier{Stage: Clearing, After: s.Ledger.Verifier.Began, Last: last}
}

func hasBackup(health *api.Health) bool {
	return health != nil && health.Archive != nil && !health.Archive.LastBackup.IsZero()
}

// verdict is empty while there is none. It goes by the first container, since an injected sidecar may never end.
// A pod that has gone, as in a drain, is made again.
func verdict(pod *corev1.Pod, age time.Duration) (message string, succeeded bool) {
	if pod != nil && pod.DeletionTimestamp == nil {
		for _, container := range pod.Status.ContainerStatuses {
			if end := container.State.Terminated; end != nil && container.Name == pod.Spec.Containers[0].Name {
				return cmp.Or(strings.TrimSpace(end.Message), fmt.Sprintf("the check exited with %d (%s)", end.ExitCode, end.Reason)), end.ExitCode == 0
			}
		}
		switch status := pod.Status; {
		case status.Phase == corev1.PodFailed:
			return "its pod failed: " + cmp.Or(status.Message, status.Reason, "the init container did not finish"), false
		case status.Phase == corev1.PodPending && age >= startPatience:
			return "its pod did not start within half an hour: " + pendingCause(status), false
		}
	}
	if age >= runPatience {
		return "it did not end within a day", false
	}
	return "", false
}

func pendingCause(status corev1.PodStatus) string {
	for _, condition := range status.Conditions {
		if condition.Status == corev1.ConditionFalse && condition.Message != "" {
			return condition.Message
		}
	}
	return "it is still pending"
}
