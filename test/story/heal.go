package story

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

// stray is a table that exists only in the WAL that the old primary never got to send.
const stray = "stray"

// write starts a client on the node that has no instance, and waits for its first commit.
func (s *story) write(ctx context.Context) (*ledger.Writer, error) {
	node := s.rig.Elsewhere(s.view.Pods())
	s.say("a client on %s writes through %s", node.Name, s.shop.ReadWrite())
	writer := s.clients.WriteThroughService(ctx, node, ledger.Measuring)
	return writer, s.clients.AwaitCommit(ctx)
}

func (s *story) failOver(ctx context.Context) (err error) {
	old, node := s.view.Primary, s.rig.Lab.Node(s.view.Primary.Node)
	writer, err := s.write(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(s.shop.AwaitRested(ctx), rig.Sleep(ctx, rig.ProxyQuiet)); err != nil {
		return err
	}
	struck := time.Now()
	if err := s.powerOff(ctx, node); err != nil {
		return err
	}
	s.say("%s is off, and %s with it", node.Name, old.Name)
	err = s.watchFailover(ctx, writer, struck)

	s.say("booting %s", node.Name)
	if err := errors.Join(err, node.Boot(ctx)); err != nil {
		return err
	}
	if err := s.settle(ctx); err != nil {
		return err
	}
	if found, err := s.clients.At(s.pod(old.Name)).Query(ctx, "SELECT 1 FROM pg_tables WHERE tablename = '"+stray+"'"); err != nil || len(found) > 0 {
		return errors.Join(fmt.Errorf("%s may still hold what it wrote past the fork", old.Name), err)
	}
	return s.awaitStatus(ctx, old.Name+" rejoined by pg_rewind")
}

// powerOff lets a client on the node itself write once more as the link goes. WAL that no standby got is usual in
// a busy primary, and this makes it certain, so that the primary cannot come back without a rewind.
func (s *story) powerOff(ctx context.Context, node *lab.Node) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Short)
	defer cancel()
	local, err := s.clients.Login.At(s.view.Primary.Name, s.view.Primary.IP, node.Dial).Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = local.Close(ctx) }()
	if err := node.Isolate(); err != nil {
		return err
	}
	if err := local.Exec(ctx, "SET synchronous_commit = local; CREATE TABLE "+stray+" ()").Close(); err != nil {
		return errors.Join(err, s.rig.Lab.Mend())
	}
	return node.PowerOff()
}

func (s *story) watchFailover(ctx context.Context, writer *ledger.Writer, struck time.Time) error {
	old := s.view.Primary.Name
	health, err := s.shop.AwaitMove(ctx, old)
	if err != nil {
		return err
	}
	if err := s.clients.AwaitCommit(ctx); err != nil {
		return err
	}
	s.say("%s is the primary; the client went %.2f s without a commit", health.Primary, writer.LongestGap(struck).Seconds())

	rows := s.clients.Ledger.Acknowledged()
	missing, err := s.clients.Ledger.Missing(ctx, s.clients.At(s.pod(health.Primary)), rows)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return &rig.LostError{Pod: health.Primary, Rows: missing}
	}
	s.say("it has all %d acknowledged rows", len(rows))

	survivors := rig.Names(s.view.Standbys)
	standbys := slices.DeleteFunc(slices.Clone(survivors), func(name string) bool { return name == health.Primary })
	if err := s.rig.Await(ctx, old+" to leave the Services", rig.Short, func(ctx context.Context) error {
		return errors.Join(
			s.rig.LeadsTo(ctx, s.shop.Namespace, s.shop.ReadWrite(), health.Primary),
			s.rig.LeadsTo(ctx, s.shop.Namespace, s.shop.ReadOnly(), standbys...),
			s.rig.LeadsTo(ctx, s.shop.Namespace, s.shop.Read(), survivors...))
	}); err != nil {
		return err
	}
	s.say("%s has left %s, %s and %s", old, s.shop.ReadWrite(), s.shop.ReadOnly(), s.shop.Read())
	return s.awaitStatus(ctx, fmt.Sprintf("failover %s -> %s", old, health.Primary))
}

func (s *story) pod(name string) rig.Pod {
	pods := s.view.Pods()
	return pods[slices.IndexFunc(pods, func(pod rig.Pod) bool { return pod.Name == name })]
}

func (s *story) rebuild(ctx context.Context) error {
	before, standby := s.view.Health, s.view.Standbys[0]
	if _, err := s.write(ctx); err != nil {
		return err
	}
	if err := s.rig.DeleteWithClaim(ctx, standby); err != nil {
		return err
	}
	s.say("deleted %s and %s", names.Claim(standby.Name), standby.Name)
	if err := s.settle(ctx); err != nil {
		return err
	}
	if s.view.Health.Term != before.Term {
		return fmt.Errorf("losing a standby took the cluster from term %d to %d", before.Term, s.view.Health.Term)
	}
	s.say("%s is back in %s", standby.Name, s.shop.ReadOnly())
	return s.awaitStatus(ctx, standby.Name+" rejoined by a clone")
}
