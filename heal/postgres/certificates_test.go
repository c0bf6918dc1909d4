package postgres

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

func (n *node) certify(mount pki.Mount) {
	n.t.Helper()
	if !got(n.Certify(mount, time.Now()))(n.t) || got(n.Certify(mount, time.Now()))(n.t) {
		n.t.Error("Certify misjudges what changed")
	}
	if n.Server != nil {
		n.Recertify()
	}
}

// reach tries until the primary has read its files, and says how the last try ended.
func (n *node) reach(primary *node, want string) {
	n.t.Helper()
	for ctx := n.ctx(); ; {
		u := Upstream{Address: primary.Listen, Name: "probe"}
		_, err := n.run(ctx, "", "psql", "--dbname", n.conninfo(u, keyFile), "--no-psqlrc", "--command", "select")
		if err == nil && want == "" || err != nil && want != "" && strings.Contains(err.Error(), want) {
			return
		}
		if pause(ctx, 20*time.Millisecond) != nil {
			n.t.Fatalf("got %v, want %q", err, want)
		}
	}
}

func TestCertificatesChangeUnderAServer(t *testing.T) {
	all := nodes(t, newest, 3)
	a, b, c := all[0], all[1], all[2]
	a.start(Primary, alone)
	b.clone(a, 1)
	issue := func(by *pki.Authority, host string) pki.Pair {
		return got(by.Issue(names.MemberIdentity, []string{host}, time.Now()))(t)
	}
	// An authority that is renewed keeps its name.
	old := got(os.ReadFile(a.path(authorityFile)))(t)
	next, theirs := got(pki.NewAuthority("shop", time.Now()))(t), got(pki.NewAuthority("theirs", time.Now()))(t)
	host := pki.Host(a.Cluster)
	mount := pki.Mount{Authorities: pki.Join(old, next.Cert), Member: issue(next, host), Server: issue(theirs, host), Clients: theirs.Cert}

	a.certify(mount)
	b.reach(a, "certificate verify failed")
	b.certify(mount)
	b.reach(a, "")
	a.sql("select pg_terminate_backend(pid, 5000) from pg_stat_replication")
	a.sql("create table public.t ()")
	b.await("to_regclass('public.t') is not null")
	c.certify(mount)
	c.clone(a, 1)

	// The user's authority vouches for no member, and for no server of another name.
	forged := mount
	forged.Member = issue(theirs, host)
	c.certify(forged)
	c.reach(a, "unknown ca")
	elsewhere := mount
	elsewhere.Server = issue(theirs, "cart-rw.prod.svc")
	a.certify(elsewhere)
	b.reach(a, "does not match host name")

	must(t, b.CutOff(b.ctx(), b.behind(a, 1)))
	mount.Member = issue(next, host)
	if b.certify(mount); len(got(filepath.Glob(b.path(upstreamKeys)))(t)) > 0 {
		t.Error("a renewal brought back the key that the fence deleted")
	}
}
