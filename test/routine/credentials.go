package routine

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

var _ = register([]Scenario{
	{Name: "webhook", Alone: true, spec: "instances: 1", play: (*scene).pushByWebhook},
	{Name: "leak", Alone: true, spec: "instances: 1", play: (*scene).plantLeak},
})

// lockedGit is a way to the site's repository that needs a token.
type lockedGit struct {
	url, token string
	admitted   atomic.Int64
}

func (s *scene) lockGit() *lockedGit {
	g := &lockedGit{token: rand.Text()}
	s.Do(func() error {
		target, err := url.Parse(rig.GitURL)
		if err != nil {
			return err
		}
		listener, err := s.Rig.Lab.Listen(lab.HubIP + ":0")
		if err != nil {
			return err
		}
		g.url = "http://" + listener.Addr().String() + target.Path
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
		proxy.Transport = &http.Transport{DialContext: s.Rig.Lab.Dial}
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, token, _ := r.BasicAuth(); token != g.token {
				http.Error(w, "the token is wrong", http.StatusUnauthorized)
				return
			}
			g.admitted.Add(1)
			proxy.ServeHTTP(w, r)
		})}
		go func() { _ = server.Serve(listener) }() // it ends with Close
		s.OnLift(func() { s.Do(server.Close) })
		return nil
	})
	return g
}

func (s *scene) controllerSecret(name string, literals ...string) {
	remove := func() { s.Kubectl("delete", "secret", name, "--namespace", rig.SystemNamespace, "--ignore-not-found") }
	remove()
	s.OnLift(remove)
	args := []string{"create", "secret", "generic", name, "--namespace", rig.SystemNamespace}
	for _, literal := range literals {
		args = append(args, "--from-literal", literal)
	}
	s.Kubectl(args...)
}

// announce posts a push event as GitHub would, from a node, and expects that answer.
func (s *scene) announce(address, key string, want int) {
	const body = `{"ref": "refs/heads/main"}`
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(body))
	s.Await(fmt.Sprintf("%s to answer a webhook with %d", address, want), func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/hook", strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		response, err := (&http.Transport{DialContext: s.Node(s.Primary).Dial, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return err
		}
		return errors.Join(response.Body.Close(), unless(response.StatusCode == want, "it answers %s", response.Status))
	})
}

// pushByWebhook gives source and status each a token of its own, and leaves webhooks the only reason to poll.
func (s *scene) pushByWebhook() {
	source, answers, key := s.lockGit(), s.lockGit(), rand.Text()
	s.controllerSecret("git", "token="+source.token, "webhookSecret="+key)
	s.controllerSecret("status", "token="+answers.token)
	s.OnLift(func() { s.install() })
	s.install("git.url="+source.url, "git.secretName=git", "git.statusURL="+answers.url, "git.statusSecretName=status", "git.interval=1h", "webhook.enabled=true")
	var service, follower string
	s.Await("the new sync to read Git", func(ctx context.Context) error {
		ip, err1 := s.Rig.ServiceIP(ctx, rig.SystemNamespace, "pgkeel-webhook")
		leader, err2 := s.Rig.LeaderOf(ctx, "sync")
		pods, err3 := s.Rig.Controllers(ctx)
		for _, pod := range pods {
			if pod.Name != leader.Name {
				service, follower = net.JoinHostPort(ip, "80"), net.JoinHostPort(pod.IP, "8080")
			}
		}
		log, err4 := s.Rig.Kubectl(ctx, "logs", leader.Name, "--namespace", rig.SystemNamespace)
		return errors.Join(err1, err2, err3, err4, unless(strings.Contains(log, "read the source branch"), "its log is %s", log))
	})

	for i, address := range []string{service, follower} {
		size := fmt.Sprintf("%dMB", 5+i)
		s.amend("postgres: {parameters: {work_mem: " + size + "}}")
		revision, asked := s.push("Set work_mem"), source.admitted.Load()
		s.announce(address, "not "+key, http.StatusUnauthorized)
		s.Hold(temptation)
		s.expect(source.admitted.Load() == asked, "a wrong signature brought a poll")
		s.announce(address, key, http.StatusAccepted)
		s.awaitValue(s.Pods(), "SHOW work_mem", size)
		s.said("Ready", revision)
	}
	s.expect(answers.admitted.Load() > 0, "the status did not go through its own URL")
	s.expectNoLeak()
	s.install()
}

func (s *scene) expectNoLeak() {
	s.Do(func() error {
		_, err := s.Rig.Leaks(s.Ctx)
		return err
	})
}

// plantLeak shows that the search for credentials finds one in each kind of place.
func (s *scene) plantLeak() {
	planted := "x" + strings.ToLower(rand.Text())
	s.controllerSecret("planted", "password="+planted)
	s.expectNoLeak()
	s.superuser(s.Primary, "CREATE DATABASE "+planted)
	s.superuser(s.Primary, "DO $$ BEGIN RAISE LOG '"+planted+"'; END $$")
	s.Kubectl("annotate", "pgc", s.Cluster.Name, "--namespace", rig.Namespace, "pgkeel.dev/paused="+planted)
	s.Await("the planted password to be found", func(ctx context.Context) error {
		_, err := s.Rig.Leaks(ctx)
		return unless(hasAll(fmt.Sprint(err), "the log of", "the metrics of", "the status branch", "the configmaps", "the postgresclusters"), "the search says: %v", err)
	})
	s.Kubectl("annotate", "pgc", s.Cluster.Name, "--namespace", rig.Namespace, "pgkeel.dev/paused-")
	s.Kubectl("delete", "secret", "planted", "--namespace", rig.SystemNamespace)
}
