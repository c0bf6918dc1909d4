package decide

import (
	"fmt"
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// problem says why a pod takes no clients.
func (v View) problem(pod Pod) string {
	report := pod.Report
	switch {
	case report == nil && pod.Waiting != "":
		return pod.Waiting
	case report == nil && pod.Node == "":
		return "the pod has not been scheduled"
	case report == nil:
		return "no answer from its agent on node " + pod.Node
	case report.Data == member.Foreign:
		return "its volume holds other data, which pgkeel leaves alone; delete the claim and the pod to rebuild it"
	case report.Trouble != "" || report.Disk != "":
		return describe(report)
	case report.Data == member.Ruined && report.Repair != "":
		return "rejoining by " + string(report.Repair)
	case report.Problem != "":
		return report.Problem
	case report.Data == member.Outlived:
		return "setting its data aside"
	case report.Data == member.Blank:
		return "its volume is empty"
	case !v.Record.Exists():
		return "its volume holds data already"
	case v.stream(report.ID) == member.Lagging:
		return "too far behind to take reads"
	case v.stream(report.ID) == member.Lost:
		return "it does not stream from the primary"
	}
	return "starting"
}

// describe puts a member's trouble into words.
func describe(r *member.Report) string {
	switch {
	case r.Volumes[names.WALVolume].Full:
		return "the WAL disk is full; raise " + sizeField(names.WALVolume)
	case r.Disk == member.DiskFull:
		return "the disk is full; raise storage.size"
	case r.Trouble == member.BadDisk:
		return "the disk is " + string(r.Disk)
	case r.Trouble == member.NoData:
		return "the data is gone"
	case r.Trouble == member.Interrupted:
		return "the promotion was interrupted"
	case r.Trouble == member.HandedOver:
		return "handing over"
	case r.Trouble == member.Hangs:
		return "PostgreSQL hangs"
	case r.Problem != "":
		return "PostgreSQL died: " + r.Problem
	}
	return "PostgreSQL died"
}

func sizeField(volume string) string {
	if volume == names.WALVolume {
		return "storage.wal.size"
	}
	return "storage.size"
}

func volumes(r *member.Report) (all map[string]api.Volume) {
	for name, usage := range r.Volumes {
		volume := api.Volume{Size: usage.Size, Used: usage.Used}
		if usage.Fsync > 0 {
			volume.Fsync = usage.Fsync.String()
		}
		if all == nil {
			all = map[string]api.Volume{}
		}
		all[name] = volume
	}
	return all
}

// warnings name no pod and no figure, which the instances give, so that each is said once.
func (v View) warnings() (warnings []string) {
	for _, name := range []string{names.DataVolume, names.WALVolume} {
		some := func(test func(member.Usage) bool) bool {
			return slices.ContainsFunc(v.Pods, func(p Pod) bool { return p.Report != nil && test(p.Report.Volumes[name]) })
		}
		if some(func(u member.Usage) bool { return u.Used > api.NearlyFull }) {
			warnings = append(warnings, fmt.Sprintf("a %s volume is more than %d%% full; raise %s", name, api.NearlyFull, sizeField(name)))
		}
		if some(func(u member.Usage) bool { return u.Fsync >= member.SlowFsync }) {
			warnings = append(warnings, fmt.Sprintf("a %s volume takes %s or more to fsync, and commits wait for that", name, member.SlowFsync))
		}
	}
	if lead := v.lead(); lead != nil && lead.Catalog != nil {
		warnings = append(warnings, lead.Catalog.Problems...)
	}
	return append(warnings, v.backupWarnings()...)
}
