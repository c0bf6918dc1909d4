package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

const (
	// The machine's speed drifts, so many short turns compare better than a few long ones.
	turnLength = 5 * time.Second
	// turnsPerRun is how often each side runs.
	turnsPerRun       = 4
	throughputClients = 4
)

// ownSettings lists what pgkeel has configured, apart from the paths of its pod.
const ownSettings = `SELECT string_agg(format('%s = %L', name, setting), '; ') FROM pg_file_settings WHERE setting NOT LIKE '/%'`

// barePod is the stock image with those settings and no agent. All that is not pgkeel's doing is the same: the node,
// the kind of volume, TLS, a Service, and the seccomp filter that the namespace demands.
const barePod = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bare, namespace: %[1]s}
spec: {storageClassName: %[2]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 4Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: bare, namespace: %[1]s}
spec: {selector: {app: bare}, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: %[1]s, labels: {app: bare}}
spec:
  nodeSelector: {kubernetes.io/hostname: %[3]s}
  securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
  terminationGracePeriodSeconds: 1
  volumes: [{name: data, persistentVolumeClaim: {claimName: bare}}]
  containers:
    - name: postgres
      image: postgres:%[4]d
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      env: [{name: SETTINGS, value: %[5]q}, {name: CERT, value: %[6]q}, {name: KEY, value: %[7]q}, {name: PGDATA, value: /data/pg}]
      volumeMounts: [{name: data, mountPath: /data}]
      startupProbe: {tcpSocket: {port: 5432}, periodSeconds: 1, failureThreshold: 120}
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

// side is one of two things to compare. Its pods are scraped in each of its turns.
type side struct {
	name    string
	load    *pgbench
	scraped []rig.Pod
}

// Throughput runs pgbench through the read-write Service: of one instance in turns with bare PostgreSQL, and then
// of three with quorum commit in turns with commits that wait for no standby.
func Throughput(ctx context.Context, r *rig.Rig, runs int, out io.Writer) error {
	_, _ = fmt.Fprintln(out, "creating one instance, and bare PostgreSQL with its settings")
	s := stage(ctx, r, rig.Shape{Name: "single", Instances: 1, Major: Major})
	bare := side{name: "bare", load: loadOf(s, startBare(s))}
	compare(s, runs, out, side{"pgkeel", loadOf(s, doorOf(s)), s.Pods()}, bare)
	s.Explain()
	if s.Lift(); s.Err != nil {
		return s.Err
	}

	_, _ = fmt.Fprintln(out, "creating three instances")
	if s = stage(ctx, r, rig.Shape{Name: "quorum", Instances: 3, Major: Major}); s.Err != nil {
		return s.Err
	}
	if quorum := loadOf(s, doorOf(s)); s.Err == nil {
		hasty := &pgbench{program: quorum.program, door: quorum.door, options: "-c synchronous_commit=local"}
		compare(s, runs, out, side{"quorum", quorum, s.Pods()}, side{"asynchronous", hasty, s.Pods()})
	}
	s.Explain()
	return s.Err
}

func doorOf(s *rig.Scene) (d door) {
	s.Do(func() (err error) {
		d, err = pgkeel{s.Rig, s.Cluster}.door(s.Ctx)
		return err
	})
	return d
}

func loadOf(s *rig.Scene, d door) (load *pgbench) {
	s.Do(func() error { return s.Rig.AwaitRouting(s.Ctx) })
	s.Do(func() (err error) {
		load, err = preparePgbench(s.Ctx, s.Rig, d)
		return err
	})
	return load
}

func startBare(s *rig.Scene) (d door) {
	s.OnLift(func() {
		s.Kubectl("delete", "pod,pvc,service", "bare", "--namespace", rig.Namespace, "--ignore-not-found")
	})
	s.Do(func() error {
		settings, unread := s.Cluster.Superuser(s.Ctx, s.Primary, ownSettings)
		claim, unclaimed := s.Rig.Kube.CoreV1().PersistentVolumeClaims(rig.Namespace).Get(s.Ctx, names.Claim(s.Primary.Name), metav1.GetOptions{})
		tls, err := instanceSecret(s)
		if err := errors.Join(unread, unclaimed, err); err != nil {
			return err
		}
		return s.Rig.Apply(s.Ctx, fmt.Sprintf(barePod, rig.Namespace, *claim.Spec.StorageClassName, s.Primary.Node, Major,
			settings, tls[names.KeyCert], tls[names.KeyKey]))
	})
	d.User, d.Password, d.Database = "bare", "bare", "postgres"
	s.Await("bare PostgreSQL", func(ctx context.Context) (err error) {
		d.ip, err = s.Rig.ServiceIP(ctx, rig.Namespace, "bare")
		return errors.Join(err, s.Rig.LeadsTo(ctx, rig.Namespace, "bare", "bare"))
	})
	return d
}

// compare warms both sides up, and then gives them turns in the order a, b, b, a, which cancels a steady drift.
func compare(s *rig.Scene, runs int, out io.Writer, a, b side) {
	sides := [2]side{a, b}
	takeTurn(s, a)
	takeTurn(s, b)
	var totals [2]float64
	for run := 1; run <= runs; run++ {
		var rates [2]float64
		for turn := range 2 * turnsPerRun {
			i := (turn + 1) / 2 % 2
			rates[i] += takeTurn(s, sides[i]) / turnsPerRun
		}
		if s.Err != nil {
			return
		}
		totals[0], totals[1] = totals[0]+rates[0], totals[1]+rates[1]
		_, _ = fmt.Fprintf(out, "run %d  %s %.0f tps  %s %.0f tps  %.0f%%, and %.0f%% so far\n",
			run, a.name, rates[0], b.name, rates[1], 100*rates[0]/rates[1], 100*totals[0]/totals[1])
	}
}

func takeTurn(s *rig.Scene, of side) (rate float64) {
	s.Do(func() (err error) {
		defer of.load.start(s.Ctx, s.Rig.Elsewhere(s.Pods()), throughputClients)()
		end := time.Now().Add(turnLength)
		for _, pod := range of.scraped {
			if _, err := s.Rig.Scrape(s.Ctx, pod, names.MetricsPort); err != nil {
				return err
			}
		}
		if err := rig.Sleep(s.Ctx, time.Until(end)); err != nil {
			return err
		}
		rate, err = of.load.rate()
		return err
	})
	return rate
}
