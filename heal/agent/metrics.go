package agent

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/observe/metrics"
	"github.com/pgkeel/pgkeel/policy/names"
)

// scrapePatience is how long a scrape waits for PostgreSQL.
const scrapePatience = 3 * time.Second

var (
	primaryGauge    = metrics.Gauge("instance_primary", "Whether the instance runs as the primary.")
	servingGauge    = metrics.Gauge("instance_serving", "Whether it takes clients.")
	controllerGauge = metrics.Gauge("instance_controller_heard", "Whether it hears a controller that can act.")
	restartGauge    = metrics.Gauge("instance_pending_restart", "Whether a changed parameter waits for a restart.")
	postgresUpGauge = metrics.Gauge("pg_up", "Whether PostgreSQL gave its statistics to this scrape.")

	sizeGauge  = metrics.Gauge("volume_size_bytes", "The size of the file system.", "volume")
	freeGauge  = metrics.Gauge("volume_free_bytes", "What is left of it.", "volume")
	fsyncGauge = metrics.Gauge("volume_fsync_p99_seconds", "The 99th percentile of the agent's latest fsyncs.", "volume")

	backlogGauge = metrics.Gauge("archive_backlog_bytes", "Finished WAL that has yet to reach the bucket.")
	shippedGauge = metrics.Gauge("archive_position_bytes", "How far the WAL has reached the bucket.")
)

// serveMetrics answers scrapes. A database runs on without them.
func (a *agent) serveMetrics(ctx context.Context) {
	listener, err := link.ListenUntil(ctx, "tcp", ":"+strconv.Itoa(names.MetricsPort))
	if err != nil {
		slog.Error("the metrics are not served", "error", err)
		return
	}
	labels := map[string]string{metrics.Part: "agent", metrics.Namespace: a.Cluster.Namespace, metrics.Cluster: a.Cluster.Name, metrics.Pod: a.Pod}
	metrics.Serve(ctx, listener, labels).Offer(a.measure)
}

// measure touches no disk, and leaves PostgreSQL alone while it is in trouble or a failover needs it.
func (a *agent) measure(scrape metrics.Scrape) {
	a.mu.Lock()
	self, server := *a.self, a.server
	a.mu.Unlock()
	report := self.Report(time.Now())
	scrape.Flag(primaryGauge, report.Lead != nil)
	scrape.Flag(servingGauge, report.Serving)
	scrape.Flag(controllerGauge, self.Controller)
	scrape.Flag(restartGauge, report.PendingRestart)
	for _, d := range a.disks {
		d.measureFor(scrape)
	}
	measureArchive(scrape, report)
	answers := self.Server.Consistent && report.Trouble == "" && !self.Record.Open
	scrape.Flag(postgresUpGauge, answers && measurePostgres(scrape, server))
}

func (d *disk) measureFor(scrape metrics.Scrape) {
	d.mu.Lock()
	size, free, fsyncs := d.usage.Size, d.free, slices.Clone(d.fsyncs)
	d.mu.Unlock()
	scrape.Add(sizeGauge, float64(size), d.name)
	scrape.Add(freeGauge, float64(free), d.name)
	if slices.Sort(fsyncs); len(fsyncs) > 0 {
		scrape.Add(fsyncGauge, fsyncs[(len(fsyncs)-1)*99/100].Seconds(), d.name)
	}
}

func measureArchive(scrape metrics.Scrape, report member.Report) {
	if archive := report.Archive; report.Lead != nil && archive != (member.Archive{}) {
		scrape.Add(backlogGauge, float64(archive.Backlog))
		scrape.Add(shippedGauge, float64(archive.Shipped))
	}
}

func measurePostgres(scrape metrics.Scrape, server *postgres.Server) (answered bool) {
	statistics, err := server.Statistics(server.Alive(), scrapePatience)
	if err != nil && !server.Asked() {
		slog.Warn("cannot read the statistics", "error", err)
	}
	for _, s := range statistics {
		declare := metrics.Gauge
		if strings.HasSuffix(s.Name, "_total") {
			declare = metrics.Counter
		}
		if s.Label == "" {
			scrape.Add(declare("pg_"+s.Name, s.Help), s.Value)
		} else {
			scrape.Add(declare("pg_"+s.Name, s.Help, s.Label), s.Value, s.Subject)
		}
	}
	return len(statistics) > 0
}
