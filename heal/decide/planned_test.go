package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// brief is an action in a few words.
func brief(action decide.Action) string {
	switch a := action.(type) {
	case nil:
		return "nothing"
	case decide.Restart:
		return "restart " + a.Pod
	case decide.Discard:
		return "discard " + a.Pod
	case decide.Swap:
		if a.Result != nil && !a.Record.Open {
			return fmt.Sprintf("answer %t: %s", a.Result.Succeeded, a.Result.Message)
		} else if change := a.Record.Change; change != nil {
			return fmt.Sprint(change.Kind, " ", change.Member.Pod)
		}
		return fmt.Sprintf("term %d with %d voters", a.Record.Term, len(a.Record.Voters))
	}
	return fmt.Sprintf("%+v", action)
}

type change func(*decide.View)

func each(set func(*decide.Pod), ordinals ...int) change {
	return func(v *decide.View) {
		for _, i := range ordinals {
			set(&v.Pods[i])
		}
	}
}

func outdated(p *decide.Pod)  { p.Outdated = true }
func misplaced(p *decide.Pod) { p.Misplaced = true }
func lowers(p *decide.Pod)    { p.Report.Lowers = true }

// down takes instances away, as Kubernetes and the primary see it after that long.
func down(since time.Duration, how func(*decide.Pod), ordinals ...int) change {
	return func(v *decide.View) {
		for _, i := range ordinals {
			pod := &v.Pods[i]
			if primary := v.Pods[0].Report; primary != nil {
				primary.Lead.Standbys[pod.Report.ID] = member.Lost
			}
			pod.Report, pod.Ready, pod.Role, pod.Unready = nil, false, "", v.Now.Add(-since)
			how(pod)
		}
	}
}

func nodeLost(p *decide.Pod) { p.NodeLost = true }
func noImage(p *decide.Pod)  { p.Waiting, p.Stuck = "cannot pull the image", true }

func asked(action api.Action, instance string, poweredOff ...string) change {
	return func(v *decide.View) {
		for i := range v.Pods {
			v.Pods[i].Created, v.Pods[i].Claimed = v.Now.Add(-time.Hour), v.Now.Add(-time.Hour)
			if report := v.Pods[i].Report; report != nil {
				report.SystemID = v.Record.SystemID
			}
		}
		v.Accepted.Requests = []api.Request{{
			ID: "1", Action: action, Instance: instance, PoweredOff: poweredOff, Since: v.Now.Add(-time.Minute), Expires: v.Now.Add(time.Hour),
		}}
	}
}

func window(schedule string) change {
	return func(v *decide.View) {
		v.Accepted.Spec.Maintenance = map[string]api.Window{"w": {Schedule: schedule, Length: metav1.Duration{Duration: time.Hour}}}
	}
}

func paused(v *decide.View)     { v.Accepted.Pause = &api.Pause{Scope: api.ScopeChanges} }
func expired(v *decide.View)    { v.Accepted.Requests[0].Expires = v.Now }
func recordLost(v *decide.View) { v.Record = record.Record{} }
func renewed(v *decide.View)    { v.Pods[2].Created = v.Now }

func TestPlannedWork(t *testing.T) {
	for name, c := range map[string]struct {
		changes []change
		want    string
	}{
		"a rollout begins with the last standby":  {[]change{each(outdated, 0, 1, 2)}, "restart shop-2"},
		"and waits for a window":                  {[]change{each(outdated, 0, 1, 2), window("0 2 * * *")}, "nothing"},
		"which may have opened the day before":    {[]change{each(outdated, 0, 1, 2), window("30 23 * * *")}, "restart shop-2"},
		"and for a pause to end":                  {[]change{each(outdated, 0, 1, 2), paused}, "nothing"},
		"and for every other instance":            {[]change{each(outdated, 0, 2), down(time.Second, nodeLost, 1)}, "nothing"},
		"a broken pod may always go":              {[]change{each(outdated, 2), down(time.Minute, noImage, 2), paused}, "restart shop-2"},
		"a limit is lowered on the primary first": {[]change{each(lowers, 0)}, "bounce shop-0"},

		"a move leaves the voters first":            {[]change{each(misplaced, 0, 1, 2)}, "removeVoter shop-1"},
		"the primary moves last":                    {[]change{each(misplaced, 0)}, "handover shop-1"},
		"or in its turn if its pod lacks a volume":  {[]change{each(misplaced, 0, 1, 2), each(outdated, 0, 1, 2)}, "handover shop-1"},
		"a node gets its time to return":            {[]change{down(time.Minute, nodeLost, 2)}, "nothing"},
		"then its member leaves the voters":         {[]change{down(time.Hour, nodeLost, 2)}, "removeVoter shop-2"},
		"or is replaced at once, if commits wait":   {[]change{down(time.Hour, nodeLost, 1, 2)}, "discard shop-1"},
		"but no volume goes while there is no lead": {[]change{down(time.Hour, nodeLost, 1, 0)}, "nothing"},

		"a restart ignores the window":      {[]change{asked(api.Restart, "shop-1"), window("0 2 * * *")}, "restart shop-1"},
		"and moves the primary first":       {[]change{asked(api.Restart, "shop-0")}, "handover shop-1"},
		"and is done once":                  {[]change{asked(api.Restart, "shop-2"), renewed}, "answer true"},
		"and does not begin late":           {[]change{asked(api.Restart, ""), expired}, "answer false: it expired"},
		"but is finished once it has begun": {[]change{asked(api.Restart, ""), renewed, expired}, "restart shop-1"},
		"a rebuild needs an instance":       {[]change{asked(api.Rebuild, "shop-7")}, "answer false: there is no instance"},

		"promote is no shortcut":          {[]change{asked(api.Promote, "")}, "answer false: the cluster can recover"},
		"it needs every absent voter off": {[]change{down(0, nodeLost, 1, 0), asked(api.Promote, "", "shop-0")}, "answer false: shop-1 may still run"},
		"and none that answers":           {[]change{down(0, nodeLost, 1, 0), asked(api.Promote, "", "shop-2")}, "answer false: shop-2 is not powered off"},
		"and then goes on without them":   {[]change{down(0, nodeLost, 1, 0), asked(api.Promote, "", "shop-0", "shop-1")}, "term 2 with 1 voters"},

		"a lost record is restored by most voters": {[]change{down(0, nodeLost, 2), recordLost}, "term 1 with 3 voters"},
		"but not by one": {[]change{down(0, nodeLost, 1, 2), recordLost}, "nothing"},
	} {
		v := ready()
		for _, change := range c.changes {
			change(&v)
		}
		if have := brief(decide.Next(v)); !strings.HasPrefix(have, c.want) {
			t.Errorf("%s: %q, want %q", name, have, c.want)
		}
	}
}

func TestHealthSaysWhyARolloutStands(t *testing.T) {
	v := ready()
	each(outdated, 0, 1)(&v)
	window("0 2 * * *")(&v)
	if health := decide.Assess(v); health.Waiting != "rolling update until 2026-01-01 02:00 UTC" || health.Halted != "" {
		t.Errorf("waiting %q, halted %q", health.Waiting, health.Halted)
	}
	down(time.Minute, noImage, 2)(&v)
	if halted := decide.Assess(v).Halted; halted != "shop-2: cannot pull the image" {
		t.Errorf("halted %q", halted)
	}
}

func TestARepairIsToldOnce(t *testing.T) {
	v := ready()
	v.Health = decide.Assess(v)
	v.Pods[1].Report.Repair, v.Pods[1].Report.Repaired = member.ByRewind, v.Now
	for _, serving := range []bool{false, true, false, true} {
		v.Pods[1].Report.Serving = serving
		v.Health = decide.Assess(v)
	}
	if !slices.EqualFunc(v.Health.Journal, []string{"shop-1 rejoined by pg_rewind"}, func(e api.Event, text string) bool { return e.Text == text }) {
		t.Errorf("the journal is %+v", v.Health.Journal)
	}
}

func TestForeignDataIsRememberedAfterItsPodHasGone(t *testing.T) {
	v := ready()
	found := v.Now
	v.Pods[2].Report.Data = member.Foreign
	for range 2 {
		v.Health, v.Now = decide.Assess(v), v.Now.Add(time.Minute)
	}
	v.Pods = v.Pods[:2]
	if foreign := decide.Assess(v).Foreign; len(foreign) != 1 || !foreign["shop-2"].Equal(found) {
		t.Errorf("it remembers %v", foreign)
	}
}
