package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// journalLength bounds the events that wait for sync to commit them.
const journalLength = 100

// Assess is the health that follows the stored one.
func Assess(v View) api.Health {
	health := v.headline()
	// A failover is likely to be over before anyone reads of it, and then tells its own story.
	if f := v.Record.Failover; v.outOfEarshot() || f != nil && v.Now.Sub(f.Opened) < labelPatience {
		return health
	}
	health.Observed, health.Instances = v.Accepted.Changed, nil
	for _, pod := range v.Pods {
		instance := v.instance(pod)
		if report := pod.Report; instance.Role != "" && report.Repaired.After(instance.Repaired) {
			instance.Repaired = report.Repaired.UTC()
			if report.Repair != "" && v.Health.Phase != api.Creating {
				health = Note(health, api.Event{Reason: "Rejoined", Text: fmt.Sprintf("%s rejoined by %s", pod.Name, report.Repair)}, v.Now)
			}
		}
		if instance.Foreign && !v.before(pod.Name).Foreign {
			foreign := map[string]time.Time{}
			maps.Copy(foreign, health.Foreign)
			foreign[pod.Name], health.Foreign = v.Now.UTC(), foreign
		}
		health.Instances = append(health.Instances, instance)
	}
	health.Phase, health.Message = v.phase(health.Instances)
	health.Warnings, health.Waiting, health.Halted = v.warnings(), v.waiting(), v.halted()
	health.Archive = v.archiveHealth()
	return health
}

// headline is the stored health with what the record itself says.
func (v View) headline() api.Health {
	r, health := v.Record, v.Health
	health.Format, health.Phase = api.HealthFormat, cmp.Or(health.Phase, api.Creating)
	health.SystemID, health.Term, health.Copies, health.Primary = r.SystemID, uint32(r.Term), r.Copies, r.Primary.Pod
	if r.Open {
		health.Primary = ""
	}
	health.Results = slices.DeleteFunc(slices.Clone(health.Results), func(result api.Result) bool {
		return v.Now.After(result.Expires) && v.result(result.ID, false, "") == nil
	})
	return health
}

// before is the instance as the stored health has it.
func (v View) before(pod string) api.Instance {
	if i := slices.IndexFunc(v.Health.Instances, func(i api.Instance) bool { return i.Name == pod }); i >= 0 {
		return v.Health.Instances[i]
	}
	return api.Instance{}
}

func (v View) instance(pod Pod) api.Instance {
	instance := api.Instance{Name: pod.Name, Node: pod.Node, Role: v.role(pod), Voter: v.voterIn(pod.Name) != ""}
	instance.Repaired = v.before(pod.Name).Repaired
	if instance.Role == "" {
		instance.Problem = v.problem(pod)
	}
	if report := pod.Report; report != nil {
		instance.Progress, instance.Foreign, instance.Volumes = report.Progress, report.Data == member.Foreign, volumes(report)
		instance.Blank = report.Data == member.Blank
	}
	return instance
}

// Health is what is stored together with the swap's record. Only a swap with an event takes a new look at the rest.
func (s Swap) Health(v View) api.Health {
	v.Record = s.Record
	health := v.headline()
	if s.Event != nil {
		health = Note(Assess(v), *s.Event, v.Now)
	}
	if s.Result != nil {
		health.Results = append(health.Results, *s.Result)
	}
	return health
}

// Note adds an event to the journal.
func Note(health api.Health, event api.Event, now time.Time) api.Health {
	event.Time = now.UTC()
	if n := len(health.Journal); n > 0 && !event.Time.After(health.Journal[n-1].Time) {
		event.Time = health.Journal[n-1].Time.Add(time.Millisecond)
	}
	kept := health.Journal[max(0, len(health.Journal)-journalLength+1):]
	health.Journal = append(slices.Clone(kept), event)
	return health
}

// outOfEarshot says that the standbys hear a primary which this controller does not. It then has no news.
func (v View) outOfEarshot() bool {
	r := v.Record
	vouched := r.Count(func(m record.Member) bool {
		report := v.current(m.ID)
		return report != nil && report.Record.Leads(r.Primary.ID) && !report.MissesPrimary
	})
	return v.Health.Phase != "" && r.Failover == nil && v.heard(r.Primary.ID) == nil && vouched > 0 && v.instances() > 0
}

func (v View) phase(instances []api.Instance) (api.Phase, string) {
	r := v.Record
	switch {
	case v.instances() == 0 && len(v.Pods) > 0:
		return api.Updating, "stopping the instances"
	case v.instances() == 0:
		return api.Hibernated, ""
	case v.stale():
		return api.Unavailable, cmp.Or(v.restoreObstacle(), "restoring the record")
	case !r.Exists() && v.Accepted.Birth.SystemID != "" && (!v.Accepted.Birth.Bare || v.Accepted.Spec.Backup == nil):
		return api.Unavailable, v.birthObstacle()
	case !r.Exists():
		return api.Creating, cmp.Or(v.birthObstacle(), "creating the database")
	case r.Doing(record.Found):
		return api.Creating, v.staging()
	case !r.Born && r.Lineage.Predecessor != "":
		return api.Unavailable, strings.TrimSuffix("restored, and clients wait until commits have their copies; "+v.problems(instances), "; ")
	case !r.Born, v.Health.Phase == api.Creating && v.Route != nil && v.Route.Term == 0:
		return api.Creating, cmp.Or(v.problems(instances), "waiting for the first commit")
	}
	if outage := v.outage(); outage != "" {
		return api.Unavailable, cmp.Or(v.staging(), outage)
	}
	problems, work := v.problems(instances), v.work()
	switch {
	case problems == "" && work == "":
		return api.Ready, ""
	case v.Health.Phase == api.Creating:
		return api.Creating, cmp.Or(problems, work)
	case problems != "" && v.planned():
		return api.Updating, problems
	case problems != "" && r.Copies == 1 && v.instances() > 1:
		return api.Degraded, "commits have a single copy; " + problems
	case problems != "":
		return api.Degraded, problems
	case v.Health.Phase == api.Degraded || v.Health.Phase == api.Unavailable:
		return api.Degraded, work
	}
	return api.Updating, work
}

// arrival is for how long a new pod that shows no fault is taken to be on its way.
const arrival = time.Minute

// arriving says that the pod is new or is being cloned, and that nothing is known to be wrong with it.
func (v View) arriving(pod Pod) bool {
	report := pod.Report
	sound := !pod.failing() && (report == nil || report.Trouble == "" && report.Disk == "" && report.Problem == "" && report.Data != member.Foreign)
	cloning := report != nil && report.Repair.Copies() && !report.Serving
	return sound && !pod.Ready && !pod.NodeLost && (cloning || v.Now.Sub(pod.Created) < arrival)
}

// planned says that a change is under way, and that it explains every instance which is out.
func (v View) planned() bool {
	changing := v.Health.Phase == api.Updating || !v.Health.Observed.Equal(v.Accepted.Changed) ||
		slices.ContainsFunc(v.Pods, func(p Pod) bool { return v.due(p).why != "" })
	return changing && v.halted() == "" && !slices.ContainsFunc(v.Pods, func(p Pod) bool {
		leaving := p.Terminating && !p.NodeLost
		handedOver := p.Report != nil && p.Report.Trouble == "" && v.Now.Sub(v.Record.Backoff.Ended) < arrival/10
		return v.role(p) == "" && !v.arriving(p) && !leaving && !handedOver || p.Report != nil && p.Report.Disk != ""
	})
}

// outage says what is missing for a commit to go through, if anything is.
func (v View) outage() string {
	r := v.Record
	primary := v.pod(r.Primary.Pod)
	switch {
	case v.lead() == nil && !slices.ContainsFunc(v.Pods, func(p Pod) bool { return !v.arriving(p) }):
		return "the instances are starting"
	case r.Open && len(v.candidates()) > 0, r.Open && r.Count(v.canVote) >= r.FenceSize():
		return "choosing a new primary"
	case (v.heard(r.Primary.ID) == nil || r.Failover != nil && v.lead() == nil) && r.Count(v.canVote) < r.FenceSize(), r.Open:
		return fmt.Sprintf("no primary, and none is promoted while the last commits may be out of reach: %d of %d voters must answer; %s",
			r.FenceSize(), len(r.Voters), v.absentees(r.Quorum))
	case v.lead() == nil && v.paused() == api.ScopeAll:
		return fmt.Sprintf("paused, so no failover; %s: %s", primary.Name, v.problem(primary))
	case v.lead() == nil || v.heard(r.Primary.ID).Disk.Broken():
		return fmt.Sprintf("primary %s: %s", primary.Name, v.problem(primary))
	case v.starved() || !v.confirmed():
		return fmt.Sprintf("commits wait for %d copies; %s", r.Copies, v.absentees(r.Quorum))
	case !v.routed():
		return "routing clients to " + primary.Name
	}
	return ""
}

// absentees names the voters that cannot do their part, each with the reason.
func (v View) absentees(q record.Quorum) string {
	var absent []string
	for _, voter := range q.Voters {
		switch {
		case v.replaced(voter):
			absent = append(absent, voter.Pod+": came back without its volume")
		case !v.canVote(voter) || v.lead() != nil && !v.holdsCommits(voter):
			absent = append(absent, voter.Pod+": "+v.problem(v.pod(voter.Pod)))
		}
	}
	return strings.Join(absent, "; ")
}

func (v View) problems(instances []api.Instance) string {
	var problems []string
	for i, instance := range instances {
		report := v.Pods[i].Report
		switch {
		case !v.wanted(instance.Name):
		case v.Pods[i].Terminating:
			problems = append(problems, instance.Name+" is being deleted")
		case instance.Problem != "":
			problems = append(problems, instance.Name+": "+instance.Problem)
		case report.Disk == member.DiskFull:
			problems = append(problems, instance.Name+": "+describe(report))
		}
	}
	if halted := v.halted(); halted != "" && len(problems) == 0 {
		problems = append(problems, "the spec is not in force: "+halted)
	}
	if missing := v.instances() - len(instances); missing > 0 {
		problems = append(problems, fmt.Sprintf("%d of %d pods do not exist", missing, v.instances()))
	}
	return strings.Join(problems, "; ")
}

// work says what is left to do in a cluster whose instances all serve.
func (v View) work() string {
	r := v.Record
	for _, pod := range v.Pods {
		switch {
		case !v.wanted(pod.Name):
			return "scaling down"
		case v.owed(pod).why != "":
			return v.owed(pod).why
		case !v.tuned(pod) || pod.Report.Lowers:
			return "applying the spec"
		case !pod.Ready || pod.Role != v.role(pod):
			return "adding instances to the Services"
		}
	}
	switch {
	case r.Doing(record.Restore):
		return v.staging()
	case v.cataloguing():
		return "applying the roles and databases"
	case r.Changing(record.Handover) || r.Failover != nil:
		return "changing the primary"
	case r.Change != nil || len(r.Voters) != v.instances() || r.Copies != record.CopiesFor(v.instances()):
		return "changing the voters"
	}
	return ""
}

// cataloguing says that the primary has yet to go through the roles and databases of a new spec. That a new primary
// goes through an old one again is no news.
func (v View) cataloguing() bool {
	if v.lead() == nil || v.heard(v.Record.Primary.ID).Edition == 0 || v.Health.Phase == api.Ready && v.Health.Observed.Equal(v.Accepted.Changed) {
		return false
	}
	catalog := v.lead().Catalog
	return catalog == nil || !catalog.Applied.Equal(v.Accepted.Changed)
}
