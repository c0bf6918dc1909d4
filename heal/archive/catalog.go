package archive

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/heal/archive/store"
	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// smallWidth is how many small requests are made at once.
const smallWidth = 16

// life is the documents of one life.
type life struct {
	manifest
	folder    folder
	head      head
	retention retention
	// backups are oldest first. Whether one is complete depends on the WAL.
	backups []backup
	parent  *life
}

// catalog is every life of the name, in the order in which they began.
type catalog []*life

// Survey lists what the bucket holds under the cluster's name.
func (a *Archive) Survey(ctx context.Context) (archiver.Survey, error) {
	lives, err := a.catalog(ctx)
	return lives.survey(), err
}

func (c catalog) survey() archiver.Survey {
	survey := archiver.Survey{Lives: []archiver.Life{}}
	for _, l := range c {
		survey.Lives = append(survey.Lives, l.summary())
	}
	return survey
}

func (a *Archive) catalog(ctx context.Context) (catalog, error) {
	names, err := a.store.List(ctx, "")
	if err != nil {
		return nil, err
	}
	lives := make(catalog, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, name := range names {
		group.Go(func() (err error) {
			lives[i], err = a.load(ctx, folder(name))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	lives = slices.DeleteFunc(lives, func(l *life) bool { return l == nil })
	slices.SortStableFunc(lives, func(a, b *life) int { return a.Began.Compare(b.Began) })
	for _, l := range lives {
		if l.Parent != nil {
			if parent := lives.find(l.Parent.Life); !slices.Contains(parent.ancestry(), l) {
				l.parent = parent
			}
		}
	}
	return lives, nil
}

func (c catalog) find(name bucket.Life) *life {
	if i := slices.IndexFunc(c, func(l *life) bool { return l.Life == name }); i >= 0 {
		return c[i]
	}
	return nil
}

// ancestry is the life, its parent, and so on.
func (l *life) ancestry() (lives []*life) {
	for ; l != nil; l = l.parent {
		lives = append(lives, l)
	}
	return lives
}

// load reads a folder, and gives nil if no life has begun there.
func (a *Archive) load(ctx context.Context, f folder) (*life, error) {
	l := &life{folder: f}
	group, each := errgroup.WithContext(ctx)
	group.Go(func() error { return optional(a.read(each, f.key(manifestFile), &l.manifest)) })
	group.Go(func() error { return optional(a.read(each, f.key(retentionFile), &l.retention)) })
	group.Go(func() error { return a.readSoundHead(each, f, &l.head) })
	group.Go(func() error { return a.readBackups(each, l) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if l.Format == 0 && l.head.Format == 0 {
		return nil, nil
	}
	if l.Format == 0 { // it is written before any head, but was read beside it
		if err := a.read(ctx, f.key(manifestFile), &l.manifest); err != nil {
			return nil, damage(err)
		}
	}
	if l.head.Format == 0 && l.Parent != nil {
		l.head.Runs = []run{l.firstRun()}
	}
	return l, nil
}

// firstRun is what a life with a parent holds before it has shipped anything.
func (m manifest) firstRun() run {
	start := wal.Floor(m.Parent.Fork.LSN)
	return run{From: start, To: start, Until: m.Began}
}

// readSoundHead makes sure that the head is the latest there was. An earlier one would end a restore too soon.
func (a *Archive) readSoundHead(ctx context.Context, f folder, h *head) error {
	names, err := a.store.List(ctx, f.key(walFolder))
	if err == nil {
		err = a.readHead(ctx, f, h)
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		number, is := strings.CutSuffix(name, ".history")
		if timeline, err := strconv.ParseUint(number, 16, 32); is && err == nil && record.Term(timeline) > h.History.Timeline {
			return archiver.ErrDamaged.Errorf("in the archive, %s is missing", f.head(record.Term(timeline)))
		}
	}
	if h.Format > 0 || len(names) == 0 {
		return nil
	}
	// The first timeline has no history file, and some stores go on listing a folder that has been emptied.
	var shipped bool
	err = a.store.Walk(ctx, f.key(walFolder), func(key string) bool {
		shipped = path.Ext(key) == ".zst"
		return !shipped
	})
	if shipped {
		return archiver.ErrDamaged.Errorf("in the archive, %s is missing", f.head(1))
	}
	return err
}

// readHead leaves the head as it is if there is none.
func (a *Archive) readHead(ctx context.Context, f folder, h *head) error {
	names, err := a.documents(ctx, f.key(headsFolder))
	if err != nil || len(names) == 0 {
		return err
	}
	key := f.key(headsFolder, slices.Max(names))
	if err = a.read(ctx, key, h); err == nil && len(h.Runs) == 0 {
		return archiver.ErrDamaged.Errorf("%s in the archive is damaged", key)
	}
	return err
}

func (a *Archive) readBackups(ctx context.Context, l *life) error {
	names, err := a.documents(ctx, l.folder.key(backupsFolder))
	if err != nil {
		return err
	}
	l.backups = make([]backup, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(smallWidth)
	for i, name := range names {
		l.backups[i].folder = l.folder
		group.Go(func() error {
			id := strings.TrimSuffix(name, ".json")
			err := a.read(ctx, l.folder.backup(id), &l.backups[i])
			// The ID names the folder that pruning deletes.
			if err == nil && (l.backups[i].ID != id || strings.Trim(id, ".") == "") {
				return archiver.ErrDamaged.Errorf("%s in the archive is damaged: it has the ID %q", l.folder.backup(id), l.backups[i].ID)
			}
			return optional(err) // it may be pruned meanwhile
		})
	}
	err = group.Wait()
	l.backups = slices.DeleteFunc(l.backups, func(b backup) bool { return b.Format == 0 })
	slices.SortStableFunc(l.backups, func(a, b backup) int { return a.Ended.Compare(b.Ended) })
	return err
}

// documents lists a folder without what a file manager may have left in it.
func (a *Archive) documents(ctx context.Context, folder string) ([]string, error) {
	names, err := a.store.List(ctx, folder)
	return slices.DeleteFunc(names, func(name string) bool { return path.Ext(name) != ".json" }), err
}

// optional forgives a missing object.
func optional(err error) error {
	if errors.Is(err, store.ErrMissing) {
		return nil
	}
	return err
}

// damage marks the failures that lie in an object, and not in reaching it.
func damage(err error) error {
	if errors.Is(err, store.ErrMissing) || errors.Is(err, store.ErrDamaged) || errors.Is(err, store.ErrLocked) {
		return archiver.ErrDamaged.Errorf("in the archive, %v", err)
	}
	return err
}
