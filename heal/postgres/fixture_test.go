package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
	"github.com/pgkeel/pgkeel/test/need"
)

const (
	password = `it's a \ "password"`
	patience = time.Minute
	nobody   = 65534
)

var (
	bins    = map[int]string{}
	prepare sync.Once
)

// binDir fetches every version, then gives up root, as which PostgreSQL does not run.
func binDir(t *testing.T, major int) string {
	t.Helper()
	prepare.Do(func() {
		for major := oldest; major <= newest; major++ {
			bins[major] = need.Postgres(t, major)
		}
		if os.Geteuid() == 0 {
			must(t, errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody), os.Setenv("HOME", os.TempDir())))
		}
		must(t, AdoptOrphans())
	})
	if bins[major] == "" {
		return need.Postgres(t, major)
	}
	return bins[major]
}

func eachVersion(t *testing.T, test func(*testing.T, int)) {
	for major := oldest; major <= newest; major++ {
		t.Run(strconv.Itoa(major), func(t *testing.T) { test(t, major) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

// node is an instance on a loopback address of its own.
type node struct {
	*Instance
	*Server
	t       *testing.T
	ordinal int
}

// nodes makes instances of one cluster. The first has data, with its WAL elsewhere.
func nodes(t *testing.T, major, count int) []*node {
	t.Helper()
	bin, cluster := binDir(t, major), names.Cluster{Namespace: "prod", Name: "shop"}
	authority := got(pki.NewAuthority("shop", time.Now()))(t)
	own := got(authority.Issue(names.MemberIdentity, []string{pki.Host(cluster)}, time.Now()))(t)
	listener := got(net.Listen("tcp", "127.0.0.2:0"))(t)
	must(t, listener.Close())

	var all []*node
	for ordinal := range count {
		dir := got(os.MkdirTemp("", "pg"))(t) // short enough for a socket
		n := &node{t: t, ordinal: ordinal, Instance: &Instance{
			Cluster: cluster, Bin: bin, Data: filepath.Join(dir, "data"), Run: dir,
			Listen: fmt.Sprintf("127.0.0.%d", ordinal+2), Port: listener.Addr().(*net.TCPAddr).Port, Log: t.Output(),
		}}
		if ordinal == 0 {
			n.WALDir = filepath.Join(dir, "wal")
		}
		t.Cleanup(func() {
			n.crash()
			must(t, os.RemoveAll(dir))
		})
		must(t, n.Prepare(t.Context()))
		got(n.Certify(pki.Mount{Authorities: authority.Cert, Member: own}, time.Now()))(t)
		all = append(all, n)
	}
	must(t, all[0].Init(t.Context()))
	return all
}

func (n *node) ctx() context.Context {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	return ctx
}

func (n *node) start(role Role, c Config) {
	n.t.Helper()
	n.Server = got(n.Start(n.ctx(), role, c))(n.t)
	must(n.t, n.Ready())
	session := n.Session()
	defer session.Close()
	must(n.t, session.KeepSlots(n.ctx(), map[string]record.LSN{Slot(0): 0, Slot(1): 0, Slot(2): 0}))
}

func (n *node) crash() {
	if n.Server != nil {
		n.Kill()
		n.Wait()
	}
}

func (n *node) name(term record.Term) string {
	return record.StandbyName(record.MemberID("m"+strconv.Itoa(n.ordinal)), term)
}

func (n *node) behind(primary *node, term record.Term) Config {
	return Config{Upstream: &Upstream{Address: primary.Listen, Term: term, Name: n.name(term), Slot: Slot(n.ordinal)}}
}

func (n *node) clone(primary *node, term record.Term) {
	n.t.Helper()
	c := n.behind(primary, term)
	must(n.t, n.Reach(n.ctx(), *c.Upstream, false))
	reached := 0
	must(n.t, n.Clone(n.ctx(), *c.Upstream, func(percent int) { reached = percent }))
	if reached == 0 {
		n.t.Error("the clone told of no progress")
	}
	n.start(Standby, c)
}

func (n *node) sql(sql string, args ...any) {
	n.t.Helper()
	session := n.Session()
	defer session.Close()
	must(n.t, session.exec(n.ctx(), sql, args...))
}

func (n *node) value(sql string) string {
	n.t.Helper()
	session := n.Session()
	defer session.Close()
	return got(row[struct{ Text string }](n.ctx(), session, "select ("+sql+")::text"))(n.t).Text
}

func (n *node) await(question string) {
	n.t.Helper()
	session := n.Session()
	defer session.Close()
	if err := session.await(n.ctx(), "select coalesce(("+question+"), false)"); err != nil {
		n.t.Fatalf("%s: %v", question, err)
	}
}

func (n *node) end() record.Position {
	n.t.Helper()
	end, _, err := n.WAL().End()
	must(n.t, err)
	return end
}

var alone = Config{Quorum: &Quorum{}}
