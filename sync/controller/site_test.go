//go:build linux

package controller_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/controller"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/test/need"
)

const (
	statusBranch = "pgkeel/status"
	specFile     = "clusters/shop.yaml"
	systemID     = "7000000000000000001"
)

var sites atomic.Int32

// site is one installation of the chart, with its own namespace and repository. sync runs in the test's process
// under the chart's service account, and the test plays heal's part.
type site struct {
	*plane
	t    *testing.T
	shop names.Cluster
	home string
	git  *gittest.Repository
	stop func()
	// configure, unless nil, changes the options of each replica that starts.
	configure func(*controller.Options)
	// writes counts what sync sends to the API server, reads and the Lease aside.
	writes atomic.Int32
	// told is how much of the status branch's log has been waited for.
	told   int
	health api.Health
}

func (p *plane) site(t *testing.T) *site {
	namespace := fmt.Sprint("site", sites.Add(1))
	s := &site{plane: p, t: t, shop: names.Cluster{Namespace: namespace, Name: "shop"}, home: namespace + "-system", git: gittest.New(t)}
	s.install()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the status branch:\n%s", strings.Join(s.git.Subjects(statusBranch), "\n"))
		}
	})
	s.start()
	return s
}

func (s *site) install() {
	s.helm("upgrade", "--install", "pgkeel", "../../charts/pgkeel", "--create-namespace",
		"--set", "crd.install=false,git.url="+s.git.URL+",namespaces={"+s.shop.Namespace+"}", "--namespace", s.home)
}

func (p *plane) run(t *testing.T, program, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), need.Tool(t, program), args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+p.Kubeconfig, "HOME="+p.Dir)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (s *site) helm(args ...string) {
	s.t.Helper()
	if out, err := s.run(s.t, "helm", "", args...); err != nil {
		s.t.Fatalf("helm: %v: %s", err, out)
	}
}

// kubectl takes its arguments as one line, and then what it is to read, if anything.
func (s *site) kubectl(line string, input ...string) string {
	s.t.Helper()
	out, err := s.run(s.t, "kubectl", strings.Join(input, ""), append(strings.Fields(line), "--namespace", s.shop.Namespace)...)
	if err != nil {
		s.t.Fatalf("kubectl %s: %v: %s", line, err, out)
	}
	return out
}

// get is a field of an object, or "" if either is missing.
func (s *site) get(object, field string) string {
	s.t.Helper()
	// Starting kubectl for each look would be most of the suite's work.
	short, name, single := strings.Cut(object, "/")
	if !single || strings.Contains(object, " ") {
		return s.kubectl("get --ignore-not-found " + object + " -o jsonpath={" + field + "}")
	}
	kind := must(s.kinds.RESTMapping(must(s.kinds.KindFor(schema.GroupVersionResource{Resource: short})).GroupKind()))
	namespace := s.shop.Namespace
	if kind.Scope == meta.RESTScopeRoot {
		namespace = ""
	}
	live, err := s.dynamic.Resource(kind.Resource).Namespace(namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	var value strings.Builder
	path := jsonpath.New(field).AllowMissingKeys(true)
	check(path.Parse("{" + field + "}"))
	check(path.Execute(&value, must(live, err).Object))
	return strings.TrimSpace(value.String())
}

func (s *site) want(object, field, value string) {
	s.t.Helper()
	if got := s.get(object, field); got != value {
		s.t.Errorf("%s has %s %q, want %q", object, field, got, value)
	}
}

func (s *site) awaitField(object, field, value string) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%s to have %s %q", object, field, value), func() bool { return s.get(object, field) == value })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (s *site) start() { s.stop = s.replica("first") }

func (s *site) restart() { s.stop(); s.start() }

func (s *site) replica(name string) (stop func()) {
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + s.home + ":pgkeel"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "/leases") {
				s.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	ctx, cancel := context.WithCancel(s.t.Context())
	options := controller.Options{
		Kubernetes: config, Pod: name, Namespace: s.home,
		URL: s.git.URL, Branch: "main", Path: "clusters", StatusBranch: statusBranch, Interval: 250 * time.Millisecond,
		Bounds: admit.Bounds{Namespaces: []string{s.shop.Namespace}},
		Agent:  objects.Image{Name: "pgkeel:dev"},
		Log:    slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	if s.configure != nil {
		s.configure(&options)
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := controller.Run(ctx, options); err != nil {
			s.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(stop)
	return stop
}

// spec is shop's manifest, with pairs of old and new text replaced.
func (s *site) spec(edits ...string) string {
	return strings.NewReplacer(edits...).Replace(`apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata: {name: shop, namespace: ` + s.shop.Namespace + `}
spec:
  instances: 3
  postgres: {image: "postgres:18"}
  storage: {size: 1Gi}
`)
}

// push commits one file to the source branch, and returns the short revision.
func (s *site) push(file, content string) string {
	return s.git.Commit("main", gittest.Files{file: content, "clusters/README.md": "The fleet.\n"})[:7]
}

// hear waits for a further status commit whose subject holds the text.
func (s *site) hear(text string) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("a commit that says %q", text), func() bool {
		log := s.git.Subjects(statusBranch)
		i := slices.IndexFunc(log[min(s.told, len(log)):], func(subject string) bool { return strings.Contains(subject, text) })
		s.told += i + 1
		return i >= 0
	})
}

// settle returns once sync has read both branches as they are now and has reported on what it found before.
func (s *site) settle() {
	s.t.Helper()
	mark := fmt.Sprint("mark", s.told)
	s.push("clusters/mark.yaml", "{apiVersion: pgkeel.dev/v1, kind: PostgresCluster, metadata: {namespace: "+s.shop.Namespace+", name: "+mark+"}}")
	s.hear(mark + ": refused")
	s.push("clusters/mark.yaml", gittest.Deleted)
	s.hear(mark + ": withdrawn")
}

// timeline is the subjects about shop.
func (s *site) timeline() []string {
	var lines []string
	for _, subject := range s.git.Subjects(statusBranch) {
		if line, ok := strings.CutPrefix(subject, s.shop.String()+": "); ok {
			lines = append(lines, line)
		}
	}
	return lines
}

func (s *site) accepted() (accepted api.Accepted) {
	if stored, err := s.kube.CoreV1().ConfigMaps(s.shop.Namespace).Get(s.t.Context(), s.shop.Accepted(), metav1.GetOptions{}); err == nil {
		_ = json.Unmarshal([]byte(stored.Data[names.KeyAccepted]), &accepted) // a test may have damaged it
	}
	return accepted
}

func (s *site) awaitAccepted(what string, done func(api.Accepted) bool) {
	s.t.Helper()
	await(s.t, what, func() bool { a := s.accepted(); return a.Format != 0 && done(a) })
}

// answer is heal's reply to what is accepted now, with further events for the journal.
func (s *site) answer(events ...string) {
	for _, text := range events {
		s.health.Journal = append(s.health.Journal, api.Event{Time: time.Now(), Reason: "Test", Text: text})
	}
	s.health.Format, s.health.Observed = api.HealthFormat, s.accepted().Changed
	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: s.shop.Record(), Labels: map[string]string{names.LabelCluster: s.shop.Name}},
		Data:       map[string]string{names.KeyHealth: string(must(json.Marshal(s.health)))},
	}
	records := s.kube.CoreV1().ConfigMaps(s.shop.Namespace)
	if _, err := records.Update(s.t.Context(), record, metav1.UpdateOptions{}); err != nil {
		must(records.Create(s.t.Context(), record, metav1.CreateOptions{}))
	}
}

// born takes shop from a push to Ready.
func (s *site) born(edits ...string) {
	s.t.Helper()
	revision := s.push(specFile, s.spec(edits...))
	s.hear("shop: Creating at " + revision)
	s.becomeReady()
	s.hear("shop: Ready at " + revision)
	s.awaitField("pgc/shop", ".status.phase", "Ready")
}

func (s *site) becomeReady() {
	s.health = api.Health{Phase: api.Ready, SystemID: systemID, Term: 1, Primary: "shop-0", Copies: 2, Instances: []api.Instance{
		{Name: "shop-0", Role: names.RolePrimary}, {Name: "shop-1", Role: names.RoleStandby}, {Name: "shop-2", Role: names.RoleStandby},
	}}
	s.answer()
}
