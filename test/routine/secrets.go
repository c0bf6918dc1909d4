package routine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/ledger"
)

// These scenarios change passwords and certificates under a cluster that must not notice.
var _ = register([]Scenario{
	{Name: "rotation", Quick: true, spec: "instances: 2", play: (*scene).rotatePasswords},
	{Name: "host-names", spec: "instances: 2", images: []string{image.PgBouncer}, play: (*scene).verifyEveryName},
	{Name: "renewal", spec: "instances: 2", play: (*scene).renewCertificates},
	{Name: "leaked-authority", spec: "instances: 2", play: (*scene).replaceAuthority},
	{Name: "own-certificate", spec: "instances: 2", play: (*scene).bringCertificate},
})

func (s *scene) secretData(name string) (data map[string][]byte) {
	s.Await("Secret "+name, func(ctx context.Context) error {
		secret, err := s.Rig.Kube.CoreV1().Secrets(s.Cluster.Namespace).Get(ctx, name, metav1.GetOptions{})
		data = secret.Data
		return err
	})
	return data
}

// writeSecret sets those keys, and creates the Secret if need be.
func (s *scene) writeSecret(name string, data map[string][]byte) {
	secrets := s.Rig.Kube.CoreV1().Secrets(s.Cluster.Namespace)
	s.Await("a write to Secret "+name, func(ctx context.Context) error {
		secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			_, err = secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, metav1.CreateOptions{})
			return err
		}
		maps.Copy(secret.Data, data)
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		return err
	})
}

func (s *scene) deleteSecret(name string) {
	s.Kubectl("delete", "secret", name, "--namespace", s.Cluster.Namespace)
}

func (s *scene) awaitLogin(target ledger.Target) {
	s.Await(fmt.Sprintf("%s to let %s in", target.Name, target.User), func(ctx context.Context) error {
		_, err := target.Query(ctx, "SELECT 1")
		return err
	})
}

// reread is an application that reads its Secret again.
func (s *scene) reread() {
	s.Do(func() error { return s.Clients.Reconnect(s.Ctx) })
	s.write(s.Primary)
}

func (s *scene) rotatePasswords() {
	started, mine := s.started(), s.Cluster.Name+"-mine"
	s.commit("roles: {Night Clerk: {connectionSecret: " + s.Cluster.Name + "-clerk, password: {secret: " + mine + "}}}")
	s.said("waits for Secret " + mine)
	clerk := s.Clients.At(s.Primary)
	clerk.User = "Night Clerk"
	var slowest time.Duration
	for _, password := range []string{"first", `it's "$2" \ @:/%`, "third"} {
		old, begun := clerk, time.Now()
		clerk.Password = password
		s.writeSecret(mine, map[string][]byte{names.KeyPassword: []byte(password)})
		s.awaitLogin(clerk)
		slowest = max(slowest, time.Since(begun))
		_, err := old.Query(s.Ctx, "SELECT 1")
		s.expect(err != nil, "the password before %q still works", password)
	}
	s.note("the slowest rotation took %.1f s", slowest.Seconds())
	s.expect(string(s.secretData(s.Cluster.Name + "-clerk")[names.KeyPassword]) == clerk.Password, "the connection Secret did not follow")
	s.deleteSecret(mine)
	s.said("without Secret " + mine)
	s.Hold(temptation)
	s.awaitLogin(clerk)

	s.writeSecret(s.Cluster.AppSecret(), map[string][]byte{names.KeyPassword: []byte("rotated")})
	app := s.Clients.At(s.Primary)
	app.Password = "rotated"
	s.awaitLogin(app)
	s.reread()
	s.expectUndisturbed()
	s.expectNoRestartSince(started)
}

func (s *scene) verifyEveryName() {
	c, started := s.Cluster, s.started()
	extra, pooled := c.Name+"-old", c.Name+"-pool"
	s.commit(fmt.Sprintf("{pooler: {image: %q, instances: 1}, services: {%s: {hosts: {db.example.com: true}}, %s: {to: pooler, hosts: {pool.example.com: true}}}}",
		image.PgBouncer, extra, pooled))
	verify := func(host, address string, dial ledger.Dial) {
		login := s.Clients.Login
		login.TLS = login.TLS.Clone()
		login.TLS.ServerName = host
		s.awaitLogin(login.At(host, address, dial))
	}
	for service, hosts := range map[string][]string{
		c.ReadWrite(): nil, c.ReadOnly(): nil, c.Read(): nil, c.Pooler(): nil, extra: {"db.example.com"}, pooled: {"pool.example.com"},
	} {
		var address string
		s.Await("the address of "+service, func(ctx context.Context) (err error) {
			address, err = s.Rig.ServiceIP(ctx, c.Namespace, service)
			return err
		})
		for _, host := range append(hosts, service, service+"."+c.Namespace, service+"."+c.Namespace+".svc", service+"."+c.Namespace+".svc.cluster.local") {
			verify(host, address, s.Node(s.Primary).Dial)
		}
	}
	for _, pod := range s.Pods() {
		verify(c.ServerName(), pod.IP, s.Rig.Lab.Dial)
		verify(pod.Name+"."+c.ServerName(), pod.IP, s.Rig.Lab.Dial)
	}
	s.expectUndisturbed()
	s.expectNoRestartSince(started)
}

// awaitShown waits until every instance shows a certificate that passes the check, to a client that verifies it.
func (s *scene) awaitShown(what string, check func(*x509.Certificate) bool) {
	for _, pod := range s.Pods() {
		target := s.Clients.At(pod)
		target.TLS = target.TLS.Clone()
		target.TLS.VerifyConnection = func(state tls.ConnectionState) error {
			return unless(check(state.PeerCertificates[0]), "it shows one by %s until %s", state.PeerCertificates[0].Issuer, state.PeerCertificates[0].NotAfter)
		}
		s.Await(pod.Name+" to show "+what, func(ctx context.Context) error {
			_, err := target.Query(ctx, "SELECT 1")
			return err
		})
	}
}

// awaitAuthorities waits until the application's Secret carries the right ones, and has the application read it.
func (s *scene) awaitAuthorities(enough func(bundle []byte) bool) {
	s.Await("other authorities in "+s.Cluster.AppSecret(), func(context.Context) error {
		return unless(enough(s.secretData(s.Cluster.AppSecret())[names.KeyCACert]), "they are not there yet")
	})
	s.reread()
}

// shorten has the signer sign a certificate anew, with the same key and that little time left.
func (s *scene) shorten(pair, signer pki.Pair, left time.Duration) (short []byte) {
	s.Do(func() error {
		own, err := tls.X509KeyPair(pair.Cert, pair.Key)
		if err != nil {
			return err
		}
		by, err := tls.X509KeyPair(signer.Cert, signer.Key)
		if err != nil {
			return err
		}
		own.Leaf.NotAfter = time.Now().Add(left)
		der, err := x509.CreateCertificate(rand.Reader, own.Leaf, by.Leaf, own.Leaf.PublicKey, by.PrivateKey)
		short = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
		return err
	})
	return short
}

// redial breaks replication off, which must come back with the certificates as they are now.
func (s *scene) redial() {
	s.superuser(s.Primary, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_replication")
	s.expectUndisturbed()
}

func (s *scene) renewCertificates() {
	const left = 80 * time.Second
	started := s.started()
	stored, mounted := s.secretData(s.Cluster.CASecret()), s.secretData(s.Cluster.TLSSecret())
	authority := pki.Pair{Cert: stored[names.KeyCACert], Key: stored[names.KeyCAKey]}
	member := pki.Pair{Cert: mounted[names.KeyCert], Key: mounted[names.KeyKey]}
	var first *x509.Certificate
	s.awaitShown("any certificate", func(shown *x509.Certificate) bool { first = shown; return true })

	s.writeSecret(s.Cluster.TLSSecret(), map[string][]byte{names.KeyCert: s.shorten(member, authority, left)})
	s.awaitShown("a new certificate", func(shown *x509.Certificate) bool { return shown.NotAfter.After(first.NotAfter) })
	s.redial()

	end := time.Now().Add(left)
	s.writeSecret(s.Cluster.CASecret(), map[string][]byte{names.KeyCACert: s.shorten(authority, authority, left)})
	s.awaitAuthorities(func(bundle []byte) bool { return bytes.Count(bundle, []byte("BEGIN")) > 1 })
	s.redial()
	s.awaitShown("one of the new authority", func(shown *x509.Certificate) bool { return !bytes.Equal(shown.AuthorityKeyId, first.AuthorityKeyId) })
	s.redial()
	s.Hold(time.Until(end) + temptation)
	s.redial()
	s.expectNoRestartSince(started)
	s.meetNewPod()
}

func (s *scene) replaceAuthority() {
	started, authority := s.started(), s.newAuthority()
	s.writeSecret(s.Cluster.CASecret(), pki.Authorities{Signer: authority.Pair}.Data())
	s.awaitAuthorities(func(bundle []byte) bool { return bytes.Contains(bundle, authority.Cert) })
	s.awaitShown("one of the new authority", func(shown *x509.Certificate) bool { return shown.Issuer.CommonName == theirIssuer })
	s.redial()
	s.expectNoRestartSince(started)
	s.meetNewPod()
}

const theirIssuer = "their issuer"

func (s *scene) newAuthority() *pki.Authority {
	authority, err := pki.NewAuthority(theirIssuer, time.Now())
	s.Do(func() error { return err })
	return cmp.Or(authority, &pki.Authority{})
}

// meetNewPod makes a pod that knows only the latest authority. The controllers and the peer have run all along.
func (s *scene) meetNewPod() {
	s.Do(func() error { return s.Rig.Delete(s.Ctx, s.Standbys[0]) })
	s.Hold(temptation)
	s.expectNoFailover()
	s.operate(api.Switchover, "instance: "+s.Standbys[0].Name)
}

func (s *scene) bringCertificate() {
	started, theirs, issuer := s.started(), s.Cluster.Name+"-theirs", s.newAuthority()
	issue := func(commonName, host string) {
		s.Do(func() error {
			pair, err := issuer.Issue(commonName, []string{host}, time.Now())
			s.writeSecret(theirs, map[string][]byte{names.KeyCert: pair.Cert, names.KeyKey: pair.Key, names.KeyCACert: issuer.Cert})
			return errors.Join(err, s.Err)
		})
	}
	named := func(commonName string) func(*x509.Certificate) bool {
		return func(shown *x509.Certificate) bool { return shown.Subject.CommonName == commonName }
	}
	host := pki.Host(s.Cluster.Cluster)

	s.commit("tls: {secret: " + theirs + "}")
	s.said("waits for Secret " + theirs)
	issue("wrong", "db.example.com")
	s.said("lacks the DNS name " + host)
	s.redial()
	issue("first", host)
	s.awaitAuthorities(func(bundle []byte) bool { return bytes.Contains(bundle, issuer.Cert) })
	s.Hold(pki.Overlap)
	s.awaitShown("their certificate", named("first"))
	s.redial()
	s.Hold(pki.Overlap)
	s.awaitAuthorities(func(bundle []byte) bool { return bytes.Equal(bundle, issuer.Cert) })

	issue("second", host)
	s.awaitShown("their next certificate", named("second"))
	s.deleteSecret(theirs)
	s.said("without Secret " + theirs)
	s.redial()
	s.expectNoRestartSince(started)

	s.operate(api.Rebuild, "instance: "+s.Standbys[0].Name)
	s.expectNoFailover()
	s.operate(api.Switchover, "instance: "+s.Standbys[0].Name)
	s.Settle()
	s.awaitShown("their certificate still", named("second"))
}
