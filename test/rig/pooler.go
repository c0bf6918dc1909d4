package rig

import (
	"context"
	"errors"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/ledger"
)

// AwaitPoolers waits until there are just that many, and their Service leads to them all.
func (s *Scene) AwaitPoolers(count int) (pods []Pod) {
	s.Do(func() error {
		return s.Rig.Await(s.Ctx, "the poolers of "+s.Cluster.Name, Long, func(ctx context.Context) (err error) {
			pods, err = s.Rig.Pods(ctx, s.Cluster.Namespace, names.LabelPooler+"="+s.Cluster.Name, names.PoolerContainer)
			return errors.Join(err, AllReady(pods, count), s.Rig.LeadsTo(ctx, s.Cluster.Namespace, s.Cluster.Pooler(), Names(pods)...))
		})
	})
	return pods
}

// Through waits until the application gets in by one of the cluster's Services, verifying that Service's name.
func (s *Scene) Through(service string, from *lab.Node) (target ledger.Target) {
	s.Await(service+" to take a client", func(ctx context.Context) error {
		login, unread := s.Cluster.Login(ctx)
		ip, err := s.Rig.ServiceIP(ctx, s.Cluster.Namespace, service)
		if err := errors.Join(unread, err); err != nil {
			return err
		}
		login.TLS.ServerName = service + "." + s.Cluster.Namespace + ".svc"
		target = login.At(service, ip, from.Dial)
		ctx, cancel := context.WithTimeout(ctx, ProxyQuiet)
		defer cancel()
		_, err = target.Query(ctx, "SELECT 1")
		return err
	})
	return target
}

// Witness has a crowd write through the target while something is done. It returns the errors that they saw, and
// the longest that one of them went without a commit.
func (s *Scene) Witness(through ledger.Target, do func()) (seen []error, gap time.Duration) {
	if s.Err != nil {
		return nil, 0
	}
	crowd := s.Clients.Ledger.Gather(s.Ctx, through)
	defer crowd.Stop()
	awaitAll := func() time.Time {
		since := time.Now()
		s.Await("every client to commit", func(context.Context) error { return crowd.CommittedSince(since) })
		return time.Now()
	}
	begun := awaitAll()
	do()
	awaitAll()
	return crowd.Errors(), crowd.LongestGap(begun)
}
