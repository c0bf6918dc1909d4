package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// route is the way to a target: a backup, and a trail to its end or to the last commit that is not after a time.
type route struct {
	life   *life
	trail  trail
	backup backup
	time   time.Time
}

// errNotYet goes with the refusal of a target that may lie in WAL that is still to be shipped.
var errNotYet = errors.New("not archived yet")

// plan finds the route, and waits for a running primary to ship a target of a moment ago. It does so for any restore
// point, whose name may have been used again.
func (a *Archive) plan(ctx context.Context, job archiver.RestoreJob, progress func(archiver.Progress)) (route, error) {
	for asked, told := time.Now(), false; ; told = true {
		r, err := a.route(ctx, job)
		if unsure := errors.Is(err, errNotYet) || err == nil && job.Target.Point != ""; !unsure {
			return r, err
		}
		h := r.life.head
		shipping := !h.Closed && time.Since(h.Written) < 3*a.pace.heartbeat
		final := job.NoWait || !shipping || h.last().Until.After(asked) || job.Target.Time.After(asked.Add(clockSkew))
		switch refusal, refused := errors.AsType[*archiver.Failure](err); {
		case !final && time.Since(asked) <= a.pace.lag:
		case refused:
			return r, refusal
		case final:
			return r, nil
		default:
			return r, archiver.ErrRefused.Errorf("archiving lags, so a later restore point %q may be yet to come; for the one at %s, restore to that LSN",
				job.Target.Point, r.trail.to())
		}
		if !told {
			progress(archiver.Progress{Phase: archiver.Awaiting})
		}
		if err := a.await(ctx, asked); err != nil {
			return r, err
		}
	}
}

// clockSkew is how far ahead of this machine's clock a time that is past may seem.
const clockSkew = 5 * time.Second

func (a *Archive) route(ctx context.Context, job archiver.RestoreJob) (route, error) {
	if job.Standby != nil { // a clone will do, so a hung store must not hold it up for long
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.pace.call/4, errors.New("the store does not answer"))
		defer cancel()
	}
	lives, err := a.catalog(ctx)
	if err != nil {
		return route{}, err
	}
	if len(lives) == 0 {
		return route{}, archiver.ErrRefused.Errorf("%s holds nothing of %s", a.client.Store.URL, a.client.Cluster)
	}
	l, err := lives.choose(job.Target)
	if err != nil {
		return route{}, err
	}
	switch target := job.Target; {
	case job.Standby != nil:
		return l.toStandby(*job.Standby)
	case !target.Time.IsZero():
		return l.toTime(target.Time)
	case target.LSN != "":
		lsn, err := record.ParseLSN(target.LSN)
		if err != nil {
			return route{}, archiver.ErrRefused.Errorf("%q is no LSN, such as 0/5A003F8", target.LSN)
		}
		return l.toLSN(lsn)
	case target.Point != "":
		return a.toPoint(ctx, l, target.Point)
	}
	return l.toEnd()
}

func (c catalog) choose(target bucket.Target) (*life, error) {
	if target.Life == "" {
		return c.find(c.survey().At(target.Time).Life), nil
	}
	var names []string
	for _, l := range c {
		if names = append(names, l.Life.String()); l.Life.String() == target.Life {
			return l, nil
		}
	}
	return nil, archiver.ErrRefused.Errorf("the archive has no life %q, only %s", target.Life, strings.Join(names, ", "))
}

// along takes the trail from its latest backup.
func (l *life) along(t trail) route {
	return route{life: l, trail: t, backup: t.backups[len(t.backups)-1]}
}

func (l *life) toEnd() (route, error) {
	trails := l.trails()
	if len(trails) > 0 && len(trails[len(trails)-1].backups) > 0 {
		return l.along(trails[len(trails)-1]), nil
	}
	if len(trails) > 1 {
		return l.refuse("the archive's end lies after a hole in the WAL, with no backup since", false)
	}
	return l.refuse("there is nothing to restore", false)
}

func (l *life) toStandby(primary record.History) (route, error) {
	r, err := l.toEnd()
	if err != nil {
		return r, err
	}
	if t := r.trail.upTo(wal.Parting(r.trail.history(), primary)); len(t.backups) > 0 {
		return l.along(t), nil
	}
	return l.refuse(fmt.Sprint("no backup lies on the way to timeline ", primary.Timeline), false)
}

func (l *life) toTime(at time.Time) (route, error) {
	late := true
	for _, t := range l.trails() {
		late = at.After(t.until)
		t.backups = slices.DeleteFunc(t.backups, func(b backup) bool { return t.usableFrom(b).After(at) })
		if !late && len(t.backups) > 0 {
			r := l.along(t)
			r.time = at
			return r, nil
		}
	}
	return l.refuse(at.UTC().Format(time.RFC3339Nano)+" is outside the window", late)
}

func (l *life) toLSN(at record.LSN) (route, error) {
	late := true
	for _, t := range l.trails() {
		late = len(t.pieces) == 0 || at > t.to()
		if t = t.upTo(at); !late && len(t.backups) > 0 {
			return l.along(t), nil
		}
	}
	return l.refuse(at.String()+" is outside the window", late)
}

// toPoint leads to the last restore point of that name.
func (a *Archive) toPoint(ctx context.Context, l *life, name string) (route, error) {
	var last record.LSN
	for _, t := range l.trails() {
		for _, p := range t.pieces {
			names, err := a.store.List(ctx, p.life.folder.points(name))
			if err != nil {
				return route{}, err
			}
			for _, name := range names {
				if at, ok := parsePoint(name); ok && p.from < at.LSN && at.LSN <= p.to && p.life.head.History.Contains(at) {
					last = max(last, at.LSN)
				}
			}
		}
	}
	if last == 0 {
		return l.refuse(fmt.Sprintf("there is no restore point %q", name), true)
	}
	if r, err := l.toLSN(last); err == nil {
		if len(l.head.Runs) > 1 && last <= l.head.last().From {
			return l.refuse(fmt.Sprintf("a later restore point %q may lie in a hole in the WAL; for the one at %s, restore to that LSN", name, last), true)
		}
		return r, nil
	}
	return l.refuse(fmt.Sprintf("the restore point %q, at %s, is outside the window", name, last), false)
}

func parsePoint(name string) (at record.Position, ok bool) {
	_, err := fmt.Sscanf(name, pointLayout, &at.Timeline, &at.LSN)
	return at, err == nil
}

// refuse says what the life could be restored to. A late target is one that WAL yet to come may hold.
func (l *life) refuse(reason string, late bool) (route, error) {
	var windows []string
	for _, w := range l.summary().Windows {
		windows = append(windows, fmt.Sprintf("from %s until %s (%s to %s)",
			w.From.UTC().Format(time.RFC3339Nano), w.Until.UTC().Format(time.RFC3339Nano), w.FromLSN, w.UntilLSN))
	}
	if len(windows) == 0 {
		return route{}, archiver.ErrRefused.Errorf("%s: life %s has no complete backup", reason, l.Life)
	}
	err := archiver.ErrRefused.Errorf("%s: life %s can be restored %s", reason, l.Life, strings.Join(windows, ", and "))
	if late {
		err = errors.Join(err, errNotYet)
	}
	return route{life: l}, err
}
