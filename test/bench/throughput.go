package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

const throughputWindow = 15 * time.Second

// ownSettings lists what pgkeel has configured, apart from the paths of its pod.
const ownSettings = `SELECT string_agg(format('%s = %L', name, setting), '; ') FROM pg_file_settings WHERE setting NOT LIKE '/%'`

// barePod is the stock image with those settings, on a volume of the same kind, with no agent and no Service.
const barePod = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bare, namespace: default}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 4Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: default, labels: {app: bare}}
spec:
  securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
  terminationGracePeriodSeconds: 1
  volumes: [{name: data, persistentVolumeClaim: {claimName: bare}}]
  containers:
    - name: postgres
      image: postgres:%d
      env: [{name: SETTINGS, value: %q}, {name: CERT, value: %q}, {name: KEY, value: %q}, {name: PGDATA, value: /data/pg}]
      volumeMounts: [{name: data, mountPath: /data}]
      readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
      command: [bash, -ec]
      args:
        - |
          umask 077
          initdb --username=bare --pwfile=<(echo bare) --auth=scram-sha-256 --data-checksums --locale=C.UTF-8
          cd $PGDATA
          echo "$CERT" > server.crt; echo "$KEY" > server.key; echo "$SETTINGS" | tr ';' '\n' > postgresql.conf
          echo 'hostssl all all all scram-sha-256' > pg_hba.conf
          exec postgres -k /data
`

// Throughput runs pgbench through the read-write Service of one instance, in turns with bare PostgreSQL.
func Throughput(ctx context.Context, r *rig.Rig, runs int, out io.Writer) error {
	_, _ = fmt.Fprintln(out, "creating one instance, and bare PostgreSQL with its settings")
	s := stage(ctx, r, rig.Shape{Name: "single", Instances: 1, Major: Major})
	var doors [2]door
	s.Do(func() (err error) {
		doors[0], err = pgkeel{r, s.Cluster}.door(ctx)
		return errors.Join(err, r.AwaitRouting(ctx))
	})
	doors[1] = startBare(s)
	var loads [2]*pgbench
	for i := range loads {
		s.Do(func() (err error) {
			loads[i], err = preparePgbench(ctx, r, doors[i])
			return err
		})
	}
	var sums [2]float64
	for run := 1; run <= runs && s.Err == nil; run++ {
		rates := [2]float64{rateOf(s, loads[0]), rateOf(s, loads[1])}
		sums[0], sums[1] = sums[0]+rates[0], sums[1]+rates[1]
		_, _ = fmt.Fprintf(out, "run %d  pgkeel %.0f tps  bare %.0f tps  %.0f%% so far\n", run, rates[0], rates[1], 100*sums[0]/sums[1])
	}
	s.Explain()
	s.Lift()
	return s.Err
}

func startBare(s *rig.Scene) (d door) {
	s.OnLift(func() { s.Kubectl("delete", "pod,pvc", "bare", "--namespace=default", "--ignore-not-found") })
	s.Do(func() error {
		settings, err := s.Cluster.Superuser(s.Ctx, s.Primary, ownSettings)
		if err != nil {
			return err
		}
		tls, err := instanceSecret(s)
		if err != nil {
			return err
		}
		return s.Rig.Apply(s.Ctx, fmt.Sprintf(barePod, Major, settings, tls[names.KeyCert], tls[names.KeyKey]))
	})
	d.User, d.Password, d.Database = "bare", "bare", "postgres"
	s.Await("bare PostgreSQL", func(ctx context.Context) error {
		pods, err := s.Rig.Pods(ctx, "default", "app=bare", "postgres")
		if err = errors.Join(err, rig.AllReady(pods, 1)); err == nil {
			d.ip = pods[0].IP
		}
		return err
	})
	return d
}

func rateOf(s *rig.Scene, load *pgbench) (rate float64) {
	s.Do(func() (err error) {
		defer load.start(s.Ctx, s.Rig.Lab.Nodes()[0], 4)()
		if err := rig.Sleep(s.Ctx, throughputWindow); err != nil {
			return err
		}
		rate, err = load.rate()
		return err
	})
	return rate
}
