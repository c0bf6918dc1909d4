//go:build linux

package archive

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

func TestOnlyWholeSafeSegmentsAreShippedAndNoneIsOverwritten(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.switchWAL()
	p.bulk()
	safe := p.lsn() - wal.SegmentSize
	p.switchWAL()
	ctx, shipper := t.Context(), s.open().shipper(p.source)
	catchUp := func(feed archiver.Feed) (err error) {
		for more := true; more; more = err == nil && shipper.behind(feed) {
			err = shipper.step(ctx, feed, false)
		}
		return err
	}
	began := time.Now()
	must(t, catchUp(archiver.Feed{History: p.history, Safe: safe, At: began}))
	keys := s.keys(shipper.folder.key(walFolder))
	if last, want := keys[len(keys)-1], shipper.folder.segment(wal.SegmentOf(p.history, safe-wal.SegmentSize), safe); last != want {
		t.Errorf("the last segment is %s, want %s", last, want)
	}

	foreign := shipper.folder.segment(wal.SegmentOf(p.history, safe), p.lsn())
	got(shipper.store.Pack(ctx, foreign, []byte("foreign")))(t)
	fails(t, catchUp(archiver.Feed{History: p.history, Safe: p.lsn(), At: began}), nil, foreign, "other content")
	if content := got(shipper.store.Unpack(ctx, foreign, nil))(t); string(content) != "foreign" || shipper.status.Archived != wal.Floor(safe) {
		t.Errorf("the object has %d bytes, and the archive is said to end at %s", len(content), shipper.status.Archived)
	}

	p.source.Life.SystemID = "1"
	fails(t, s.Drain(ctx, p.source, p.history, p.lsn()), nil, "not of life 1")
	_, err := s.Backup(ctx, p.backupJob(), func(archiver.Progress) {})
	fails(t, err, nil, "not of life 1")
}

func TestAnIdleServersWindowMovesUntilACommitWaits(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.switchWAL()
	shipper := s.open().shipper(p.source)
	shipper.pace.heartbeat = 0
	until := func() (at, until time.Time) {
		feed := archiver.Feed{History: p.history, At: time.Now(), Safe: p.lsn()}
		for more := true; more; more = shipper.behind(feed) {
			must(t, shipper.step(t.Context(), feed, false))
		}
		return feed.At, shipper.status.Until
	}
	p.sql(`checkpoint`) // WAL, but no commit
	idle, reached := until()
	if !reached.Equal(idle) {
		t.Errorf("at %s the window ends at %s", idle, reached)
	}
	committed := p.add("a")
	if _, reached := until(); reached.Before(idle) || !reached.Before(committed) {
		t.Errorf("with a commit before %s the window ends at %s", committed, reached)
	}
}

func TestAHoleIsToldAndABackupEndsIt(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.ship()
	p.backup(p)
	afterA := p.add("a")
	p.flush()
	p.stopShipping()
	inHole := p.add("b")
	lost := wal.SegmentOf(p.history, p.lsn()-1)
	p.switchWAL()
	// A recycled segment has a later name, and a file that is written again holds later pages.
	p.add("c")
	reused := wal.SegmentOf(p.history, p.lsn()-1)
	p.switchWAL()
	must(t, os.Rename(p.dir().Path(lost), p.dir().Path(reused)))
	p.add("d")
	p.ship()
	p.flush()

	life := s.life(p.source.Life)
	if w := life.Window(); !p.shipping().Hole || !life.Hole || w.Until.Before(afterA) || !w.Until.Before(inHole) {
		t.Fatalf("the shipper says %+v, and the survey %+v", p.shipping(), life)
	}
	fails(t, s.refusal(bucket.Target{}), archiver.ErrRefused, "hole")
	p.stopShipping()
	p.status = archiver.Status{}
	p.ship()
	eventually(t, "another shipper knows of the hole", func() bool { return p.shipping().Hole })

	p.backup(p)
	eventually(t, "the hole is mended", func() bool { return !p.shipping().Hole })
	if life := s.life(p.source.Life); life.Hole || len(life.Windows) != 2 {
		t.Errorf("the survey says %+v", life)
	}
	fails(t, s.refusal(bucket.Target{Time: inHole}), archiver.ErrRefused, ", and from")
	s.expect(bucket.Target{Time: afterA}, "a")
	s.expect(bucket.Target{}, "a b c d")
}

// behind puts a proxy before the site's store, whose fault may answer a request in the store's place.
func (s *site) behind(fault func(http.ResponseWriter, *http.Request) bool) {
	store := httputil.NewSingleHostReverseProxy(got(url.Parse(s.Store.Endpoint))(s.t))
	store.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !fault(w, r) {
			store.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(proxy.Close)
	s.Store.Endpoint = proxy.URL
}

func TestShippingAndABackupOutlastARefusingStore(t *testing.T) {
	s := newSite(t, newest)
	var refusing atomic.Bool
	var parts atomic.Int32
	s.behind(func(w http.ResponseWriter, r *http.Request) bool {
		if !refusing.Load() && (!strings.Contains(r.URL.Path, "/base/") || parts.Add(1)%3 != 0) {
			return false
		}
		http.Error(w, "<Error><Code>AccessDenied</Code><RequestId>"+time.Now().String()+"</RequestId></Error>", http.StatusForbidden)
		return true
	})
	p := s.initdb()
	p.ship()
	p.backup(p)
	p.flush()
	refusing.Store(true)
	p.add("a")
	waiting := p.switchWAL()
	eventually(t, "the failure is told", func() bool { return p.shipping().Failing != "" })
	if status := p.shipping(); status.Failing != "the store refuses: AccessDenied" || status.Archived >= waiting {
		t.Errorf("the status is %+v", status)
	}
	refusing.Store(false)
	p.flush()
	if status := p.shipping(); status.Failing != "" || status.Hole {
		t.Errorf("the status is %+v", status)
	}
	s.expect(bucket.Target{}, "a")
}

func TestAHungStoreHoldsNothing(t *testing.T) {
	s := newSite(t, newest)
	asked := make(chan struct{})
	s.behind(func(_ http.ResponseWriter, r *http.Request) bool {
		select {
		case asked <- struct{}{}:
		case <-r.Context().Done():
		}
		<-r.Context().Done()
		return true
	})
	var feeder archiver.Feeder
	feeder.Feed(archiver.Feed{History: record.History{Timeline: 1}})
	for _, job := range []func(context.Context) error{
		func(ctx context.Context) error {
			return s.Ship(ctx, archiver.Source{}, &feeder, func(archiver.Status) {})
		},
		func(ctx context.Context) error {
			_, err := s.Restore(ctx, archiver.RestoreJob{}, func(archiver.Progress) {})
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-asked
			cancel()
		}()
		fails(t, job(ctx), context.Canceled)
	}
	_, err := got(open(t.Context(), s.Client, pace{call: 200 * time.Millisecond}))(t).Survey(t.Context())
	fails(t, err, nil, "the store does not answer")
}

func TestGettingIn(t *testing.T) {
	s := newSite(t, newest)
	secure := "https://" + weed.TLSAddress
	closed := httptest.NewServer(nil)
	closed.Close()
	for says, change := range map[string]func(*archiver.Client){
		"":                             func(c *archiver.Client) { c.Store.Endpoint, c.Keys.Secret = secure, c.Keys.Secret+"\n" },
		"is not trusted":               func(c *archiver.Client) { c.Store.Endpoint, c.Keys.CA = secure, "" },
		"no certificate in PEM":        func(c *archiver.Client) { c.Keys.CA = "ca" },
		"the secret key is wrong":      func(c *archiver.Client) { c.Keys.Secret = "hunter2" },
		"does not know the access key": func(c *archiver.Client) { c.Keys.ID = "hunter2" },
		"the bucket does not exist":    func(c *archiver.Client) { c.Store.URL = "s3://other/pg" },
		"connection refused":           func(c *archiver.Client) { c.Store.Endpoint = closed.URL },
		"must be s3://":                func(c *archiver.Client) { c.Store.URL = "s3://id:hunter2@backups" },
		"as age-keygen writes it":      func(c *archiver.Client) { c.Keys.Identities = "hunter2" },
		"have not arrived":             func(c *archiver.Client) { c.Store.Encryption = &bucket.Reference{Secret: "age"} },
	} {
		client := s.Client
		change(&client)
		survey, err := client.Survey(t.Context())
		if _, past := survey.Latest(); says == "" && (err != nil || past != archiver.NoPast) {
			t.Errorf("an empty bucket gives %v, %v", past, err)
		} else if says != "" && (err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
