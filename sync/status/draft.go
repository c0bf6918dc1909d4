package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/remote"
)

// maxSubject is where a subject is cut. The body then has the whole text.
const maxSubject = 200

// draft is the branch with commits that are not pushed yet.
type draft struct {
	base    *Branch
	source  Source
	reports map[names.Cluster]Report
	// flagged are the targets that have a flag file, and mirrored those where it stands for a flag in Kubernetes.
	flagged, mirrored map[names.Cluster]bool
	// staged goes into the next commit.
	staged  map[string][]byte
	commits []remote.Commit
}

func newDraft(base *Branch, source Source) *draft {
	d := &draft{
		base: base, source: source, reports: maps.Clone(base.Reports), flagged: maps.Clone(base.flagged),
		mirrored: map[names.Cluster]bool{}, staged: map[string][]byte{},
	}
	for target := range base.flagged {
		d.mirrored[target] = base.files[pause.File(target)] != nil
	}
	return d
}

func (d *draft) update(u *update) {
	old, exists := d.reports[u.id]
	next := u.report
	switch {
	case next.Phase == api.Destroyed:
		// Nothing else lets the name be born again.
		old.SystemID, old.Destroyed = "", append(slices.Clip(old.Destroyed), old.SystemID)
	case u.gone && old.Phase == api.Destroyed:
		return
	case d.base.Unreadable[u.id] && !exists && next.SystemID == "":
		return // the file may be the only proof of an earlier life
	case u.gone && old.SystemID == "" && len(old.Destroyed) > 0:
		next = Report{Phase: api.Destroyed, Message: "withdrawn before it held data again", Operations: old.Operations}
	case u.gone && old.SystemID == "":
		if exists {
			d.stageFlags(u.id, old, Report{})
			delete(d.reports, u.id)
			d.staged[File(u.id)] = nil
			d.commit(u.id.String()+": withdrawn before it held data", "", u.time)
		}
		return
	case u.gone:
		next = Report{Phase: api.Gone, Message: "pgkeel no longer runs it", Operations: old.Operations}
		if flag, ok := old.mirrored(); ok {
			next.Flags, next.Paused = []Flag{flag}, old.Paused // losing the object is no resume
		}
	}
	next.Format, next.Updated, next.LastEvent = Format, u.time, old.LastEvent
	next.SystemID = cmp.Or(next.SystemID, old.SystemID)
	next.Destroyed = Ended(slices.Concat(next.Destroyed, old.Destroyed), next.SystemID)

	commit := func(text, body string, when time.Time) {
		d.stageFlags(u.id, d.reports[u.id], next)
		d.reports[u.id], d.staged[File(u.id)] = next, encode(next)
		d.commit(u.id.String()+": "+text, body, when)
	}
	for _, event := range u.journal {
		if event.Time.After(next.LastEvent) {
			next.LastEvent = event.Time
			commit(event.Text, event.Detail, event.Time)
		}
	}
	for _, text := range transitions(old, next) {
		commit(text, "", u.time)
	}
	switch told := d.reports[u.id]; {
	case next.LastBackup().After(told.LastBackup()):
		commit("the last backup is of "+next.LastBackup().Format(time.RFC3339), "", u.time)
	case outdated(told, next):
		commit("still "+describePhase(next), "", u.time)
	}
}

// stageFlags mirrors the flags that live in Kubernetes, and puts back flags that were lost with the branch's history.
func (d *draft) stageFlags(id names.Cluster, old, next Report) {
	was, _ := old.mirrored()
	switch is, needed := next.mirrored(); {
	case !d.mirrored[id]:
	case !needed:
		d.staged[pause.File(id)], d.flagged[id], d.mirrored[id] = nil, false, false
	case !same(was, is):
		d.staged[pause.File(id)] = is.file()
	}
	for _, flag := range next.Flags {
		target := flag.Target(id)
		if flag.Place != SourceBranch && !d.flagged[target] && !old.lists(flag) && !d.base.Resumed(id, flag) {
			d.staged[pause.File(target)], d.flagged[target], d.mirrored[target] = flag.file(), true, flag.own()
		}
	}
}

func (d *draft) problems() {
	old, next := d.base.Reported, d.source.Problems
	verb, changed := "refused", without(next, old)
	if len(changed) == 0 {
		verb, changed = "fixed", without(old, next)
	}
	if len(changed) == 0 {
		return
	}
	d.staged[problemsFile] = nil
	if len(next) > 0 {
		d.staged[problemsFile] = encode(problemList{Format, next})
	}
	subject, body := verb+": "+changed[0], ""
	if len(changed) > 1 {
		subject, body = fmt.Sprintf("%s (and %d more)", subject, len(changed)-1), strings.Join(changed, "\n")
	}
	d.commit(subject, body, time.Now().UTC())
}

// finish adds the problems of the fleet, and the README, which only the last commit of a push needs.
func (d *draft) finish() []remote.Commit {
	d.problems()
	if n := len(d.commits); n > 0 {
		d.commits[n-1].Files[readmeFile] = readme(d.reports, d.source.Problems)
	}
	return d.commits
}

func (d *draft) commit(subject, body string, when time.Time) {
	subject = OneLine(subject)
	paragraphs := []string{subject}
	if runes := []rune(subject); len(runes) > maxSubject {
		paragraphs = []string{string(runes[:maxSubject]) + "...", subject}
	}
	if body != "" {
		lines := strings.Split(strings.TrimSpace(body), "\n")
		for i, line := range lines {
			lines[i] = OneLine(line)
		}
		paragraphs = append(paragraphs, strings.Join(lines, "\n"))
	}
	if d.source.Revision != "" {
		paragraphs = append(paragraphs, "Source-Revision: "+d.source.Revision)
	}
	d.commits = append(d.commits, remote.Commit{Message: strings.Join(paragraphs, "\n\n") + "\n", Time: when, Files: d.staged})
	d.staged = map[string][]byte{}
}

// OneLine makes text safe for a subject, a table cell or a terminal.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsGraphic(r)
	}), " ")
}
