package link

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

var cluster = names.Cluster{Namespace: "prod", Name: "shop"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func authority(t *testing.T) *pki.Authority {
	t.Helper()
	a, err := pki.NewAuthority("shop", time.Now())
	must(t, err)
	return a
}

func credentials(t *testing.T, trusted, signer *pki.Authority, identity string) *tls.Config {
	t.Helper()
	own, err := signer.Issue(identity, []string{cluster.ServerName()}, time.Now())
	must(t, err)
	config, err := Credentials(cluster, trusted.Cert, own)
	must(t, err)
	return config
}

// end says the message, and puts what it hears on the channel, with "" for silence.
func end(t *testing.T, message string) (*End[string], chan string) {
	t.Helper()
	heard := make(chan string, 100)
	e := &End[string]{Out: &Feed{}, Timeout: func() time.Duration { return 2 * time.Second }, Hear: func(m *string) {
		if m == nil {
			m = new("")
		}
		heard <- *m
	}}
	must(t, e.Out.Set(message))
	return e, heard
}

// connect has one end dial the other, which takes one connection. The channel gets how that ended.
func connect(ctx context.Context, t *testing.T, server, client *End[string], serverTLS, clientTLS *tls.Config) chan error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	go client.Dial(t.Context(), listener.Addr().String(), clientTLS)
	conn, err := listener.Accept()
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- server.Accept(ctx, conn, serverTLS, names.ControllerIdentity) }()
	return ended
}

func expect(t *testing.T, heard chan string, want string) {
	t.Helper()
	if have := <-heard; have != want {
		t.Fatalf("heard %q, want %q", have, want)
	}
}

func TestChangesArriveAndSilenceIsNoticed(t *testing.T) {
	ca := authority(t)
	agent, orders := end(t, "first report")
	controller, reports := end(t, "order")
	ctx, die := context.WithCancel(t.Context())
	connect(ctx, t, agent, controller, credentials(t, ca, ca, names.MemberIdentity), credentials(t, ca, ca, names.ControllerIdentity))
	expect(t, orders, "order")
	expect(t, reports, "first report")
	must(t, agent.Out.Set("first report"))
	must(t, agent.Out.Set("second report"))
	expect(t, reports, "second report")
	die()
	expect(t, reports, "")
}

func TestAMemberListensButCommandsNothing(t *testing.T) {
	ca := authority(t)
	agent, orders := end(t, "report")
	peer, reports := end(t, "order")
	ctx, die := context.WithCancel(t.Context())
	member := credentials(t, ca, ca, names.MemberIdentity)
	ended := connect(ctx, t, agent, peer, member, member)
	expect(t, reports, "report")
	for arrived := false; !arrived; time.Sleep(time.Millisecond) {
		agent.mu.Lock()
		arrived = agent.last != nil
		agent.mu.Unlock()
	}
	die()
	if <-ended; len(orders) > 0 {
		t.Errorf("a member's order was heard: %q", <-orders)
	}
}

func TestAStrangerNeitherCommandsNorListens(t *testing.T) {
	ca := authority(t)
	anonymous := credentials(t, ca, ca, names.ControllerIdentity)
	anonymous.Certificates = nil
	expired := credentials(t, ca, ca, names.ControllerIdentity)
	old, err := ca.Issue(names.ControllerIdentity, nil, time.Now().Add(-pki.Lifetime-time.Hour))
	must(t, err)
	expired.Certificates[0], err = tls.X509KeyPair(old.Cert, old.Key)
	must(t, err)
	for name, config := range map[string]*tls.Config{
		"no certificate": anonymous, "an expired one": expired, "another cluster's": credentials(t, ca, authority(t), names.ControllerIdentity),
	} {
		agent, orders := end(t, "report")
		stranger, reports := end(t, "order")
		err := <-connect(t.Context(), t, agent, stranger, credentials(t, ca, ca, names.MemberIdentity), config)
		if err == nil || len(orders) > 0 || len(reports) > 0 {
			t.Errorf("with %s it ended with %v, after %d orders and %d reports", name, err, len(orders), len(reports))
		}
	}
}

func TestPlainTextCommandsNothing(t *testing.T) {
	ca := authority(t)
	agent, orders := end(t, "report")
	near, far := net.Pipe()
	go func() { _, _ = far.Write([]byte("\"order\"\n")); _ = far.Close() }()
	if err := agent.Accept(t.Context(), near, credentials(t, ca, ca, names.MemberIdentity), names.ControllerIdentity); err == nil || len(orders) > 0 {
		t.Errorf("it ended with %v, after %d orders", err, len(orders))
	}
}

func TestAnotherClustersAgentIsNotHeard(t *testing.T) {
	ca := authority(t)
	impostor, orders := end(t, "report")
	controller, reports := end(t, "order")
	err := <-connect(t.Context(), t, impostor, controller, credentials(t, ca, authority(t), names.MemberIdentity), credentials(t, ca, ca, names.ControllerIdentity))
	if err == nil || len(orders) > 0 || len(reports) > 0 {
		t.Errorf("it ended with %v, after %d orders and %d reports", err, len(orders), len(reports))
	}
}

func TestRenewalKeepsALinkAndServesTheNext(t *testing.T) {
	var server, client Renewable
	serverTLS, clientTLS := server.Config(), client.Config()
	var agents []*End[string]
	var heard []chan string
	for range 2 {
		ca := authority(t)
		server.Set(credentials(t, ca, ca, names.MemberIdentity))
		client.Set(credentials(t, ca, ca, names.ControllerIdentity))
		agent, orders := end(t, "report")
		controller, reports := end(t, "order")
		connect(t.Context(), t, agent, controller, serverTLS, clientTLS)
		expect(t, orders, "order")
		expect(t, reports, "report")
		agents, heard = append(agents, agent), append(heard, reports)
	}
	must(t, agents[0].Out.Set("still here"))
	expect(t, heard[0], "still here")

	// The latest credentials are the only ones.
	former := latest(clientTLS)
	ca := authority(t)
	server.Set(credentials(t, ca, ca, names.MemberIdentity))
	former.RootCAs.AppendCertsFromPEM(ca.Cert)
	agent, orders := end(t, "report")
	controller, _ := end(t, "order")
	if err := <-connect(t.Context(), t, agent, controller, serverTLS, former); err == nil || len(orders) > 0 {
		t.Errorf("an authority that was dropped ended with %v, after %d orders", err, len(orders))
	}
}
