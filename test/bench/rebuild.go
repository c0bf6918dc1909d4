package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

const rebuildMegabytes = 2048

// Rebuild measures the rebuild of a standby, in turns with pg_basebackup from the same primary to the same node.
func Rebuild(ctx context.Context, r *rig.Rig, runs int, out io.Writer) error {
	_, _ = fmt.Fprintf(out, "creating a pair that holds %d MB\n", rebuildMegabytes)
	s := stage(ctx, r, rig.Shape{Name: "rebuilt", Instances: 2, Major: Major})
	s.Query(s.Primary, "DROP TABLE IF EXISTS ballast;"+rig.Ballast(rebuildMegabytes))
	s.Query(s.Primary, "VACUUM ballast")
	for run := 1; run <= runs && s.Err == nil; run++ {
		s.Do(func() error {
			_, err := s.Cluster.Superuser(ctx, s.Primary, "CHECKPOINT")
			return err
		})
		s.Settle()
		baseline := timeBasebackup(s)
		whole, copying := timeRebuild(s)
		if s.Err == nil {
			_, _ = fmt.Fprintf(out, "run %d  pg_basebackup %.1f s  rebuild %.1f s from the new pod's first process, %.1f s from the push\n",
				run, baseline.Seconds(), copying.Seconds(), whole.Seconds())
		}
	}
	s.Explain()
	return s.Err
}

func stage(ctx context.Context, r *rig.Rig, shape rig.Shape) *rig.Scene {
	s := &rig.Scene{Ctx: ctx, Rig: r}
	s.Cluster, s.Err = r.Declare(ctx, shape)
	s.Do(func() (err error) {
		s.Clients, err = s.Cluster.Clients(ctx)
		return err
	})
	s.Settle()
	return s
}

// timeBasebackup copies the primary as a standby would: over TLS, onto a new disk, and durably.
func timeBasebackup(s *rig.Scene) (took time.Duration) {
	s.Do(func() (err error) {
		target := lab.StaticVolume{Name: "baseline", Node: s.Standbys[0].Node, Size: 4 << 30}
		defer func() { err = errors.Join(err, s.Rig.Lab.Withdraw(s.Ctx, target)) }()
		disk, err := s.Rig.Lab.Format(s.Ctx, target)
		if err != nil {
			return err
		}
		tls, err := instanceSecret(s)
		if err != nil {
			return err
		}
		cert, key := filepath.Join(disk.Path(), names.KeyCert), filepath.Join(disk.Path(), names.KeyKey)
		bin, err := lab.PostgresBin(s.Ctx, Major)
		err = errors.Join(err, os.WriteFile(cert, tls[names.KeyCert], 0o600), os.WriteFile(key, tls[names.KeyKey], 0o600))
		if err != nil {
			return err
		}
		begun := time.Now()
		_, err = rig.Output(s.Node(s.Standbys[0]).Command(s.Ctx, filepath.Join(bin, "pg_basebackup"),
			"--checkpoint=fast", "--pgdata", filepath.Join(disk.Path(), "copy"),
			"--dbname", fmt.Sprintf("host=%s user=%s sslmode=require sslcert=%s sslkey=%s", s.Primary.IP, names.MemberIdentity, cert, key)))
		took = time.Since(begun)
		return err
	})
	return took
}

// instanceSecret holds the certificate and key of the cluster's instances.
func instanceSecret(s *rig.Scene) (map[string][]byte, error) {
	secret, err := s.Rig.Kube.CoreV1().Secrets(rig.Namespace).Get(s.Ctx, s.Cluster.TLSSecret(), metav1.GetOptions{})
	return secret.Data, err
}

// timeRebuild measures until the standby takes reads again, both with and without Kubernetes' part.
func timeRebuild(s *rig.Scene) (whole, copying time.Duration) {
	if s.Err != nil {
		return 0, 0
	}
	old, pushed := s.Standbys[0], time.Now()
	s.Do(func() error {
		_, err := s.Cluster.Operate(s.Ctx, api.Rebuild, "instance: "+old.Name)
		return err
	})
	s.Await("a new "+old.Name+" to run", func(ctx context.Context) error {
		pods, err := s.Cluster.Pods(ctx)
		if err != nil || !slices.ContainsFunc(pods, func(pod rig.Pod) bool { return pod.Name == old.Name && pod.UID != old.UID }) {
			return errors.Join(err, errors.New("there is none"))
		}
		_, err = s.Rig.Processes(ctx, old, rig.First)
		return err
	})
	started := time.Now()
	s.AwaitHealth("to have "+old.Name+" serve", func(h api.Health) bool {
		return slices.ContainsFunc(h.Instances, func(i api.Instance) bool { return i.Name == old.Name && i.Role != "" })
	})
	whole, copying = time.Since(pushed), time.Since(started)
	s.Settle()
	return whole, copying
}
