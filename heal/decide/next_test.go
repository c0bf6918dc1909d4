// These tests cover what the simulation has no model of. Failover itself is tested there, in package sim.
package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// unborn is the view of three pods with empty volumes.
func unborn() decide.View {
	v := decide.View{
		Now:      time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		Accepted: api.Accepted{Spec: api.Spec{Instances: new(int32(3))}.WithDefaults(), Birth: api.Birth{Allowed: true}},
		Route:    &decide.Route{}, Replicas: new(3),
	}
	for _, name := range []string{"shop-0", "shop-1", "shop-2"} {
		report := &member.Report{Member: record.Member{ID: record.MemberID("in-" + name), Pod: name}, Data: member.Blank}
		v.Pods = append(v.Pods, decide.Pod{Name: name, Node: "node-of-" + name, Report: report})
	}
	return v
}

// ready is the view of a healthy cluster that shop-0 leads.
func ready() decide.View {
	v := unborn()
	v.Route = &decide.Route{Term: 1, Pod: "shop-0"}
	v.Record = record.Record{Version: record.Version{Term: 1, Serial: 9}, SystemID: "7", Born: true, Primary: v.Pods[0].Report.Member}
	v.Record.Quorum = record.Alone(v.Record.Primary).With(v.Pods[1].Report.Member).With(v.Pods[2].Report.Member)
	v.Record.Copies = 2
	for i := range v.Pods {
		pod := &v.Pods[i]
		pod.Ready, pod.Role = true, names.RoleStandby
		pod.Report.Record, pod.Report.Data, pod.Report.Running, pod.Report.Serving = v.Record, member.Whole, true, true
	}
	v.Pods[0].Role, v.Pods[0].Report.Gated = names.RolePrimary, true
	v.Pods[0].Report.Lead = &member.Lead{
		Enforced: v.Record.Version, Confirmed: v.Record.Version,
		Standbys: map[record.MemberID]member.Stream{"in-shop-1": member.Streaming, "in-shop-2": member.Streaming},
	}
	return v
}

func TestAHealthyClusterIsLeftAlone(t *testing.T) {
	if action, health := decide.Next(ready()), decide.Assess(ready()); action != nil || health.Phase != api.Ready {
		t.Fatalf("%+v, in phase %s: %s", action, health.Phase, health.Message)
	}
}

func TestNothingIsFoundedWithoutProofOfNoEarlierLife(t *testing.T) {
	if _, ok := decide.Next(unborn()).(decide.Swap); !ok {
		t.Fatal("a new cluster is not founded")
	}
	for message, change := range map[string]func(*decide.View){
		"Git cannot be read":  func(v *decide.View) { v.Accepted.Birth = api.Birth{Obstacle: "Git cannot be read"} },
		"had a database":      func(v *decide.View) { v.Accepted.Birth.SystemID = "7" },
		"shop-2: its volume":  func(v *decide.View) { v.Pods[2].Report.Data = member.Whole },
		"shop-1: ErrImage":    func(v *decide.View) { v.Pods[1].Report, v.Pods[1].Waiting = nil, "ErrImagePull" },
		"waiting for the pod": func(v *decide.View) { v.Pods = v.Pods[:2] },
	} {
		v := unborn()
		change(&v)
		if action, health := decide.Next(v), decide.Assess(v); action != nil || !strings.Contains(health.Message, message) {
			t.Errorf("want no action and %q, got %+v and %q", message, action, health.Message)
		}
	}
}

func TestAPendingRestartTakesTheStandbysFirst(t *testing.T) {
	v := ready()
	for _, pod := range v.Pods {
		pod.Report.PendingRestart = true
	}
	for _, i := range []int{2, 1} {
		if restart, _ := decide.Next(v).(decide.Restart); restart.Pod != v.Pods[i].Name {
			t.Fatalf("want a restart of %s, got %+v", v.Pods[i].Name, decide.Next(v))
		}
		v.Pods[i].Report.PendingRestart = false
	}
	if swap, _ := decide.Next(v).(decide.Swap); !swap.Record.Changing(record.Handover) {
		t.Fatalf("want a handover, got %+v", decide.Next(v))
	}
}

func TestALaggingStandbyTakesNoReads(t *testing.T) {
	v := ready()
	v.Pods[0].Report.Lead.Standbys["in-shop-2"] = member.Lagging
	if action := decide.Next(v); action != (decide.Label{Pod: "shop-2"}) {
		t.Errorf("want its label removed, got %+v", action)
	}
	if health := decide.Assess(v); health.Phase != api.Degraded || !strings.Contains(health.Message, "shop-2: too far behind") {
		t.Errorf("it is %s: %s", health.Phase, health.Message)
	}
}
