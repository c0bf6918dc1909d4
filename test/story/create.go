package story

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

func (s *story) create(ctx context.Context) error {
	files, err := s.rig.Example("demo")
	if err != nil {
		return err
	}
	revision, err := s.rig.Git.Push(ctx, "Add the shop database", files)
	if err != nil {
		return err
	}
	s.say("pushed examples/demo; waiting for three instances")
	if s.clients, err = s.shop.Clients(ctx); err != nil {
		return err
	}
	if s.view, err = s.clients.Settle(ctx); err != nil {
		return err
	}
	if revision != "" { // on a lab that was kept, the story may be told again
		if err := s.awaitStatus(ctx, "Ready at "+revision); err != nil {
			return err
		}
	}
	return errors.Join(s.checkPlacement(ctx), s.checkStorage(ctx), s.checkServers(ctx), s.checkLogins(ctx))
}

func (s *story) checkPlacement(ctx context.Context) error {
	taken := map[string]string{}
	for _, pod := range s.view.Pods() {
		if other, ok := taken[pod.Node]; ok {
			return fmt.Errorf("%s and %s share node %s", other, pod.Name, pod.Node)
		}
		taken[pod.Node] = pod.Name
	}
	namespace, err := s.rig.Kube.CoreV1().Namespaces().Get(ctx, s.shop.Namespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if level := namespace.Labels["pod-security.kubernetes.io/enforce"]; level != "restricted" {
		return fmt.Errorf("the namespace enforces Pod Security level %q", level)
	}
	a, b := s.view.Standbys[0], s.view.Standbys[1]
	s.say("primary %s on %s, standbys %s on %s and %s on %s, all admitted as `restricted`",
		s.view.Primary.Name, s.view.Primary.Node, a.Name, a.Node, b.Name, b.Node)
	return s.rig.Await(ctx, s.shop.Headless()+" to name every pod", rig.Short, func(ctx context.Context) error {
		return s.rig.LeadsTo(ctx, s.shop.Namespace, s.shop.Headless(), s.shop.Pod(0), s.shop.Pod(1), s.shop.Pod(2))
	})
}

func (s *story) checkStorage(ctx context.Context) error {
	set, err := s.rig.Kube.AppsV1().StatefulSets(s.shop.Namespace).Get(ctx, s.shop.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	templates := set.Spec.VolumeClaimTemplates
	if len(templates) == 0 || templates[0].Spec.StorageClassName == nil {
		return errors.New("the StatefulSet has no claim template that names a class")
	}
	class, err := s.rig.Kube.StorageV1().StorageClasses().Get(ctx, *templates[0].Spec.StorageClassName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
		return fmt.Errorf("class %s binds volumes in mode %s", class.Name, *class.VolumeBindingMode)
	}
	s.say("volumes come from class %s, which is %s", class.Name, *class.VolumeBindingMode)
	return nil
}

// facts are questions to which every instance must answer true.
var facts = []string{
	"current_setting('synchronous_standby_names') ILIKE 'ANY 1 %'",
	"current_setting('synchronous_commit') = 'on'",
	"pg_is_in_recovery() OR (SELECT count(*) = 2 FROM pg_stat_replication WHERE sync_state = 'quorum')",
	"current_setting('data_checksums') = 'on'",
	"NOT EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_ssl USING (pid) WHERE NOT ssl)",
	"(SELECT rolpassword LIKE 'SCRAM-SHA-256$%' FROM pg_authid WHERE rolname = '" + names.App + "')",
	"NOT EXISTS (SELECT FROM pg_hba_file_rules WHERE type <> 'local' AND auth_method NOT IN ('scram-sha-256', 'cert', 'reject'))",
}

func (s *story) checkServers(ctx context.Context) error {
	for _, pod := range s.view.Pods() {
		row, err := s.shop.Superuser(ctx, pod, "SELECT "+strings.Join(facts, ", "))
		if err != nil {
			return err
		}
		answers := strings.Split(row, "|")
		for i, fact := range facts {
			if i >= len(answers) || answers[i] != "t" {
				return fmt.Errorf("not true on %s: %s", pod.Name, fact)
			}
		}
	}
	s.say("commits wait for a quorum, pages have checksums, replication is encrypted")
	return nil
}

func (s *story) checkLogins(ctx context.Context) error {
	plain, mistaken := s.clients.At(s.view.Primary), s.clients.At(s.view.Primary)
	plain.TLS, mistaken.Password = nil, "mistaken"
	if _, err := plain.Query(ctx, "SELECT 1"); sqlState(err) != "28000" {
		return errors.Join(errors.New("a login without TLS was not refused as such"), err)
	}
	if _, err := mistaken.Query(ctx, "SELECT 1"); sqlState(err) != "28P01" {
		return errors.Join(errors.New("a wrong password was not refused as such"), err)
	}
	s.say("Secret %s logs in over verified TLS with SCRAM; no TLS or a wrong password is refused", s.shop.AppSecret())
	return nil
}

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
