// Package controller owns sync's loops: a courier polls Git and commits the status, a reader builds the source
// branch, and workers take one cluster at a time from what is declared to objects and a report. The workers never
// wait for Git.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/mail"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/sync/errgroup"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/pgkeel/pgkeel/lease"
	"github.com/pgkeel/pgkeel/observe/metrics"
	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/remote"
	"github.com/pgkeel/pgkeel/sync/secret"
	"github.com/pgkeel/pgkeel/sync/webhook"
)

// The Lease by which one replica leads.
const (
	leaseName     = "pgkeel-sync"
	leaseDuration = 8 * time.Second
)

// Options are the settings of an installation.
type Options struct {
	Kubernetes *rest.Config
	// Pod and Namespace say who asks for the Lease, and where it is.
	Pod, Namespace string

	URL, Branch, Path, StatusBranch string
	// Credentials is the directory that holds the keys of the Git Secret.
	Credentials string
	// StatusURL, unless empty, is another repository for the status branch. StatusCredentials default to Credentials.
	StatusURL, StatusCredentials string
	// Author makes the status commits, as "Name <address>".
	Author string
	// Verify says that only signed commits count.
	Verify   bool
	Interval time.Duration
	// Webhooks, unless nil, is the TCP port at which they come, and PodIP where the other replica finds it.
	Webhooks net.Listener
	PodIP    string

	Bounds admit.Bounds
	Agent  objects.Image
	Log    *slog.Logger
	// Metrics, unless nil, is offered the leader's figures.
	Metrics *metrics.Endpoint
}

func (o Options) check() error {
	for _, branch := range []string{o.Branch, o.StatusBranch} {
		if plumbing.NewBranchReferenceName(branch).Validate() != nil {
			return fmt.Errorf("%q is not the name of a branch", branch)
		}
	}
	switch {
	case o.Branch == o.StatusBranch && (o.StatusURL == "" || o.StatusURL == o.URL):
		return errors.New("the status branch must not be the source branch")
	case o.Interval <= 0:
		return errors.New("the interval must be positive")
	case o.Pod == "" || o.Namespace == "":
		return errors.New("POD_NAME and POD_NAMESPACE must be set")
	case o.Webhooks != nil && o.PodIP == "":
		return errors.New("webhooks need POD_IP to be set")
	case (o.Webhooks != nil || o.Verify) && o.Credentials == "":
		return errors.New("webhooks and the verifying of commits need the Git Secret")
	}
	return nil
}

// repositories is the way to Git, which outlasts a term.
type repositories struct {
	// The two are the same unless the status goes elsewhere.
	sourceRemote, statusRemote *remote.Remote
	// hooks receives when a webhook has come.
	hooks chan struct{}
}

func (o Options) repositories() (r repositories, err error) {
	if r.sourceRemote, err = remote.New(o.URL, o.Credentials); err != nil {
		return r, err
	}
	if o.Author != "" {
		author, err := mail.ParseAddress(o.Author)
		if err != nil || author.Name == "" || strings.ContainsAny(author.Name+author.Address, "<>\n") {
			return r, fmt.Errorf("the author %q must be written as Name <address>", o.Author)
		}
		r.sourceRemote.Author = *author
	}
	r.statusRemote, r.hooks = r.sourceRemote, make(chan struct{}, 1)
	if o.StatusURL != "" {
		r.statusRemote, err = r.sourceRemote.Sibling(o.StatusURL, cmp.Or(o.StatusCredentials, o.Credentials))
	}
	return r, err
}

// Run syncs whenever this replica leads, until ctx ends. Each term starts afresh from Kubernetes and Git.
func Run(ctx context.Context, o Options) error {
	if err := o.check(); err != nil {
		return err
	}
	git, err := o.repositories()
	if err != nil {
		return err
	}
	leases, err := coordination.NewForConfig(o.Kubernetes)
	if err != nil {
		return err
	}
	candidate := &lease.Candidate{Leases: leases, Namespace: o.Namespace, Name: leaseName, Identity: o.identity(), Duration: leaseDuration}
	group, ctx := errgroup.WithContext(ctx)
	if o.Webhooks != nil {
		leader := func() string { _, address, _ := strings.Cut(candidate.Rival(), "@"); return address }
		receiver := webhook.Receiver{Secret: secret.Dir(o.Credentials), Poll: func() { signal(git.hooks) }, Leader: leader, Log: o.Log}
		group.Go(func() error { return receiver.Serve(ctx, o.Webhooks) })
	}
	group.Go(func() error {
		return candidate.Run(ctx, func(term context.Context) error { return lead(term, o, git) })
	})
	return group.Wait()
}

// identity names the replica in the Lease. With webhooks it is pod@address, so that the other can pass them on.
func (o Options) identity() string {
	if o.Webhooks == nil {
		return o.Pod
	}
	return o.Pod + "@" + net.JoinHostPort(o.PodIP, strconv.Itoa(o.Webhooks.Addr().(*net.TCPAddr).Port))
}
