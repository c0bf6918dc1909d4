package routine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

var _ = register([]Scenario{
	{
		Name: "metrics", Quick: true, spec: "{instances: 2, superuser: {}, postgres: {parameters: {log_statement: all}}}",
		prepare: (*scene).useStore, play: (*scene).scrapeThroughTrouble,
	},
})

// watch is a scene under the eyes of a Prometheus.
type watch struct {
	*scene
	prometheus *rig.Prometheus
}

func (s *scene) checkedOut(path string) string {
	var content []byte
	s.Do(func() (err error) {
		content, err = os.ReadFile(filepath.Join(s.Rig.Root, path))
		return err
	})
	return string(content)
}

const alertsFile = "charts/pgkeel/files/alerts.yaml"

// scrapeThroughTrouble takes the cluster through the states that the alerts and the dashboard ask about.
func (s *scene) scrapeThroughTrouble() {
	w := watch{scene: s}
	scraping := s.checkedOut("charts/pgkeel/files/scrape.yaml")
	s.Do(func() (err error) {
		w.prometheus, err = s.Rig.StartPrometheus(s.Ctx, scraping, filepath.Join(s.Rig.Root, alertsFile))
		return err
	})
	s.OnLift(func() { s.Do(w.prometheus.Stop) })
	w.sees(`count(pgkeel_cluster_failovers_total{@, kind="failover"} == 0) == 2`)
	w.sees(`sum(pgkeel_pg_up{@}) == 2 and count(pgkeel_cluster_last_backup_timestamp_seconds{@})`)
	w.sees(fmt.Sprintf(`pgkeel_pg_standby_lag_bytes{@, pod=%q, standby=%q}`, s.Primary.Name, s.Standbys[0].Name))

	s.Crash()
	s.AwaitMove()
	w.sees(`count(pgkeel_cluster_failovers_total{@, kind="failover"} == 1) == 2 and count(ALERTS{@, alertname="PgkeelFailedOver"}) == 1`)
	s.Settle()
	w.sees(fmt.Sprintf(`pgkeel_instance_primary{@, pod=%q} == 1 and on () sum(pgkeel_instance_primary{@}) == 1`, s.Primary.Name))
	s.Await("a Warning of the failover", func(ctx context.Context) error {
		events, err := s.Rig.Kubectl(ctx, "describe", "pgc", s.Cluster.Name, "--namespace", rig.Namespace)
		return errors.Join(err, unless(regexp.MustCompile(`Warning +Failover`).MatchString(events), "kubectl describes %s", events))
	})

	frozen := s.Freeze(s.Standbys[0], rig.Everything)
	w.sees(`pgkeel_cluster_phase{@, phase="Degraded"}`)
	s.Signal(frozen, syscall.SIGCONT)
	s.Settle()

	resume := s.pauseByAnnotation()
	frozen = s.Freeze(s.Primary, rig.Postmaster)
	s.Do(func() error {
		text, err := s.Rig.Scrape(s.Ctx, s.Primary, names.MetricsPort)
		return errors.Join(err, unless(regexp.MustCompile(`\npgkeel_pg_up\S+ 0\n`).MatchString(text), "a frozen PostgreSQL is scraped as %s", text))
	})
	// A frozen postmaster is soon killed and started again. With its agent frozen too, the outage lasts until it is seen.
	s.Signal(frozen, syscall.SIGCONT)
	s.AwaitCommit()
	frozen = s.Freeze(s.Primary, rig.Everything)
	w.sees(`pgkeel_cluster_phase{@, phase="Unavailable"}`)
	s.Signal(frozen, syscall.SIGCONT)
	resume()
	s.Settle()

	s.whileRefused(func() { w.sees(`pgkeel_cluster_spec{@, state="refused"}`) })
	w.expectAnswers()
	w.noteAgent()
	s.expectJSONLogs()
	s.expectNoLeak()
}

// pauseByAnnotation returns once heal holds off.
func (s *scene) pauseByAnnotation() (resume func()) {
	annotate := func(change string) {
		s.Kubectl("annotate", "pgc", s.Cluster.Name, "--namespace", rig.Namespace, change)
	}
	s.mark()
	annotate(names.AnnotationPaused + "=stocktaking")
	s.said("paused")
	return func() {
		annotate(names.AnnotationPaused + "-")
		s.said("resumed")
	}
}

func (s *scene) whileRefused(look func()) {
	s.amend(`postgres: {parameters: {fsync: "off"}}`)
	s.push("Turn fsync off")
	s.said("refused")
	look()
	s.amend("postgres: {parameters: {fsync: null}}")
	s.push("Turn fsync on again")
	s.said("no longer refused")
}

// sees waits until an expression gives something. In it, @ selects the cluster.
func (w watch) sees(expression string) {
	expression = strings.ReplaceAll(expression, "@", fmt.Sprintf("namespace=%q, pg_cluster=%q", rig.Namespace, w.Cluster.Name))
	w.Await("Prometheus to see "+expression, func(ctx context.Context) error {
		series, err := w.prometheus.Now(ctx, expression)
		return errors.Join(err, unless(len(series) > 0, "it gives nothing"))
	})
}

// expectAnswers fails if any query of the dashboard or the alerts has never given anything.
func (w watch) expectAnswers() {
	queries := slices.Concat(w.dashboardQueries(), w.alertQueries())
	w.Do(func() (failed error) {
		for _, query := range queries {
			series, err := w.prometheus.Ever(w.Ctx, query)
			failed = errors.Join(failed, err, unless(len(series) > 0, "nothing answers %s", query))
		}
		return errors.Join(failed, unless(len(queries) > 0, "there are no queries"))
	})
	w.note("%d queries answered", len(queries))
}

func (w watch) dashboardQueries() (queries []string) {
	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct{ Targets []struct{ Expr string } }
	}
	w.Do(func() error {
		return json.Unmarshal([]byte(w.checkedOut("charts/pgkeel/files/dashboard.json")), &dashboard)
	})
	grafana := strings.NewReplacer("$namespace", rig.Namespace, "$cluster", w.Cluster.Name, "$__rate_interval", "10s")
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if labelValues.MatchString(variable.Query) {
			queries = append(queries, grafana.Replace(labelValues.ReplaceAllString(variable.Query, `$1 unless on ($2) vector(1)`)))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, grafana.Replace(target.Expr))
		}
	}
	return queries
}

// alertQueries are the alternatives of each alert, with the thresholds, negations and absences taken out. What is left
// gives something only if the names, labels and joins are those of a real scrape.
func (w watch) alertQueries() (queries []string) {
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	w.Do(func() error { return yaml.Unmarshal([]byte(w.checkedOut(alertsFile)), &file) })
	threshold, opposite := regexp.MustCompile(`(>|==) [0-9][0-9.e* ]*`), strings.NewReplacer("unless", "and", "absent(", "(")
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, strings.Split(opposite.Replace(threshold.ReplaceAllString(rule.Expr, "> -Inf ")), "\nor ")...)
		}
	}
	return queries
}

func (w watch) noteAgent() {
	w.Do(func() error {
		series, err := w.prometheus.Now(w.Ctx, fmt.Sprintf(`round(max(process_resident_memory_bytes{pg_cluster=%q}) / 1e6, 0.5)`, w.Cluster.Name))
		if err := errors.Join(err, unless(len(series) == 1, "the agents give no memory")); err != nil {
			return err
		}
		w.note("an agent that is scraped each second holds %s MB", series[0].Last())
		return nil
	})
}

func (s *scene) expectJSONLogs() {
	s.superuser(s.Primary, "DO $$ BEGIN RAISE LOG E'two\\nlines' USING HINT = 'and a hint'; END $$")
	s.Await("every line of the logs to be JSON", func(ctx context.Context) error {
		log, err := s.Rig.Kubectl(ctx, "logs", s.Primary.Name, "--namespace", rig.Namespace, "--container", names.Container)
		controllers, failure := s.Rig.Kubectl(ctx, "logs", "deployment/"+rig.Release, "--namespace", rig.SystemNamespace, "--all-containers")
		raised := false
		for line := range strings.Lines(log + "\n" + controllers) {
			var record struct{ Level, Msg, Hint string }
			if json.Unmarshal([]byte(line), &record) != nil || record.Level == "" {
				return fmt.Errorf("there is %q", line)
			}
			raised = raised || record.Msg == "two\nlines" && record.Hint == "and a hint"
		}
		return errors.Join(err, failure, unless(raised, "PostgreSQL's message is missing"))
	})
}
