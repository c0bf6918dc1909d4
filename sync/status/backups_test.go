package status

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// teller takes one cluster's states through the damper to the branch, as the controller does.
type teller struct {
	t      *testing.T
	outbox *Outbox
	files  fstest.MapFS
	damper Damper
	now    time.Time
}

func newTeller(t *testing.T) *teller {
	return &teller{t: t, outbox: NewOutbox(), files: fstest.MapFS{}, now: time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)}
}

func (c *teller) after(wait time.Duration, r Report, journal []api.Event, want ...string) {
	c.t.Helper()
	c.now = c.now.Add(wait)
	journal, _ = c.damper.Ripe(r, journal, c.now)
	r, _ = c.damper.Filter(r, journal, c.now)
	c.outbox.Publish(shop, r, journal)
	got := flush(c.t, c.outbox, c.files)
	for i := range got {
		got[i] = strings.TrimPrefix(got[i], "prod/shop: ")
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("told %q, want %q", got, want)
	}
}

func TestABackupIsOneCommit(t *testing.T) {
	c, r := newTeller(t), ready
	first := c.now
	r.Archive = &api.Archive{Life: "7", RestorableFrom: first, LastBackup: first}
	c.after(0, r, nil, "Ready at 1a2b3c4")

	second := first.Add(time.Hour)
	journal := []api.Event{{Time: second, Reason: api.ReasonBackedUp, Text: "backup taken"}}
	c.after(time.Hour, r, journal)
	r.Archive = &api.Archive{Life: "7", RestorableFrom: first, LastBackup: second}
	c.after(time.Second, r, journal, "backup taken")
	r.Archive = &api.Archive{Life: "7", RestorableFrom: second, LastBackup: second}
	c.after(time.Minute, r, journal)
	if page := string(c.files[readmeFile].Data); !strings.Contains(page, "| 2030-01-01 01:00 UTC |") {
		t.Errorf("README.md:\n%s", page)
	}

	// Neither is lost if the other does not come.
	journal = append(journal, api.Event{Time: c.now, Reason: api.ReasonBackedUp, Text: "another"})
	c.after(standing, r, journal, "another")
	r.Archive = &api.Archive{Life: "7", LastBackup: second.Add(time.Hour)}
	c.after(time.Hour, r, journal, "the last backup is of 2030-01-01T02:00:00Z")
}

func TestAFailedVerificationComesFirst(t *testing.T) {
	c, r := newTeller(t), ready
	c.outbox.Publish(names.Cluster{Namespace: "a", Name: "calm"}, ready, nil)
	c.after(0, r, nil, "a/calm: Ready at 1a2b3c4", "Ready at 1a2b3c4")
	r.Verification = &api.Verification{Time: c.now, Message: "a file is missing"}
	c.after(time.Hour, r, nil, "backup verification failed: a file is missing")
	if page := string(c.files[readmeFile].Data); strings.Index(page, "a file is missing") > strings.Index(page, "a/calm") || !r.Unprotected() {
		t.Errorf("README.md:\n%s", page)
	}
	r.Verification = &api.Verification{Time: c.now, Succeeded: true, Message: "2 databases"}
	c.after(time.Hour, r, nil, "backup verified: 2 databases")
}

func TestProgressMakesNoCommits(t *testing.T) {
	c, r := newTeller(t), ready
	r.Phase = api.Updating
	at := func(step int) Report {
		r := r
		r.Message = fmt.Sprintf("shop-1 is restoring, %d%%, %d.5 MB and %s behind", step, step, time.Duration(step)*7*time.Second)
		r.Instances = []api.Instance{{Problem: r.Message}}
		r.Warnings = []string{fmt.Sprintf("%d MiB of WAL wait", step)}
		return r
	}
	c.after(0, at(1), nil, "Updating at 1a2b3c4: "+at(1).Message, "warning: 1 MiB of WAL wait")
	for step := 2; step < 100; step += 7 {
		c.after(time.Minute, at(step), nil)
	}
	// Another cause is news, although its figures never stand still.
	other := func(step int) Report {
		r := at(step)
		r.Message = strings.Replace(r.Message, "shop-1", "shop-2", 1)
		return r
	}
	c.after(time.Second, other(1), nil)
	c.after(standing/2, other(2), nil)
	c.after(standing/2, other(3), nil, "Updating at 1a2b3c4: "+other(3).Message)
}

func TestDestroyedLivesAreNeverForgotten(t *testing.T) {
	o, files := NewOutbox(), fstest.MapFS{}
	want := func(id string, destroyed ...string) {
		t.Helper()
		flush(t, o, files)
		if got := read(t, files).Reports[shop]; got.SystemID != id || !slices.Equal(got.Destroyed, destroyed) {
			t.Errorf("got %+v", got)
		}
	}
	o.Publish(shop, ready, nil)
	o.Publish(shop, Report{Phase: api.Destroyed}, nil)
	want("", "7")
	o.Publish(shop, Report{Phase: api.Creating}, nil)
	o.Forget(shop)
	want("", "7")
	o.Publish(shop, Report{Phase: api.Ready, SystemID: "8"}, nil)
	o.Publish(shop, Report{Phase: api.Destroyed}, nil)
	want("", "7", "8")
	o.Publish(shop, ready, nil)
	want("7", "8")
}

func TestABirthThatWaitsSaysForWhat(t *testing.T) {
	c := newTeller(t)
	creating := func(message string) Report { return Report{Phase: api.Creating, Message: message} }
	c.after(0, creating(""), nil, "Creating")
	c.after(time.Second, creating("waiting for the pods"), nil)
	c.after(standing, creating("waiting for the pods"), nil)
	c.after(time.Second, creating("waiting for the bucket"), nil)
	c.after(stalling, creating("waiting for the bucket"), nil, "Creating: waiting for the bucket")
}
