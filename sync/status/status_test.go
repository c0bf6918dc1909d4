package status

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/remote"
)

var (
	shop  = names.Cluster{Namespace: "prod", Name: "shop"}
	ready = Report{Phase: api.Ready, Revision: "1a2b3c4d5e", SystemID: "7"}
)

func read(t *testing.T, files fstest.MapFS) *Branch {
	t.Helper()
	branch, err := Read(files, nil, false)
	if err != nil {
		t.Fatal(err)
	}
	return branch
}

// land writes the commits into the files, and returns their subjects.
func land(files fstest.MapFS, commits []remote.Commit) (subjects []string) {
	for _, commit := range commits {
		for name, data := range commit.Files {
			if files[name] = (&fstest.MapFile{Data: data}); data == nil {
				delete(files, name)
			}
		}
		subject, _, _ := strings.Cut(commit.Message, "\n")
		subjects = append(subjects, subject)
	}
	return subjects
}

func flush(t *testing.T, o *Outbox, files fstest.MapFS) []string {
	t.Helper()
	commits, pushed := o.Draft(read(t, files), Source{})
	pushed()
	return land(files, commits)
}

func annotated(since time.Time) Report {
	r := ready
	r.Paused = &api.Pause{Scope: api.ScopeAll, Reason: "outage"}
	r.Flags = []Flag{{Place: Annotation, Pause: *r.Paused, Since: since}}
	return r
}

func TestWhatHappensWhileGitIsDownIsToldInOrderAndOnce(t *testing.T) {
	o, files := NewOutbox(), fstest.MapFS{}
	journal := []api.Event{{Time: time.Now(), Text: "failover shop-0 -> shop-2"}}
	o.Publish(shop, ready, nil)
	o.Publish(shop, annotated(time.Now()), nil)
	o.Publish(shop, ready, nil)
	o.Publish(shop, ready, journal)
	commits, _ := o.Draft(read(t, files), Source{}) // the push succeeds, but its answer is lost
	want := []string{"prod/shop: Ready at 1a2b3c4", "prod/shop: paused (outage)", "prod/shop: resumed", "prod/shop: failover shop-0 -> shop-2"}
	if got := land(files, commits); !slices.Equal(got, want) || files[pause.File(shop)] != nil {
		t.Errorf("got %q and files %v", got, slices.Collect(maps.Keys(files)))
	}
	restarted := NewOutbox()
	restarted.Publish(shop, ready, journal)
	if again := slices.Concat(flush(t, o, files), flush(t, restarted, files)); again != nil {
		t.Errorf("told again: %q", again)
	}
}

func TestOnlyDeletingAFlagResumes(t *testing.T) {
	o, files := NewOutbox(), fstest.MapFS{}
	earlier, paused := annotated(time.Now().Add(-time.Hour)), annotated(time.Now())
	o.Publish(shop, earlier, nil)
	flush(t, o, files)
	if b := read(t, files); b.Resumed(shop, earlier.Flags[0]) || len(b.Flags) > 0 || !b.Flagged(shop) {
		t.Errorf("the mirror is missing, or counts as a flag of its own: %+v", b)
	}
	delete(files, pause.File(shop))
	if b := read(t, files); !b.Resumed(shop, earlier.Flags[0]) || b.Resumed(shop, paused.Flags[0]) {
		t.Error("a deletion must resume that pause, and no later one")
	}
	if read(t, fstest.MapFS{}).Resumed(shop, paused.Flags[0]) {
		t.Error("a lost branch resumed")
	}
}

func TestTheSystemIdentifierIsNeverDropped(t *testing.T) {
	o, files := NewOutbox(), fstest.MapFS{}
	o.Publish(shop, ready, nil)
	o.Publish(shop, Report{Phase: api.Refused, Refused: "bad"}, nil)
	o.Forget(shop)
	flush(t, o, files)
	if got := read(t, files).Reports[shop]; got.SystemID != "7" || got.Phase != api.Gone {
		t.Errorf("got %+v", got)
	}
}

func TestTextStaysText(t *testing.T) {
	o, files := NewOutbox(), fstest.MapFS{}
	troubled := ready
	troubled.Refused = "a|b <img> [c](d)\n\n\x1b[2J"
	o.Publish(names.Cluster{Namespace: "a", Name: "calm"}, ready, nil)
	o.Publish(shop, troubled, nil)
	if got := flush(t, o, files); !slices.Contains(got, "prod/shop: refused: a|b <img> [c](d) [2J") {
		t.Errorf("subjects: %q", got)
	}
	page := string(files[readmeFile].Data)
	if !strings.Contains(page, `refused: a\|b \<img\> \[c\](d) \[2J |`) || strings.Index(page, "prod/shop") > strings.Index(page, "a/calm") {
		t.Errorf("README.md:\n%s", page)
	}
}

func TestSomeoneElsesBranchIsNotWrittenOver(t *testing.T) {
	if _, err := Read(fstest.MapFS{readmeFile: {Data: []byte("# Our product")}}, nil, false); err == nil {
		t.Error("it was taken for a status branch")
	}
}

func TestARebuildReadsAsATimeline(t *testing.T) {
	o, files, start := NewOutbox(), fstest.MapFS{}, time.Now()
	var damper Damper
	var journal []api.Event
	for _, step := range []struct {
		second                int
		phase                 api.Phase
		message, event, tells string
	}{
		{0, api.Ready, "", "", "Ready at 1a2b3c4"},
		{60, api.Ready, "", "", ""},
		{120, api.Ready, "", "", ""},
		{121, api.Degraded, "no answer", "", "Degraded: no answer"},
		{122, api.Degraded, "no pod", "rebuilding shop-0", "rebuilding shop-0"},
		{123, api.Degraded, "starting", "", ""},
		{130, api.Degraded, "cloning", "", ""},
		{139, api.Degraded, "cloning", "", ""},
		{140, api.Degraded, "cloning", "", "Degraded: cloning"},
		{160, api.Degraded, "starting", "", ""},
		{161, api.Ready, "", "", "Ready at 1a2b3c4"},
	} {
		now, r := start.Add(time.Duration(step.second)*time.Second), ready
		r.Phase, r.Message = step.phase, step.message
		r.Instances = []api.Instance{{Problem: step.message, Progress: step.second, Volumes: map[string]api.Volume{"data": {Used: step.second}}}}
		if step.event != "" {
			journal = append(journal, api.Event{Time: now, Text: step.event})
		}
		told, wait := damper.Filter(r, journal, now)
		o.Publish(shop, told, journal)
		if got := strings.TrimPrefix(strings.Join(flush(t, o, files), "; "), "prod/shop: "); got != step.tells || (wait > 0) != (told.Message != r.Message) {
			t.Errorf("second %d: told %q and waits %s, want %q", step.second, got, wait, step.tells)
		}
	}
}

func TestABirthIsRecordedOnceAClientCanWrite(t *testing.T) {
	var damper Damper
	for _, role := range []string{"", names.RolePrimary} {
		told, _ := damper.Filter(Report{Phase: api.Creating, SystemID: "7", Instances: []api.Instance{{Role: role}}}, nil, time.Now())
		if (told.SystemID != "") != (role != "") {
			t.Errorf("role %q: %+v", role, told)
		}
	}
}

func TestALongPauseComesFirst(t *testing.T) {
	o, files := NewOutbox(), fstest.MapFS{}
	paused := annotated(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
	o.Publish(shop, paused, nil)
	flush(t, o, files)
	paused.LongPaused = paused.Flags[0].Since
	o.Publish(shop, paused, nil)
	if got := flush(t, o, files); !slices.Equal(got, []string{"prod/shop: still paused, since 2030-01-01T00:00:00Z"}) {
		t.Errorf("subjects: %q", got)
	}
	if top, _, _ := strings.Cut(string(files[readmeFile].Data), "## Clusters"); !strings.Contains(top, "**prod/shop: nothing heals** since 2030") {
		t.Errorf("README.md begins:\n%s", top)
	}
}
