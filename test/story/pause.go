package story

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/rig"
)

// temptation is how long pgkeel is watched for a move that it would make at once if it were not paused.
const temptation = 4 * time.Second

func (s *story) pause(ctx context.Context) error {
	flag := rig.Path + "/pause/" + s.shop.String() + ".yaml"
	if _, err := s.write(ctx); err != nil {
		return err
	}
	if _, err := s.rig.Git.Push(ctx, "Pause shop", rig.Files{flag: []byte("reason: stocktaking\n")}); err != nil {
		return err
	}
	s.say("pushed %s", flag)
	err := s.whilePaused(ctx)

	_, undone := s.rig.Git.Push(ctx, "Resume shop", rig.Files{flag: nil})
	if err := errors.Join(err, undone); err != nil {
		return err
	}
	s.say("pushed the flag's deletion")
	if err := s.awaitStatus(ctx, "resumed"); err != nil {
		return err
	}
	if err := s.settle(ctx); err != nil {
		return err
	}
	s.say("%s is back", s.shop.Read())
	return nil
}

func (s *story) whilePaused(ctx context.Context) error {
	if err := s.awaitStatus(ctx, "paused"); err != nil {
		return err
	}
	wanted, err := s.shop.Wanted(ctx)
	if err != nil {
		return err
	}
	if wanted.Pause.ScopeAt(time.Now()) != api.ScopeAll {
		return errors.New("the status branch told of a pause that heal was not told of")
	}
	before, err := s.shop.AwaitHealth(ctx, "to take note of the pause", func(h api.Health) bool { return !h.Observed.Before(wanted.Changed) })
	if err != nil {
		return err
	}
	if err := s.tempt(ctx); err != nil {
		return err
	}
	after, err := s.shop.Health(ctx)
	if err != nil {
		return err
	}
	if after.Term != before.Term || after.Primary != before.Primary {
		return fmt.Errorf("paused, it went from %s in term %d to %s in term %d", before.Primary, before.Term, after.Primary, after.Term)
	}
	if _, err := s.rig.ServiceIP(ctx, s.shop.Namespace, s.shop.Read()); !apierrors.IsNotFound(err) {
		return errors.Join(fmt.Errorf("paused, it did not leave %s deleted", s.shop.Read()), err)
	}
	s.say("hands off: PostgreSQL restarted in place with no failover, and the Service stays deleted")
	return nil
}

// tempt gives sync drift to undo, and heal a reason to fail over.
func (s *story) tempt(ctx context.Context) error {
	if err := s.rig.Kube.CoreV1().Services(s.shop.Namespace).Delete(ctx, s.shop.Read(), metav1.DeleteOptions{}); err != nil {
		return err
	}
	postmaster, err := s.rig.Processes(ctx, s.view.Primary, rig.Postmaster)
	if err != nil {
		return err
	}
	if err := postmaster[0].Kill(); err != nil {
		return err
	}
	s.say("deleted Service %s and killed the primary's postmaster", s.shop.Read())
	if err := rig.Sleep(ctx, temptation); err != nil {
		return err
	}
	return s.clients.AwaitCommit(ctx)
}
