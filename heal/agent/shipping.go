package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
)

const (
	// The shipper is told how far it may go each feedInterval, and each eagerLook while a job waits for WAL.
	feedInterval = time.Second
	// switchInterval spaces out the segments that are closed early for such a job.
	switchInterval = 2 * time.Second
	// failingPatience is how long archiving may fail before that is news.
	failingPatience = 5 * time.Second
	storeRetry      = 2 * time.Second
)

// shipment is a primary's duty to archive its WAL.
type shipment struct {
	*agent
	server *postgres.Server
	store  *store
	source archiver.Source
}

func (a *agent) shipment(self *member.Self, server *postgres.Server) errand {
	r := self.Record
	if !self.Commits() || self.OfferedSettings.Backup == nil || r.SystemID == "" {
		return nil
	}
	source := archiver.Source{Data: dataDir, Life: r.Life(), Began: r.Lineage.Began}
	if descent := r.Lineage.Descent; descent != (record.Descent{}) {
		source.Parent = &archiver.Parent{Life: descent.Parent, Fork: descent.Fork}
	}
	return shipment{a, server, a.ownStore(self), source}
}

// shipper is a shipment that runs.
type shipper struct {
	shipment
	feeder   archiver.Feeder
	resurvey bell
	// ended is the end of the last backup that a survey has been asked for.
	ended time.Time

	mu      sync.Mutex
	status  archiver.Status
	failing time.Time // since when
	survey  member.Archive
}

func (s shipment) run(ctx context.Context) {
	shipper := &shipper{shipment: s, resurvey: newBell(), ended: s.snapshot().Record.Attempt.Ended}
	var all sync.WaitGroup
	all.Go(func() { shipper.ship(ctx) })
	all.Go(func() { shipper.surveyAgain(ctx) })
	shipper.feed(ctx)
	all.Wait()
	s.update(func(self *member.Self, _ time.Time) { self.Archive = member.Archive{} })
}

func (s *shipper) ship(ctx context.Context) {
	for wait := time.Duration(0); sleep(ctx, wait, nil); wait = storeRetry {
		client, err := s.store.open()
		if err == nil {
			err = client.Ship(ctx, s.source, &s.feeder, s.note)
		}
		if err != nil {
			s.note(archiver.Status{Failing: err.Error()})
		}
	}
}

func (s *shipper) note(status archiver.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.Failing == "" {
		s.failing = time.Now()
	}
	if status.Hole != s.status.Hole || status.Archived != 0 && s.status.Archived == 0 {
		s.resurvey.ring()
	}
	s.status = status
}

// feed tells the shipper what the quorum holds. Nothing else may enter the archive: it might end on a dead branch.
func (s *shipper) feed(ctx context.Context) {
	session := s.server.Session()
	defer session.Close()
	var switched time.Time
	var mark waterMark
	for wait := time.Duration(0); sleep(ctx, wait, s.hurry); {
		self, now := s.snapshot(), time.Now()
		var err error
		if wait = feedInterval; self.Awaited() {
			wait = eagerLook
			if now.Sub(switched) >= switchInterval {
				switched, err = now, session.SwitchWAL(ctx)
			}
		}
		if err := errors.Join(err, mark.rise(ctx, session, self)); err != nil {
			slog.Debug("cannot look at the WAL", "error", err)
		} else {
			s.feeder.Feed(archiver.Feed{History: self.Server.History, Safe: mark.safe, At: mark.at})
		}
		s.publish(self, mark.safe)
	}
}

// waterMark is the WAL that the quorum holds, and the latest moment at which the primary had no more than that.
// Without standbys it stands still, although sessions that do not wait for them go on committing.
type waterMark struct {
	safe record.LSN
	at   time.Time
	// The next such moment is nextAt, once safe has reached next.
	next   record.LSN
	nextAt time.Time
}

func (m *waterMark) rise(ctx context.Context, session *postgres.Session, self *member.Self) error {
	now := time.Now()
	flushed, err := session.Flushed(ctx)
	if err != nil {
		return err
	}
	held := flushed
	if quorum := self.Record.Enforced().Without(self.ID); quorum.Copies > 1 {
		if held, err = heldBy(ctx, session, quorum, self.Record.Term); err != nil {
			return err
		}
	}
	switch m.safe = max(m.safe, held); {
	case m.safe >= flushed:
		m.at, m.next, m.nextAt = now, flushed, now
	case m.safe >= m.next:
		m.at, m.next, m.nextAt = m.nextAt, flushed, now
	}
	return nil
}

// heldBy is how far enough of those standbys have the WAL.
func heldBy(ctx context.Context, session *postgres.Session, quorum record.Quorum, term record.Term) (record.LSN, error) {
	senders, err := session.Senders(ctx)
	flushed := make([]record.LSN, len(quorum.Voters))
	for i, voter := range quorum.Voters {
		for _, sender := range senders {
			if sender.Name == record.StandbyName(voter.ID, term) {
				flushed[i] = sender.Flushed
			}
		}
	}
	if slices.Sort(flushed); len(flushed) < quorum.Copies-1 {
		return 0, err
	}
	return flushed[len(flushed)-(quorum.Copies-1)], err
}

func (s *shipper) publish(self *member.Self, safe record.LSN) {
	s.mu.Lock()
	archive, status, failing := s.survey, s.status, s.failing
	s.mu.Unlock()
	if ended := self.Record.Attempt.Ended; !ended.Equal(s.ended) {
		s.ended = ended
		s.resurvey.ring()
	}
	archive.Shipped = max(status.Archived, self.Archive.Shipped)
	if finished := wal.Floor(safe); archive.Shipped > 0 && finished > archive.Shipped {
		archive.Backlog = int64(finished - archive.Shipped) //nolint:gosec // it is on one disk
	}
	if status.Failing == "" || time.Since(failing) < failingPatience {
		archive.Until = time.Time{}
	} else if archive.Failing = status.Failing; !archive.From.IsZero() && status.Until.After(archive.Until) {
		archive.Until = status.Until
	}
	if archive != self.Archive {
		s.update(func(self *member.Self, _ time.Time) { self.Archive = archive })
	}
}

// surveyAgain reads what can be restored whenever that may have changed. The first time is when the shipper has
// reached the bucket.
func (s *shipper) surveyAgain(ctx context.Context) {
	for sleep(ctx, time.Hour, s.resurvey) {
		asOf := s.snapshot().Record.Attempt.Ended
		client, err := s.store.open()
		var survey archiver.Survey
		if err == nil {
			survey, err = client.Survey(ctx)
		}
		if err != nil {
			sleep(ctx, storeRetry, nil)
			s.resurvey.ring()
			continue
		}
		life, _ := survey.Find(s.source.Life) // one that is not there has no backup
		s.mu.Lock()
		s.survey = member.Archive{
			Surveyed: true, AsOf: asOf, From: life.Window().From, Until: life.Window().Until,
			LastBackup: life.LastBackup(), Baseless: life.Hole || len(life.Backups) == 0,
		}
		s.mu.Unlock()
	}
}
