//go:build linux

package controller_test

import (
	"bytes"
	"crypto/tls"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// with is the edit that adds lines to the spec.
func with(lines ...string) []string {
	return []string{"  instances: 3\n", "  instances: 3\n  " + strings.Join(lines, "\n  ") + "\n"}
}

// secret is a Secret's data, or nil.
func (s *site) secret(name string) map[string][]byte {
	secret, _ := s.kube.CoreV1().Secrets(s.shop.Namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	return secret.Data
}

func (s *site) putSecret(name string, data map[string][]byte) {
	secrets := s.kube.CoreV1().Secrets(s.shop.Namespace)
	secret, err := secrets.Get(s.t.Context(), name, metav1.GetOptions{})
	if secret.Name, secret.Data = name, data; err != nil {
		must(secrets.Create(s.t.Context(), secret, metav1.CreateOptions{}))
	} else {
		must(secrets.Update(s.t.Context(), secret, metav1.UpdateOptions{}))
	}
}

func (s *site) setPassword(secret, password string) {
	s.putSecret(secret, map[string][]byte{names.KeyPassword: []byte(password)})
}

func (s *site) ring() keyring.Ring {
	return must(keyring.Parse(s.secret(s.shop.Keyring())[names.KeyRing]))
}

func (s *site) awaitPassword(role, password string) {
	s.t.Helper()
	await(s.t, role+" to have the password "+password, func() bool { return s.ring().Passwords[role] == password })
}

func (s *site) awaitWarning(text string) {
	s.t.Helper()
	await(s.t, "a warning that says "+text, func() bool { return strings.Contains(s.get("pgc/shop", ".status.warnings[*]"), text) })
}

// amend pushes a spec, and answers it as heal.
func (s *site) amend(lines ...string) {
	s.t.Helper()
	before := s.accepted().Changed
	s.push(specFile, s.spec(with(lines...)...))
	await(s.t, "the spec to be accepted", func() bool { return s.accepted().Changed.After(before) })
	s.answer()
}

// expectIdle fails if a look at the cluster writes anything. The pods' last nudge may still be due, so it takes
// the first of several looks that is quiet.
func (s *site) expectIdle(wake string) {
	s.t.Helper()
	await(s.t, "a look that writes nothing", func() bool {
		before := s.writes.Load()
		s.kubectl("annotate --overwrite secret/" + wake + " example.com/touched=" + time.Now().Format(time.RFC3339Nano))
		s.settle()
		return s.writes.Load() == before
	})
}

func testRoleSecrets(t *testing.T, s *site) {
	const clerk = "roles: {clerk: {password: {secret: mine}}, night_shift: {}}"
	s.born(with(clerk, "secretLabels: {team: sales}", "backup: {url: 's3://b', credentials: {secret: s3}}")...)
	s.awaitWarning(`the password of role "clerk" waits for Secret mine`)
	s.awaitWarning("backup.credentials waits for Secret s3")
	s.want("secret/shop-night.shift", ".metadata.labels.team", "sales")
	if ring := s.ring(); len(ring.Passwords) != 2 || ring.Backup != nil || s.secret("shop-clerk") != nil {
		t.Errorf("before the Secrets: %+v", ring)
	}

	s.awaitField("pod/shop-2", ".metadata.name", "shop-2")
	s.setPassword("mine", "one")
	s.putSecret("s3", map[string][]byte{"AWS_ACCESS_KEY_ID": []byte("id\n"), "AWS_SECRET_ACCESS_KEY": []byte("key\n")})
	s.awaitField("pgc/shop", ".status.warnings", "")
	if ring := s.ring(); ring.Passwords["clerk"] != "one" || ring.Backup.Secret != "key" {
		t.Errorf("after the Secrets: %+v", ring)
	}
	await(t, "the pods to be nudged", func() bool { return s.get("pod/shop-2", `.metadata.annotations.pgkeel\.dev/refreshed`) != "" })
	s.setPassword("mine", "two")
	s.awaitField("secret/shop-clerk", ".data.password", "dHdv")
	s.setPassword("shop-app", "three")
	s.awaitPassword("app", "three")
	s.expectIdle("mine")

	s.stop()
	s.kubectl("delete secret mine s3")
	s.start()
	s.awaitWarning("stays as it was, without Secret mine")
	if ring := s.ring(); ring.Passwords["clerk"] != "two" || ring.Backup.ID != "id" {
		t.Errorf("without the Secrets: %+v", ring)
	}

	s.amend("roles: {night_shift: {drop: true}}")
	s.awaitField("secrets -l pgkeel.dev/cluster=shop", ".items[*].metadata.name", "shop-app shop-ca shop-clerk shop-keyring shop-tls")
	s.awaitPassword("clerk", "")
	s.want("secret/shop-app", ".metadata.labels.team", "")
}

func testOthersSecrets(t *testing.T, s *site) {
	s.setPassword("shop-app", "theirs")
	version := s.get("secret/shop-app", ".metadata.resourceVersion")
	s.push(specFile, s.spec())
	s.hear("Secret shop-app exists and pgkeel did not make it")

	s.push("clusters/cart.yaml", s.spec("name: shop", "name: cart"))
	s.hear("cart: Creating")
	s.born(with("roles: {app: {password: {secret: shop-app}}, thief: {password: {secret: cart-tls, key: ca.crt}}}", "tls: {secret: cart-tls}")...)
	s.awaitWarning(`"thief" waits for Secret cart-tls: pgkeel keeps that one to itself`)
	s.awaitWarning("the server certificate waits for Secret cart-tls: pgkeel keeps that one to itself")
	s.awaitPassword("app", "theirs")
	s.want("secret/shop-app", ".metadata.resourceVersion", version)

	s.kubectl("delete secret shop-app")
	s.awaitWarning("without Secret shop-app")
	s.amend("roles: {app: {}}")
	s.awaitField("secret/shop-app", ".data.password", "dGhlaXJz")
}

func testOptionalObjects(t *testing.T, s *site) {
	const all = "svc,deploy,netpol,pdb,secret,cm -l pgkeel.dev/cluster=shop"
	s.born()
	plain := s.get(all, ".items[*].metadata.name")
	s.kubectl("create service clusterip old-rw --tcp 5432")
	s.amend("pooler: {image: pgbouncer}", "networkPolicy: {}", "services: {old-rw: {}, outside: {to: ro, type: NodePort}}")
	s.awaitWarning("Service old-rw exists and pgkeel did not make it")
	s.want("svc/old-rw", ".spec.selector.app", "old-rw")
	s.awaitField("deployment/shop-pooler", ".spec.replicas", "2")
	if app, pooler := s.secret("shop-app"), s.secret("shop-pooler-tls"); !bytes.Contains(app["pooler-uri"], []byte("@shop-pooler.")) ||
		string(pooler[names.KeyPassword]) != s.ring().Passwords[names.PoolerRole] {
		t.Errorf("the pooler is at %s", app["pooler-uri"])
	}

	s.kubectl("delete svc/old-rw svc/outside netpol/shop secret/shop-pooler-tls")
	s.kubectl("scale deployment/shop-pooler --replicas 0")
	s.awaitField("svc/old-rw", `.metadata.labels.pgkeel\.dev/cluster`, "shop")
	s.awaitField("svc/outside", ".spec.type", "NodePort")
	s.awaitField("netpol/shop", ".metadata.name", "shop")
	s.awaitField("secret/shop-pooler-tls", ".metadata.name", "shop-pooler-tls")
	s.awaitField("deployment/shop-pooler", ".spec.replicas", "2")
	s.kubectl(`patch netpol/shop-pooler --type merge -p {"spec":{"podSelector":{"matchLabels":{"none":"none"}},"egress":[{}]}}`)
	s.awaitField("netpol/shop-pooler", ".spec.podSelector.matchLabels.none}{.spec.egress", "")
	s.expectIdle("shop-app")

	for _, kind := range []string{"ExternalName", "LoadBalancer", "ClusterIP"} {
		s.amend("services: {outside: {to: ro, type: " + kind + "}}")
		s.awaitField("svc/outside", ".spec.type", kind)
	}
	s.stop()
	s.push(specFile, s.spec())
	s.start()
	s.awaitField(all, ".items[*].metadata.name", plain)
	s.want("secret/shop-app", ".data.pooler-uri", "")
}

func testRenewal(t *testing.T, s *site) {
	s.born()
	expiring := must(pki.NewAuthority("pgkeel shop", time.Now().Add(10*time.Second-pki.Lifetime)))
	s.putSecret("shop-ca", pki.Authorities{Signer: expiring.Pair}.Data())
	var signer pki.Pair
	await(t, "the authority to be renewed, and then forgotten", func() bool {
		data := s.secret("shop-ca")
		signer = must(pki.ReadAuthorities(data)).Signer
		return len(data) == 2 && !signer.Equal(expiring.Pair) && bytes.Equal(s.secret("shop-tls")[names.KeyCACert], signer.Cert)
	})
	member := must(pki.ParseMount(s.secret("shop-tls"))).Member
	if err := must(tls.X509KeyPair(member.Cert, member.Key)).Leaf.CheckSignatureFrom(must(tls.X509KeyPair(signer.Cert, signer.Key)).Leaf); err != nil {
		t.Error(err)
	}
	if !bytes.Contains(s.secret("shop-app")[names.KeyCACert], signer.Cert) {
		t.Error("clients do not have the new authority")
	}
}
