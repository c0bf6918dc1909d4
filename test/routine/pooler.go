package routine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

const withPooler = `pooler: {image: "` + image.PgBouncer + `"}`

var poolerImages = []string{image.PgBouncer}

// These are the ways in other than the cluster's own Services.
var _ = register([]Scenario{
	{Name: "pool-switchover", Quick: true, images: poolerImages, spec: withPooler, play: func(s *scene) {
		s.unnoticed("a switchover", s.switchOver)
		s.unnoticed("a deleted primary", func() {
			s.Delete(s.Primary)
			s.AwaitMove()
			s.Settle()
		})
	}},
	{Name: "pool-rollout", images: poolerImages, spec: withPooler, play: func(s *scene) {
		s.unnoticed("a rolling update", func() { s.roll("resources: {requests: {cpu: 20m}}") })
		s.unnoticed("a restart in place", func() {
			s.change("postgres: {parameters: {max_connections: 80}}")
			s.said("restarted "+s.Primary.Name, "in place")
			s.awaitNewPods(s.Standbys...)
			s.Settle()
		})
	}},
	{Name: "pool-failover", images: poolerImages, spec: withPooler, play: func(s *scene) {
		s.survived("a killed primary", s.Crash)
		// Its connections stay open and unanswered, as those of a node that has lost power.
		s.survived("a frozen primary", func() { s.Freeze(s.Primary, rig.Everything) })
	}},
	{Name: "pool-life", images: poolerImages, spec: "instances: 1", play: (*scene).livePooler},
	{Name: "further-services", play: (*scene).followPrimary, spec: "{instances: 2, networkPolicy: {clients: {lab: {cidr: 0.0.0.0/0}}}}"},
})

func (s *scene) switchOver() {
	s.operate(api.Switchover)
	s.AwaitMove()
	s.Settle()
}

func (s *scene) throughPooler() ledger.Target {
	return s.Through(s.Cluster.Pooler(), s.Rig.Elsewhere(s.Pods()))
}

// unnoticed does something of which the pooler's clients must see no error.
func (s *scene) unnoticed(what string, do func()) {
	s.AwaitPoolers(api.DefaultPoolers)
	seen, gap := s.Witness(s.throughPooler(), do)
	s.expect(s.shaken || len(seen) == 0, "over %s the pooler's clients saw: %w", what, errors.Join(seen...))
	s.note("%s: %d errors, %.2f s", what, len(seen), gap.Seconds())
}

// survived harms the primary. The pooler's clients must all go on with the next one, without timing out.
func (s *scene) survived(what string, harm func()) {
	s.AwaitPoolers(api.DefaultPoolers)
	seen, gap := s.Witness(s.throughPooler(), func() {
		harm()
		s.AwaitMove()
	})
	s.expect(!errors.Is(errors.Join(seen...), context.DeadlineExceeded), "after %s a client hung: %w", what, errors.Join(seen...))
	s.note("%s: %d errors, %.2f s", what, len(seen), gap.Seconds())
	s.Lift()
	s.Settle()
}

// livePooler adds a pooler to a running cluster, changes it and its instance under clients, and removes it.
func (s *scene) livePooler() {
	s.commit(withPooler)
	before := s.AwaitPoolers(api.DefaultPoolers)
	s.unnoticed("a new parameter and role", func() {
		s.commit("{pooler: {parameters: {ignore_startup_parameters: geqo}}, roles: {reader: {}}}")
		s.awaitPooledRole("reader")
		for _, pod := range before {
			s.Await(pod.Name+" to take the parameter", func(ctx context.Context) error {
				config, err := s.Rig.Kubectl(ctx, "exec", "--namespace", pod.Namespace, pod.Name, "--container", pod.Container, "--",
					"cat", names.RunDir+"/pgbouncer.ini")
				return errors.Join(err, unless(strings.Contains(config, "= geqo"), "it has not"))
			})
		}
	})
	s.expectUndisturbed()
	s.unnoticed("a restart of the only instance", func() {
		s.operate(api.Restart)
		s.awaitNewPods()
		s.Settle()
	})
	after := s.AwaitPoolers(api.DefaultPoolers)
	s.expect(slices.Equal(before, after), "the poolers went from %+v to %+v", before, after)

	s.commit("pooler: {instances: 1, annotations: {example.com/roll: once}}")
	s.Await("the poolers to be replaced", func(ctx context.Context) error {
		pods, err := s.Rig.Endpoints(ctx, s.Cluster.Namespace, s.Cluster.Pooler())
		return errors.Join(err, unless(len(pods) == 1 && !slices.Contains(rig.Names(before), pods[0]), "the Service leads to %v", pods))
	})
	s.AwaitPoolers(1)
	s.throughPooler()

	s.commit("pooler: null")
	s.Await("the pooler to go", func(ctx context.Context) error {
		pods, err := s.Rig.Pods(ctx, s.Cluster.Namespace, names.LabelPooler+"="+s.Cluster.Name, names.PoolerContainer)
		return errors.Join(err, rig.AllReady(pods, 0))
	})
}

func (s *scene) awaitPooledRole(role string) {
	target := s.throughPooler()
	s.Await(role+" to get in through the pooler", func(ctx context.Context) error {
		secret, err := s.Rig.Kube.CoreV1().Secrets(s.Cluster.Namespace).Get(ctx, s.Cluster.Name+"-"+role, metav1.GetOptions{})
		if err != nil {
			return err
		}
		target.User, target.Password = role, string(secret.Data[names.KeyPassword])
		_, err = target.Query(ctx, "SELECT 1")
		return err
	})
}

// followPrimary has further Services follow a switchover, and come back from an edit.
func (s *scene) followPrimary() {
	namespace, outside, reports, alias := s.Cluster.Namespace, s.Cluster.Name+"-outside", s.Cluster.Name+"-reports", s.Cluster.Name+"-alias"
	s.commit(fmt.Sprintf("services: {%s: {type: NodePort}, %s: {to: ro}, %s: {type: ExternalName}}", outside, reports, alias))
	awaitRoutes := func() {
		s.Await("the further Services to lead the right way", func(ctx context.Context) error {
			return errors.Join(s.Rig.LeadsTo(ctx, namespace, outside, s.Primary.Name), s.Rig.LeadsTo(ctx, namespace, reports, rig.Names(s.Standbys)...))
		})
	}
	awaitRoutes()
	s.Await(alias+" to be a name for the read-write Service", func(ctx context.Context) error {
		want, unknown := s.Rig.ServiceIP(ctx, namespace, s.Cluster.ReadWrite())
		found, err := s.Rig.Kubectl(ctx, "exec", "--namespace", namespace, s.Primary.Name, "--container", s.Primary.Container, "--", "getent", "hosts", alias)
		return errors.Join(unknown, err, unless(strings.HasPrefix(found, want+" "), "it is %s", found))
	})

	from := s.Rig.Elsewhere(s.Pods())
	further := s.Through(outside, from)
	s.Hold(rig.ProxyQuiet)
	if s.Err != nil {
		return
	}
	own, other, begun := s.Clients.Ledger.Write(s.Ctx, s.Clients.Service(from), ledger.Measuring), s.Clients.Ledger.Write(s.Ctx, further, ledger.Measuring), time.Now()
	s.switchOver()
	moved := time.Now()
	s.Await("commits through both", func(context.Context) error {
		return errors.Join(own.CommittedSince(moved), other.CommittedSince(moved))
	})
	s.note("a switchover: %.2f s through -rw, %.2f s through a further Service", own.LongestGap(begun).Seconds(), other.LongestGap(begun).Seconds())
	own.Stop()
	other.Stop()
	awaitRoutes()

	s.Kubectl("patch", "service", outside, "--namespace", namespace, "--patch", fmt.Sprintf(`{"spec":{"selector":{%q:%q}}}`, names.LabelPod, s.Standbys[0].Name))
	s.Await("the edit to be undone", func(ctx context.Context) error {
		service, err := s.Rig.Kube.CoreV1().Services(namespace).Get(ctx, outside, metav1.GetOptions{})
		return errors.Join(err, unless(service.Spec.Selector[names.LabelPod] == s.Primary.Name, "it selects %v", service.Spec.Selector))
	})

	s.commit(fmt.Sprintf("services: {%s: {to: ro, type: ClusterIP}, %s: {to: rw}, %s: {type: ClusterIP}}", outside, reports, alias))
	outside, reports = reports, outside
	awaitRoutes()
	s.Through(alias, from)
	s.Kubectl("get", "networkpolicy", s.Cluster.Name, "--namespace", namespace)
}
