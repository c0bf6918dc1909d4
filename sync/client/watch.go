package client

import (
	"context"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/checkout"
)

// State is how far something has come that was asked for in Git.
type State string

// The states, from best to worst.
const (
	Live      State = "live"
	Overtaken State = "overtaken" // a later commit has replaced it, and that one is live
	Pending   State = "pending"
	Failed    State = "failed" // refused, or tried without success
)

func (s State) rank() int { return slices.Index([]State{Live, Overtaken, Pending, Failed}, s) }

// Verdict is the State of one thing.
type Verdict struct {
	// Cluster is zero for a fault of the whole repository.
	Cluster names.Cluster `json:"cluster,omitzero"`
	State   State         `json:"state"`
	Detail  string        `json:"detail"`
}

// Outcome is how a wait ended. Its State is the worst of its Verdicts, and Pending only if time ran out.
type Outcome struct {
	State    State     `json:"state"`
	Verdicts []Verdict `json:"verdicts"`
}

func outcomeOf(verdicts []Verdict) Outcome {
	o := Outcome{State: Live, Verdicts: append([]Verdict{}, verdicts...)}
	for _, v := range verdicts {
		if v.State.rank() > o.State.rank() {
			o.State = v.State
		}
	}
	return o
}

// Watch says how to poll the status branch.
type Watch struct {
	// Timeout is zero for none.
	Interval, Timeout time.Duration
	// Progress hears what is still awaited, each time that changes, and Trouble each poll that fails.
	Progress func([]Verdict)
	Trouble  func(error)
}

// rest waits for the next poll, and says whether there is to be one.
func (w Watch) rest(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(w.Interval):
		return true
	}
}

// went says whether a poll succeeded. One that fails ends nothing: Git hosts have bad minutes.
func (w Watch) went(ctx context.Context, err error) bool {
	if err != nil && ctx.Err() == nil {
		w.Trouble(err)
	}
	return err == nil
}

// await polls until nothing is pending, something has failed, or time is up. The first look must succeed, so that
// a wrong address or password is not waited out.
func (f *Fleet) await(parent context.Context, w Watch, judge func(context.Context, answer) ([]Verdict, error)) (Outcome, error) {
	ctx := parent
	if w.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(parent, w.Timeout)
		defer cancel()
	}
	var a answer
	look := func(ctx context.Context) (_ Outcome, err error) {
		if a, err = f.ask(ctx, a, checkout.TipOnly); err != nil {
			return Outcome{}, err
		}
		verdicts, err := judge(ctx, a)
		return outcomeOf(verdicts), err
	}
	outcome, err := look(ctx)
	if err != nil && ctx.Err() != nil && parent.Err() == nil {
		return outcomeOf([]Verdict{{State: Pending, Detail: "Git has not answered"}}), nil
	} else if err != nil {
		return Outcome{}, err
	}
	var told []Verdict
	for outcome.State == Pending {
		pending := slices.DeleteFunc(slices.Clone(outcome.Verdicts), func(v Verdict) bool { return v.State != Pending })
		if !slices.Equal(pending, told) {
			told = pending
			w.Progress(pending)
		}
		if !w.rest(ctx) {
			break
		}
		if next, err := look(ctx); w.went(ctx, err) {
			outcome = next
		}
	}
	return outcome, parent.Err()
}
