package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/test/rig"
)

func TestBadSpecIsRefusedAndTheClusterRunsOn(t *testing.T) {
	r, ctx := installed(t), t.Context()
	cluster, err := r.Declare(ctx, solo)
	must(t, err)
	clients, err := cluster.Clients(ctx)
	must(t, err)
	must(t, clients.WriteEverywhere(ctx))
	before, err := clients.Settle(ctx)
	must(t, err)
	timeline, err := r.Timeline(ctx)
	must(t, err)

	// The good change beside the mistake must not be taken either.
	bad := solo
	bad.Instances++
	_, err = r.Git.Push(ctx, "Mistype a field", rig.Files{bad.File(): append(bad.Manifest(), "  failureTimout: 3s\n"...)})
	must(t, err)
	commit, err := timeline.Await(ctx, cluster.String()+": refused")
	must(t, err)
	for _, want := range []string{solo.File(), "failureTimout"} {
		if !strings.Contains(commit.Subject+commit.Body, want) {
			t.Errorf("the status commit does not name %s: %+v", want, commit)
		}
	}
	wanted, err := cluster.Wanted(ctx)
	must(t, err)
	if got := int(*wanted.Spec.Instances); got != solo.Instances {
		t.Errorf("heal was asked for %d instances", got)
	}
	after, err := clients.Settle(ctx)
	must(t, err)
	if !slices.Equal(before.Pods(), after.Pods()) || before.Health.Term != after.Health.Term {
		t.Errorf("the cluster went from %+v to %+v", before, after)
	}

	timeline, err = r.Timeline(ctx)
	must(t, err)
	_, err = r.Declare(ctx, solo)
	must(t, err)
	_, err = timeline.Await(ctx, cluster.String()+": no longer refused")
	must(t, err)
	_, err = clients.Finish(ctx)
	must(t, err)
}
