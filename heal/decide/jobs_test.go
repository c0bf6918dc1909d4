package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// job is what an action does about jobs, in a few words.
func job(action decide.Action) string {
	switch swap, ok := action.(decide.Swap); {
	case !ok || swap.Result != nil:
		return brief(action)
	case swap.Record.Job != nil:
		return strings.TrimSpace(fmt.Sprint(swap.Record.Job.Kind, " on ", swap.Record.Job.Member.Pod, " ", swap.Record.Job.Request))
	default:
		return fmt.Sprintf("no job in term %d, lineage %q", swap.Record.Term, swap.Record.Lineage.ID)
	}
}

func withBackup(v decide.View) decide.View {
	v.Accepted.Spec.Backup = &api.Backup{}
	for _, pod := range v.Pods {
		pod.Report.Edition = member.Edition
	}
	return v
}

func asking(action api.Action, in time.Duration) change {
	return func(v *decide.View) {
		v.Accepted.Requests = append(v.Accepted.Requests, api.Request{ID: "op", Action: action, Expires: v.Now.Add(in)})
	}
}

func doing(kind record.JobKind, ordinal int, work member.Work) change {
	return func(v *decide.View) {
		report := v.Pods[ordinal].Report
		work.Job = "j"
		v.Record.Job, report.Work = &record.Job{ID: "j", Kind: kind, Member: report.Member}, work
	}
}

func expect(t *testing.T, view func() decide.View, want string, changes ...change) {
	t.Helper()
	v := view()
	for _, change := range changes {
		change(&v)
	}
	if got := job(decide.Next(v)); got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}

func TestWhenABackupBegins(t *testing.T) {
	view := func() decide.View {
		v := withBackup(ready())
		v.Pods[0].Report.Archive = member.Archive{Surveyed: true, LastBackup: v.Now.Add(-time.Hour)}
		return v
	}
	missed := func(v *decide.View) { v.Pods[0].Report.Archive.LastBackup = v.Now.Add(-100 * time.Hour) }
	paused := func(scope api.Scope) change {
		return func(v *decide.View) { v.Accepted.Pause = &api.Pause{Scope: scope} }
	}
	failed := func(ago time.Duration) change {
		return func(v *decide.View) {
			v.Record.Attempt = record.Attempt{Ended: v.Now.Add(-ago), Failures: 3}
			v.Pods[0].Report.Archive.AsOf = v.Record.Attempt.Ended
		}
	}
	expect(t, view, "nothing")
	expect(t, view, "backup on shop-2", missed)
	expect(t, view, "backup on shop-2", func(v *decide.View) { v.Pods[0].Report.Archive.Baseless = true })
	expect(t, view, "backup on shop-2 op", asking(api.TakeBackup, time.Hour))
	expect(t, view, "backup on shop-1", missed, func(v *decide.View) { v.Pods[2].Report.Edition = 0 })
	expect(t, view, "backup on shop-2", missed, paused(api.ScopeChanges))
	expect(t, view, "nothing", missed, paused(api.ScopeAll))
	expect(t, view, "nothing", missed, doing(record.Backup, 1, member.Work{}))
	expect(t, view, "nothing", missed, failed(10*time.Second))
	expect(t, view, "backup on shop-2", missed, failed(time.Minute))
	// One has just ended, and the primary has not looked at the bucket since.
	expect(t, view, "nothing", missed, func(v *decide.View) { v.Record.Attempt.Ended = v.Now })
	expect(t, view, `no job in term 1, lineage ""`, doing(record.Backup, 1, member.Work{Done: true}))
}

func TestAClusterWithBackupsNeverStartsEmptyUnasked(t *testing.T) {
	view := func() decide.View { return withBackup(unborn()) }
	reborn := func(v *decide.View) { v.Accepted.Birth = api.Birth{SystemID: "7", Bare: true} }
	founded := func(v *decide.View) {
		v.Record.Term, v.Record.Primary = 1, v.Pods[0].Report.Member
		v.Record.Quorum = record.Alone(v.Record.Primary)
	}
	expect(t, view, "found on shop-0")
	expect(t, view, "found on shop-0", reborn)
	expect(t, view, "nothing", func(v *decide.View) { v.Accepted.Birth = api.Birth{SystemID: "7"} })
	expect(t, view, "nothing", reborn, func(v *decide.View) { v.Accepted.Spec.Backup = nil })
	expect(t, view, "nothing", founded, doing(record.Found, 0, member.Work{Note: "the bucket is out of reach"}))
	expect(t, view, `no job in term 1, lineage ""`, founded, doing(record.Found, 0, member.Work{Done: true}))
	expect(t, view, "nothing", reborn, founded, doing(record.Found, 0, member.Work{Done: true}))
	seed := member.Work{Done: true, Seed: member.Seed{SystemID: "7", Timeline: 12}}
	expect(t, view, `no job in term 13, lineage "j"`, reborn, founded, doing(record.Found, 0, seed))

	importing := func(v *decide.View) { v.Accepted.Spec.Import = &origin.Import{Method: origin.Physical} }
	following := doing(record.Found, 0, member.Work{Note: "the source still runs"})
	expect(t, view, "found on shop-0 op", importing, founded, following, asking(api.Cutover, time.Hour))
	expect(t, view, "answer false: it expired: the source still runs", importing, founded, following, asking(api.Cutover, 0))
	expect(t, view, "answer false: no physical import is under way", founded, following, asking(api.Cutover, time.Hour))
}

func TestAVolumeOfAnotherFoundingDoesNotBringItsRecordBack(t *testing.T) {
	v := ready()
	v.Record.Lineage.Root = "reborn"
	v.Pods[2].Report.Record.Term = 50
	if swap, ok := decide.Next(v).(decide.Swap); ok && swap.Record.Term == 50 {
		t.Errorf("it is stored: %s", swap.Why)
	}
}

func TestAClusterThatLostEveryVolumeReturnsOnProofOfThat(t *testing.T) {
	view := func() decide.View {
		v := withBackup(unborn())
		v.Record, v.Accepted.Changed = ready().Record, v.Now
		v.Accepted.Birth = api.Birth{SystemID: v.Record.SystemID, Bare: true}
		for _, pod := range v.Pods {
			pod.Report.ID += "-anew"
		}
		return v
	}
	expect(t, view, "restore on shop-2")
	expect(t, view, "nothing", func(v *decide.View) { v.Accepted.Birth.Bare = false })
	expect(t, view, "nothing", func(v *decide.View) { v.Pods[1].Report = nil })
	expect(t, view, "nothing", func(v *decide.View) { v.Record.Lineage.Began = v.Now.Add(time.Second) })
	expect(t, view, "nothing", func(v *decide.View) { v.Record.Attempt.Ended = v.Now })
}
