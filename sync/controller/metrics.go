package controller

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/observe/metrics"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/status"
)

var (
	leadingGauge  = metrics.Gauge("sync_leading", "1 in the replica of sync that holds the Lease.")
	queueGauge    = metrics.Gauge("sync_queue_length", "Clusters that wait for a worker.")
	readGauge     = metrics.Gauge("git_read_timestamp_seconds", "When the tip of the source branch was last read in full, or else when this leader began.")
	revisionGauge = metrics.Gauge("git_revision_info", "1 for the commit of the source branch that was last read.", "revision")
	backlogGauge  = metrics.Gauge("git_status_backlog_seconds", "How long the oldest status has waited to be pushed.")
	problemsGauge = metrics.Gauge("git_problems", "Faults in the repository that belong to no cluster.")

	specGauge = metrics.Gauge("cluster_spec", "1 for what has become of the declared spec: accepted, refused, failing, held or orphaned.",
		metrics.Namespace, metrics.Cluster, "state")
	warningsGauge = metrics.Gauge("cluster_warnings", "The warnings in the cluster's status.", metrics.Namespace, metrics.Cluster)
	pausedGauge   = metrics.Gauge("cluster_paused_since_timestamp_seconds", "When the oldest flag of the pause in force was set.",
		metrics.Namespace, metrics.Cluster, "scope")
)

// measure answers a scrape. Only the leader has a courier, so the other replica gives none of this.
func (c *courier) measure(scrape metrics.Scrape) {
	now := time.Now()
	scrape.Flag(leadingGauge, true)
	scrape.Add(queueGauge, float64(c.queue.Len()))
	scrape.Time(readGauge, *c.reader.upToDate.Load())
	scrape.Add(backlogGauge, c.outbox.Backlog(now).Seconds())
	seen, _ := c.view()
	if seen.Revision != "" {
		scrape.Add(revisionGauge, 1, seen.Revision)
	}
	if seen.Status != nil {
		scrape.Add(problemsGauge, float64(len(seen.Status.Reported)))
	}
	for id, report := range c.outbox.Latest() {
		if report.Phase == api.Gone || report.Phase == api.Destroying || report.Phase == api.Destroyed {
			continue
		}
		scrape.Add(specGauge, 1, id.Namespace, id.Name, specState(report))
		scrape.Add(warningsGauge, float64(len(report.Warnings)), id.Namespace, id.Name)
		if scope := report.Paused.ScopeAt(now); scope != "" && len(report.Flags) > 0 {
			oldest := slices.MinFunc(report.Flags, func(a, b status.Flag) int { return a.Since.Compare(b.Since) })
			scrape.Time(pausedGauge, oldest.Since, id.Namespace, id.Name, string(scope))
		}
	}
}

func specState(r status.Report) string {
	switch {
	case r.Refused != "":
		return "refused"
	case r.Failing != "":
		return "failing"
	case r.Phase == api.Held:
		return "held"
	case r.Orphaned:
		return "orphaned"
	}
	return "accepted"
}
