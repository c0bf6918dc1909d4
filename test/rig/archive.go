package rig

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/s3"
)

const (
	// StoreSecret is the Secret that holds the store's keys.
	StoreSecret = "s3"

	bucketPrefix = "pg"
)

// Store is the gate as a spec names it, in one line of YAML.
func (g *Gate) Store() string {
	return fmt.Sprintf("{url: 's3://%s/%s', endpoint: %q, credentials: {secret: %s}}", s3.Bucket, bucketPrefix, g.Endpoint, StoreSecret)
}

// GiveStoreKeys creates StoreSecret, as an administrator would.
func (r *Rig) GiveStoreKeys(ctx context.Context) error {
	return r.ApplySecret(ctx, StoreSecret, map[string]string{"AWS_ACCESS_KEY_ID": s3.ID, "AWS_SECRET_ACCESS_KEY": s3.Secret})
}

// ApplySecret creates or replaces a Secret beside the clusters.
func (r *Rig) ApplySecret(ctx context.Context, name string, data map[string]string) error {
	secret := corev1ac.Secret(name, Namespace).WithStringData(data)
	_, err := r.Kube.CoreV1().Secrets(Namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: "lab", Force: true})
	return err
}

// Survey is what the bucket holds of the cluster. It reads the store past any gate.
func (c *Cluster) Survey(ctx context.Context) (archiver.Survey, error) {
	store, err := c.rig.store(ctx)
	if err != nil {
		return archiver.Survey{}, err
	}
	program := filepath.Join(c.rig.Root, "bin", path.Base(names.ImageArchiver))
	return archiver.Client{Program: program, Cluster: c.Cluster, Store: store.Store(bucketPrefix), Keys: store.Keys()}.Survey(ctx)
}

// AwaitArchived waits until all that the primary has written so far can be restored, and returns the cluster's
// present life in the bucket.
func (s *Scene) AwaitArchived() (life archiver.Life) {
	var written record.LSN
	s.Do(func() error {
		// Otherwise the segment would be closed only by the clock.
		text, err := s.Cluster.Superuser(s.Ctx, s.Primary, "SELECT pg_switch_wal() - '0/0' - 1")
		_, unread := fmt.Sscan(text, (*uint64)(&written))
		return errors.Join(err, unread)
	})
	health := s.AwaitHealth("to have a backup", func(h api.Health) bool { return h.Archive != nil && !h.Archive.RestorableFrom.IsZero() })
	s.Await(fmt.Sprintf("the archive of %s to reach %s", s.Cluster.Name, written), func(ctx context.Context) error {
		survey, err := s.Cluster.Survey(ctx)
		for _, life = range survey.Lives {
			if life.String() == health.Archive.Life && life.Window().UntilLSN >= written {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("it holds %+v", survey), Sleep(ctx, 4*pollInterval))
	})
	return life
}

// ExpectRows fails unless a pod of a cluster that was restored from this one has those of this one's rows.
func (s *Scene) ExpectRows(restored *Clients, pod Pod, rows []int64) {
	s.Do(func() error {
		missing, err := s.Clients.Ledger.Missing(s.Ctx, restored.At(pod), rows)
		if len(missing) > 0 {
			return &LostError{pod.Name, missing}
		}
		return err
	})
}
