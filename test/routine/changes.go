package routine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

// These changes of the spec are about neither storage nor the order of restarts.
var _ = register([]Scenario{
	{Name: "scaling", spec: "{instances: 1, storage: {size: 512Mi}}", play: (*scene).scale},
	{Name: "reload", Quick: true, spec: "instances: 2", play: (*scene).reload},
	// The good parameter beside it needs a restart, which must not happen either.
	{Name: "rejected-value", spec: "instances: 2", play: func(s *scene) {
		started := s.started()
		s.change("postgres: {parameters: {work_mem: plenty, shared_buffers: 48MB}}")
		s.said("paused", "work_mem", "plenty")
		s.Hold(temptation)
		s.AwaitCommit()
		s.carryOn("postgres: {parameters: {work_mem: 7MB, shared_buffers: null}}")
		s.expectUndisturbed()
		s.awaitValue(s.Pods(), "SHOW work_mem", "7MB")
		s.expectNoRestartSince(started)
	}},
	{Name: "major-version", spec: `{instances: 1, postgres: {image: "postgres:17"}}`, play: func(s *scene) {
		s.refused(`postgres: {image: "postgres:18"}`, "spec.postgres.image", "18 cannot open the data of 17")
		s.awaitValue(s.Pods(), "SELECT current_setting('server_version_num')::int / 10000", "17")
	}},
	{Name: "pod-fields", spec: "instances: 2", play: (*scene).setPodFields},
	{Name: "small-memory", spec: "{instances: 2, resources: {limits: {memory: 256Mi}}}", play: func(s *scene) {
		s.awaitValue(s.Pods(), "SHOW shared_buffers", "64MB")
		s.ballast(300)
		s.Query(s.Primary, "CREATE INDEX ON ballast (filler); SELECT count(DISTINCT filler) FROM ballast")
		s.expectUndisturbed()
		s.roll("resources: {limits: {memory: 384Mi}}")
		s.awaitValue(s.Pods(), "SHOW shared_buffers", "96MB")
	}},
})

func (s *scene) scale() {
	for _, instances := range []int{3, 5, 2, 1, 0, 3} {
		// The StatefulSet takes the highest ordinal away first, so that is the worst place for the primary.
		if last := s.Cluster.Pod(s.Cluster.Instances - 1); 0 < instances && instances < s.Cluster.Instances {
			s.operate(api.Switchover, "instance: "+last)
			s.Settle()
		}
		shrinks := instances < s.Cluster.Instances
		s.change(fmt.Sprint("instances: ", instances))
		if instances == 0 {
			s.said("Hibernated")
			s.awaitPods(0)
			continue
		}
		s.Settle()
		s.said("Ready at")
		if shrinks && !s.shaken {
			s.said("switchover", "scaling down")
		}
	}
}

func (s *scene) reload() {
	started := s.started()
	accepted := s.commit("postgres: {parameters: {work_mem: 7MB}}")
	s.awaitValue(s.Pods(), "SHOW work_mem", "7MB")
	s.note("a parameter took effect within %.2f s of being accepted", time.Since(accepted).Seconds())
	s.said("Ready at")

	// The writer comes from a node, and these queries from the hub.
	accepted = s.commit(`postgres: {hba: {no-hub: "hostssl all all ` + lab.HubIP + `/32 reject"}}`)
	for _, pod := range s.Pods() {
		s.Await(pod.Name+" to reject the hub", func(ctx context.Context) error {
			_, err := s.ask(ctx, pod, "SELECT 1")
			return unless(err != nil && strings.Contains(err.Error(), "pg_hba.conf rejects"), "the query gives: %v", err)
		})
	}
	s.note("an hba rule within %.2f s", time.Since(accepted).Seconds())
	s.AwaitCommit()
	s.change("postgres: {hba: null}")
	s.expectUndisturbed()
	s.expectNoRestartSince(started)
}

func (s *scene) expectNoRestartSince(started []string) {
	now := s.started()
	s.expect(s.shaken || slices.Equal(started, now), "the servers had started at %q, and now at %q", started, now)
}

func (s *scene) setPodFields() {
	name := s.Cluster.Name
	s.OnLift(func() { s.Kubectl("delete", "priorityclass", name, "--ignore-not-found") })
	s.Kubectl("create", "priorityclass", name, "--value=10", "--preemption-policy=Never")
	s.OnLift(func() {
		s.Kubectl("delete", "secret", name+"-extra", "--namespace", rig.Namespace, "--ignore-not-found")
	})
	s.Kubectl("create", "secret", "generic", name+"-extra", "--namespace", rig.Namespace, "--from-literal=word=sesame")
	s.roll(fmt.Sprintf(`nodeSelector: {kubernetes.io/os: linux}
tolerations: {databases: {key: example.com/databases, operator: Exists}}
priorityClassName: %[1]s
imagePullSecrets: {%[1]s-extra: true}
env: {GREETING: {value: hello}, WORD: {secret: %[1]s-extra, key: word}}
labels: {team: checkout}
annotations: {example.com/scrape: "true"}
`, name) + inZones("zone-1, zone-2, zone-3, zone-4"))

	for what, check := range map[string]func(*corev1.Pod) bool{
		"the node selector": func(p *corev1.Pod) bool { return p.Spec.NodeSelector[corev1.LabelOSStable] == "linux" },
		"the toleration": func(p *corev1.Pod) bool {
			return slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "example.com/databases" })
		},
		"the affinity beside its own": func(p *corev1.Pod) bool {
			return p.Spec.Affinity.NodeAffinity != nil && p.Spec.Affinity.PodAntiAffinity != nil
		},
		"the priority":    func(p *corev1.Pod) bool { return *p.Spec.Priority == 10 },
		"the pull secret": func(p *corev1.Pod) bool { return len(p.Spec.ImagePullSecrets) == 1 },
		"the label":       func(p *corev1.Pod) bool { return p.Labels["team"] == "checkout" },
		"the annotation":  func(p *corev1.Pod) bool { return p.Annotations["example.com/scrape"] == "true" },
	} {
		s.expectPods(what, check)
	}
	environment := s.superuser(s.Primary, "CREATE TEMP TABLE e (line text); COPY e FROM PROGRAM 'echo $GREETING $WORD'; TABLE e")
	s.expect(strings.HasSuffix(environment, "hello sesame"), "PostgreSQL's environment gives %q", environment)
}
