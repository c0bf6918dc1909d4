// Package pooler owns the process that is PgBouncer's parent in a pooler's pod, and what instances tell it.
// It follows the instances' own word of who is the primary, so it needs no controller and commands nothing.
//
//	client ─TLS─▶ PgBouncer ─socket─▶ relay ─TLS─▶ the primary's PostgreSQL
//	                                    ▲
//	                                  gate ◀─notices─ each instance's Desk
package pooler

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/policy/bouncer"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

const (
	// tick is how often the pooler reads its mounts and looks at PgBouncer.
	tick = time.Second
	// A pod that must go takes clients until its Service has surely dropped it, and serves them for a while longer
	// in case they leave by themselves. With stopPatience for open transactions that fits its grace period.
	leastLinger  = 3 * time.Second
	mostLinger   = 20 * time.Second
	stopPatience = 30 * time.Second
	// mostDefiance is how long PgBouncer may fail its console before the container is left to be restarted.
	mostDefiance = time.Minute
)

// Options say where a pooler finds everything.
type Options struct {
	Cluster names.Cluster
	Program string
	// Instances is the host name that leads to them.
	Instances string
	// Secrets and Settings are the mounts of Cluster.PoolerSecret and of the ConfigMap. Run is for the pooler's own files.
	Secrets, Settings, Run string
	Listen                 string
	Ports                  Ports
}

// Ports are those of the pooler, and those of the instances.
type Ports struct{ Clients, Probe, Postgres, Desk int }

// InPod are the options in a pod as pgkeel renders it.
func InPod(cluster names.Cluster) Options {
	return Options{
		Cluster: cluster, Program: "pgbouncer", Instances: cluster.ServerName(), Listen: "*",
		Secrets: names.TLSDir, Settings: names.PoolerDir, Run: names.RunDir,
		Ports: Ports{Clients: names.PostgresPort, Probe: names.ProbePort, Postgres: names.PostgresPort, Desk: names.PoolerPort},
	}
}

type pooler struct {
	Options
	gate      *gate
	instances *instances
	pgbouncer *pgbouncer
	// linking is for the instances' agents, and verifying for their PostgreSQL.
	linking   link.Renewable
	verifying atomic.Pointer[tls.Config]
	ready     atomic.Bool

	// wanted is the last that could be read, and applied what PgBouncer has.
	wanted, applied config
	paused          bool
}

// Run runs PgBouncer. When the context ends it lets the clients finish, and returns.
func Run(terminated context.Context, options Options) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(terminated))
	defer cancel()
	p := &pooler{Options: options, gate: newGate()}
	defer p.gate.steer(course{})
	if err := p.read(); err != nil {
		return err
	}
	p.instances = &instances{
		port: p.Ports.Desk, credentials: p.linking.Config(), words: &p.gate.words, steer: p.gate.steer, links: map[string]*instance{},
	}
	if err := errors.Join(p.write(p.wanted, nil), p.serveRelay(ctx), p.serveProbe(ctx)); err != nil {
		return err
	}
	var err error
	if p.pgbouncer, err = start(ctx, options); err != nil {
		return err
	}
	defer p.pgbouncer.stop(stopPatience)
	go p.instances.find(ctx, p.Instances)
	return p.loop(terminated)
}

func (p *pooler) loop(terminated context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for going, obeyed := time.Duration(0), time.Now(); ; {
		c, changed := p.gate.look()
		clients, err := p.tend(c)
		switch {
		case err == nil:
			obeyed = time.Now()
		case time.Since(obeyed) > mostDefiance:
			return fmt.Errorf("giving PgBouncer up: %w", err)
		case p.applied.Mode != "": // until then it is starting
			slog.Warn("PgBouncer does not obey", "error", err)
		}
		// Readiness ignores the primary: without one clients are to wait, and a change of endpoints would delay kube-proxy.
		p.ready.Store(err == nil && p.instances.met.Load() && terminated.Err() == nil)
		if going >= mostLinger || going >= leastLinger && clients == 0 {
			return nil
		}
		select {
		case <-p.pgbouncer.alive.Done():
			return context.Cause(p.pgbouncer.alive)
		case <-changed:
		case <-ticker.C:
			if terminated.Err() != nil {
				going += tick
			}
			if err := p.read(); err != nil {
				slog.Warn("keeping the configuration", "error", err)
			}
		}
	}
}

// tend brings PgBouncer in line with the course and the configuration, and counts its clients.
//
// In a pause, PgBouncer closes each connection as its transaction ends, and the next one waits at the gate. Its own
// PAUSE would break off the logins under way, after which it turns clients away.
func (p *pooler) tend(c course) (clients int, err error) {
	if pause := c.pause != ""; pause != p.paused {
		seconds := p.wanted.tunable()[lifetime]
		if pause {
			seconds = "0"
		}
		if err := p.pgbouncer.set(lifetime, seconds); err != nil {
			return 0, err
		}
		p.paused = pause
	}
	if !p.paused && !reflect.DeepEqual(p.wanted, p.applied) {
		if err := p.configure(p.pgbouncer, p.wanted); err != nil {
			return 0, err
		}
		p.applied = p.wanted
	}
	return p.pgbouncer.clients()
}

// read takes up the mounts, whole or not at all.
func (p *pooler) read() error {
	mount, err1 := pki.ReadMount(os.DirFS(p.Secrets))
	password, err2 := os.ReadFile(filepath.Join(p.Secrets, names.KeyPassword))
	stored, err3 := os.ReadFile(filepath.Join(p.Settings, names.KeyPooler))
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	if len(password) == 0 {
		return fmt.Errorf("the Secret %s has an empty password", p.Cluster.PoolerSecret())
	}
	settings, err1 := bouncer.Parse(stored)
	linking, err2 := link.Credentials(p.Cluster, mount.Authorities, mount.Member)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(mount.ServerAuthorities())
	p.linking.Set(linking)
	p.verifying.Store(&tls.Config{MinVersion: tls.VersionTLS12, RootCAs: authorities, ServerName: pki.Host(p.Cluster)})
	p.wanted = config{Settings: settings, shown: mount.Shown(time.Now()), authorities: mount.Clients, password: string(password)}
	return nil
}

func (p *pooler) serveRelay(ctx context.Context) error {
	socket := filepath.Join(p.path(relayDir), fmt.Sprint(".s.PGSQL.", names.PostgresPort))
	// What an earlier container left would be in the way.
	if err := errors.Join(os.RemoveAll(socket), os.MkdirAll(p.path(relayDir), 0o700)); err != nil {
		return err
	}
	listener, err := link.ListenUntil(ctx, "unix", socket)
	if err == nil {
		go (&relay{gate: p.gate, port: p.Ports.Postgres, verify: p.verifying.Load, grace: refusalGrace}).serve(ctx, listener)
	}
	return err
}

func (p *pooler) serveProbe(ctx context.Context) error {
	listener, err := link.ListenUntil(ctx, "tcp", net.JoinHostPort(strings.TrimPrefix(p.Listen, "*"), strconv.Itoa(p.Ports.Probe)))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+names.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if !p.ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // the kubelet notices if it ends
	return nil
}
