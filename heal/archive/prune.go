package archive

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// respite is how long a shortened keep waits, and how old an unfinished backup must be to count as abandoned.
const respite = 24 * time.Hour

// Prune deletes what is no longer needed of a life and its ancestors, and gives what is left of the life.
func (a *Archive) Prune(ctx context.Context, name bucket.Life, keep bucket.Keep, now time.Time) (archiver.Life, error) {
	lives, err := a.catalog(ctx)
	if err != nil {
		return archiver.Life{}, err
	}
	l := lives.find(name)
	if l == nil {
		return archiver.Life{}, fmt.Errorf("the archive has no life %s", name)
	}
	reach, err := a.settleKeep(ctx, l, keep, now)
	if err != nil {
		return archiver.Life{}, err
	}
	// Until the life's end can be restored, nothing is known to be spare.
	if _, err := l.toEnd(); err != nil {
		return l.summary(), nil
	}
	own := l.own(now)
	needs := lives.needs(own, reach, now)
	// A life goes only after its ancestors, which are found through it.
	orphan := true
	for _, member := range slices.Backward(own) {
		if _, needed := needs.floors[member.folder]; orphan && !needed {
			err = a.removeLife(ctx, member.folder)
			member.head.Runs = nil
		} else {
			err, orphan = a.trim(ctx, member, needs, now), false
		}
		if err != nil {
			return archiver.Life{}, err
		}
	}
	return l.summary(), nil
}

// own is the life and its ancestors, short of the first that another installation ran on with, or may still be running.
func (l *life) own(now time.Time) []*life {
	lives := l.ancestry()
	for i, parent := range lives[1:] {
		h := parent.head
		if h.Written.Sub(lives[i].Began) > archiver.Overlap || !h.Closed && now.Sub(h.Written) < archiver.Overlap {
			return lives[:i+1]
		}
	}
	return lives
}

// inheritedRetention is that of the nearest life in the ancestry that has a keep.
func (l *life) inheritedRetention() retention {
	for _, l := range l.ancestry() {
		if l.retention.Keep != "" {
			return l.retention
		}
	}
	return retention{}
}

// settleKeep gives the keep that is in force. A slip in Git must not delete backups before anyone has seen it.
func (a *Archive) settleKeep(ctx context.Context, l *life, asked bucket.Keep, now time.Time) (time.Duration, error) {
	if asked == "" {
		asked = bucket.DefaultKeep
	}
	wanted, err := asked.Duration()
	if err != nil {
		return 0, fmt.Errorf("keep: %w", err)
	}
	r := l.inheritedRetention()
	inForce, _ := r.Keep.Duration() // there is none at first
	switch {
	case wanted >= inForce || r.Shorter == asked && now.Sub(r.Shortened) >= respite:
		r, inForce = retention{Keep: asked}, wanted
	case r.Shorter != asked:
		r.Shorter, r.Shortened = asked, now.UTC()
	}
	if r.Format, r.Floor = Format, l.retention.Floor; r == l.retention {
		return inForce, nil
	}
	l.retention = r
	return inForce, a.write(ctx, l.folder.key(retentionFile), r)
}

// needs is what must stay: backups by their key, and in each life that has any to keep the WAL from a floor on.
type needs struct {
	backups map[string]bool
	floors  map[folder]record.LSN
}

// needs leaves every life restorable to any time within the reach, and the current one, the first of own, to its end.
// Any other life than those may have a longer keep.
func (c catalog) needs(own []*life, reach time.Duration, now time.Time) needs {
	n := needs{backups: map[string]bool{}, floors: map[folder]record.LSN{}}
	for _, l := range c {
		horizon := now.Add(-reach)
		if theirs, _ := cmp.Or(l.inheritedRetention().Keep, bucket.DefaultKeep).Duration(); theirs > reach && !slices.Contains(own, l) {
			horizon = now.Add(-theirs)
		}
		trails := l.trails()
		for i, t := range trails {
			open := i == len(trails)-1 && (l == own[0] || l.head.Written.After(horizon))
			if len(t.backups) > 0 && (open || !t.until.Before(horizon)) {
				n.keep(l, t, horizon)
			} else if open && len(t.pieces) > 0 { // its first backup may be under way
				n.hold(l.folder, t.from())
			}
		}
	}
	return n
}

func (n needs) keep(l *life, t trail, horizon time.Time) {
	first := 0
	for i, b := range t.backups {
		if !b.Ended.After(horizon) {
			first = i
		}
	}
	for _, b := range t.backups[first:] {
		n.backups[b.folder.backup(b.ID)] = true
		for _, p := range t.pieces {
			if b.Start.LSN < p.to {
				n.hold(p.life.folder, wal.Floor(b.Start.LSN))
			}
		}
		// The way to an ancestor's backup also leads through lives that add no WAL to it.
		for between := l; between.folder != b.folder; between = between.parent {
			n.hold(between.folder, wal.Floor(b.Start.LSN))
		}
	}
}

func (n needs) hold(f folder, from record.LSN) {
	if floor, held := n.floors[f]; !held || from < floor {
		n.floors[f] = from
	}
}

// trim deletes in an order that never leaves a backup listed without all that it needs.
func (a *Archive) trim(ctx context.Context, l *life, n needs, now time.Time) error {
	floor, needed := n.floors[l.folder]
	if !needed && len(l.head.Runs) > 0 {
		floor = wal.Floor(l.head.last().To)
	}
	var kept []backup
	for _, b := range l.backups {
		// One whose WAL is still to come is not complete yet.
		if key := l.folder.backup(b.ID); n.backups[key] || needed && b.End.LSN > l.head.last().To && now.Sub(b.Ended) < respite {
			kept = append(kept, b)
		} else if err := a.removeBackup(ctx, b); err != nil {
			return err
		}
	}
	l.backups = kept
	if err := a.removeAbandoned(ctx, l, now); err != nil {
		return err
	}
	if floor > l.retention.Floor {
		l.retention.Format, l.retention.Floor = Format, floor
		if err := a.write(ctx, l.folder.key(retentionFile), l.retention); err != nil {
			return err
		}
	}
	return a.removeWAL(ctx, l.folder, l.retention.Floor)
}

func (a *Archive) removeBackup(ctx context.Context, b backup) error {
	if err := a.store.Delete(ctx, b.folder.backup(b.ID)); err != nil {
		return err
	}
	return a.remove(ctx, b.folder.key(baseFolder, b.ID), everything)
}

// removeAbandoned deletes the parts of unfinished backups that are old, and that a later one has overtaken.
func (a *Archive) removeAbandoned(ctx context.Context, l *life, now time.Time) error {
	ids, err := a.store.List(ctx, l.folder.key(baseFolder))
	if err != nil {
		return err
	}
	// The listing also names those whose document could not be read.
	finished, err := a.documents(ctx, l.folder.key(backupsFolder))
	if err != nil {
		return err
	}
	for _, id := range ids {
		began, err := time.Parse(idLayout, id[:min(len(id), len(idLayout))])
		listed := slices.Contains(finished, id+".json") || slices.ContainsFunc(l.backups, func(b backup) bool { return b.ID == id })
		overtaken := len(l.backups) == 0 || began.Before(l.backups[len(l.backups)-1].Began)
		if err == nil && !listed && overtaken && now.Sub(began) > respite {
			if err := a.remove(ctx, l.folder.key(baseFolder, id), everything); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeWAL lists only as far as it deletes, since each timeline's names rise with their position.
func (a *Archive) removeWAL(ctx context.Context, f folder, floor record.LSN) error {
	timelines, err := a.store.List(ctx, f.key(walFolder))
	if err != nil {
		return err
	}
	for _, timeline := range slices.DeleteFunc(timelines, func(name string) bool { return path.Ext(name) != "" }) {
		err := a.remove(ctx, f.key(walFolder, timeline), func(name string) (doomed, more bool) {
			segment, ok := wal.ParseSegment(name)
			return ok && segment.Start < floor, !ok || segment.Start < floor
		})
		if err != nil {
			return err
		}
	}
	return a.remove(ctx, f.key(pointsFolder), func(name string) (doomed, more bool) {
		at, ok := parsePoint(name)
		return ok && at.LSN < floor, true
	})
}

// removeLife deletes the manifest last, so that a later run finishes what this one leaves.
func (a *Archive) removeLife(ctx context.Context, f folder) error {
	for _, name := range []string{backupsFolder, baseFolder, walFolder, pointsFolder, headsFolder} {
		if err := a.remove(ctx, f.key(name), everything); err != nil {
			return err
		}
	}
	if err := a.store.Delete(ctx, f.key(retentionFile)); err != nil {
		return err
	}
	return a.store.Delete(ctx, f.key(manifestFile))
}

func everything(string) (doomed, more bool) { return true, true }

// remove deletes the objects below a folder that judge dooms by their name.
func (a *Archive) remove(ctx context.Context, folder string, judge func(name string) (doomed, more bool)) error {
	group, each := errgroup.WithContext(ctx)
	group.SetLimit(smallWidth)
	err := a.store.Walk(each, folder, func(key string) bool {
		doomed, more := judge(path.Base(key))
		if doomed {
			group.Go(func() error { return a.store.Delete(each, key) })
		}
		return more
	})
	if failure := group.Wait(); failure != nil {
		return failure
	}
	return err
}
