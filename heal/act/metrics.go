package act

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/observe/metrics"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/window"
)

func clusterGauge(name, help string, labels ...string) metrics.Family {
	return metrics.Gauge("cluster_"+name, help, append([]string{metrics.Namespace, metrics.Cluster}, labels...)...)
}

var (
	leadingGauge = metrics.Gauge("heal_leading", "Whether this replica of heal holds the Lease.")
	sightGauge   = metrics.Gauge("heal_api_reachable", "Whether it reaches the Kubernetes API.")

	phaseGauge      = clusterGauge("phase", "1 for the phase that heal finds the cluster in.", "phase")
	wantedGauge     = clusterGauge("instances_wanted", "The instances that the spec asks for.")
	servingGauge    = clusterGauge("instances_serving", "The instances that take clients.")
	copiesGauge     = clusterGauge("copies", "How many instances hold each acknowledged commit.")
	termGauge       = clusterGauge("term", "The term, which grows with each change of primary.")
	tookGauge       = clusterGauge("last_failover_duration_seconds", "How long the latest change of primary held commits up.", "kind")
	backupsGauge    = clusterGauge("backup_declared", "Whether the spec has a backup.")
	failingGauge    = clusterGauge("archive_failing", "Whether WAL is failing to reach the bucket.")
	lastBackupGauge = clusterGauge("last_backup_timestamp_seconds", "When the latest complete backup ended.")
	nextBackupGauge = clusterGauge("next_backup_timestamp_seconds", "When the schedule asks for the backup after that.")
	restorableGauge = clusterGauge("restorable_from_timestamp_seconds", "The earliest time that can be restored.")
	failoverCounter = metrics.Counter("cluster_failovers_total", "Changes of primary since this replica started, by kind: failover or switchover.",
		metrics.Namespace, metrics.Cluster, "kind")
)

// changesOfPrimary are the reasons by which the journal tells of them.
var changesOfPrimary = []string{"Failover", "Switchover"}

// meter answers scrapes from the cached ConfigMaps, and so shares no lock with a keeper. Both replicas give the
// same figures, so that they have no gap when a node takes one of them away.
type meter struct {
	*controller
	started time.Time

	counting sync.Mutex
	tallies  map[names.Cluster]tally
}

// tally counts a journal's events by reason. The journal forgets, so it cannot be counted anew each time.
type tally struct {
	through time.Time
	counts  map[string]int
}

func (t tally) add(journal []api.Event) tally {
	next := tally{through: t.through, counts: map[string]int{}}
	maps.Copy(next.counts, t.counts)
	for _, event := range journal {
		if event.Time.After(next.through) {
			next.through = event.Time
			next.counts[event.Reason]++
		}
	}
	return next
}

func newMeter(c *controller) *meter { return &meter{controller: c, started: time.Now()} }

func (m *meter) measure(scrape metrics.Scrape) {
	scrape.Flag(leadingGauge, m.leads.Load())
	scrape.Flag(sightGauge, !m.blind.Load())
	m.counting.Lock()
	defer m.counting.Unlock()
	tallies := map[names.Cluster]tally{}
	for namespace, cached := range m.cache.namespaces {
		for _, name := range cached.configMaps.GetIndexer().ListIndexFuncValues(byCluster) {
			id := names.Cluster{Namespace: namespace, Name: name}
			// What cannot be read is left out here, and logged by its keeper.
			accepted, _ := decode[api.Accepted](lookup[corev1.ConfigMap](cached.configMaps, namespace, id.Accepted()), names.KeyAccepted, api.AcceptedFormat)
			health, _ := decode[api.Health](lookup[corev1.ConfigMap](cached.configMaps, namespace, id.Record()), names.KeyHealth, api.HealthFormat)
			if !complete(accepted.Spec) || health.Phase == "" {
				continue
			}
			before, known := m.tallies[id]
			if !known {
				before.through = m.started
			}
			tallies[id] = before.add(health.Journal)
			measureHealth(scrape, id, accepted.Spec, health)
			measureFailovers(scrape, id, health.Journal, tallies[id])
			measureBackups(scrape, id, accepted.Spec.Backup, health.Archive)
		}
	}
	m.tallies = tallies
}

func measureHealth(scrape metrics.Scrape, id names.Cluster, spec api.Spec, health api.Health) {
	serving := 0
	for _, instance := range health.Instances {
		if instance.Role != "" {
			serving++
		}
	}
	scrape.Add(phaseGauge, 1, id.Namespace, id.Name, string(health.Phase))
	scrape.Add(wantedGauge, float64(*spec.Instances), id.Namespace, id.Name)
	scrape.Add(servingGauge, float64(serving), id.Namespace, id.Name)
	scrape.Add(copiesGauge, float64(health.Copies), id.Namespace, id.Name)
	scrape.Add(termGauge, float64(health.Term), id.Namespace, id.Name)
}

func measureFailovers(scrape metrics.Scrape, id names.Cluster, journal []api.Event, counted tally) {
	for _, reason := range changesOfPrimary {
		kind := strings.ToLower(reason)
		scrape.Add(failoverCounter, float64(counted.counts[reason]), id.Namespace, id.Name, kind)
		for _, event := range slices.Backward(journal) {
			if event.Reason == reason && event.Took > 0 {
				scrape.Add(tookGauge, event.Took.Seconds(), id.Namespace, id.Name, kind)
				break
			}
		}
	}
}

func measureBackups(scrape metrics.Scrape, id names.Cluster, backup *api.Backup, archive *api.Archive) {
	scrape.Flag(backupsGauge, backup != nil, id.Namespace, id.Name)
	if backup == nil || archive == nil {
		return
	}
	scrape.Flag(failingGauge, archive.Failing != "", id.Namespace, id.Name)
	scrape.Time(lastBackupGauge, archive.LastBackup, id.Namespace, id.Name)
	scrape.Time(restorableGauge, archive.RestorableFrom, id.Namespace, id.Name)
	if !archive.LastBackup.IsZero() {
		scrape.Time(nextBackupGauge, window.Backups(backup).Next(archive.LastBackup), id.Namespace, id.Name)
	}
}
