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

func TestAnotherClustersControllerIsRefused(t *testing.T) {
	ca := authority(t)
	agent, orders := end(t, "report")
	stranger, reports := end(t, "order")
	err := <-connect(t.Context(), t, agent, stranger, credentials(t, ca, ca, names.MemberIdentity), credentials(t, ca, authority(t), names.ControllerIdentity))
	if err == nil || len(orders) > 0 || len(reports) > 0 {
		t.Errorf("ended with %v, after %d orders and %d reports", err, len(orders), len(reports))
	}
}
