//go:build linux

package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/need"
	"github.com/pgkeel/pgkeel/test/s3"
)

const (
	oldest, newest = 14, 18
	nobody         = 65534
	patience       = 3 * time.Minute
)

var (
	brisk = pace{call: time.Minute, heartbeat: time.Second, poll: 50 * time.Millisecond, outage: time.Minute, lag: patience}

	setUp   sync.Once
	bins    = map[int]string{}
	home    string
	weed    *s3.Server
	weedErr error
)

// TestMain also plays pgkeel-archiver, so that the tests go through the agent's client.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == archiver.ServeCommand {
		p := brisk
		p.heartbeat = 20 * time.Second // an archive counts as alive for three of them, also on a busy machine
		if serve(context.Background(), os.Stdin, os.Stdout, p) != nil {
			os.Exit(1)
		}
		return
	}
	if os.Setenv("AWS_EC2_METADATA_DISABLED", "true") != nil {
		os.Exit(1)
	}
	m.Run()
	if weed != nil {
		weed.Stop()
		os.RemoveAll(home)
	}
}

// server fetches the programs, gives up root, as which PostgreSQL does not run, and starts the store that all share.
func server(t *testing.T) *s3.Server {
	t.Helper()
	setUp.Do(func() {
		need.Tool(t, "weed")
		for major := oldest; major <= newest; major++ {
			bins[major] = need.Postgres(t, major)
		}
		if os.Geteuid() == 0 {
			must(t, errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody), os.Setenv("HOME", os.TempDir()), os.Chdir("/")))
		}
		home = got(os.MkdirTemp("", "store"))(t)
		weed, weedErr = s3.Start(context.Background(), home)
	})
	if must(t, weedErr); weed == nil {
		t.Skip("the first test says what is missing")
	}
	return weed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

// fails wants an error of that kind, unless that is nil, which says all these things.
func fails(t *testing.T, err, kind error, says ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want one of kind %v", err, kind)
	}
	for _, text := range says {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%q does not say %q", err, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatal("waited in vain until", what)
		}
	}
}

// site is one cluster's name in a part of the bucket that no other test uses.
type site struct {
	archiver.Client
	t *testing.T
}

func newSite(t *testing.T, major int) *site {
	store := server(t)
	t.Parallel()
	return &site{t: t, Client: archiver.Client{
		Program: "/proc/self/exe", Bin: bins[major], Memory: 256 << 20,
		Cluster: names.Cluster{Namespace: "prod", Name: "shop"}, Store: store.Store(rand.Text()), Keys: store.Keys(),
	}}
}

// open is the archive within this process.
func (s *site) open() *Archive {
	a := got(open(s.t.Context(), s.Client, brisk))(s.t)
	s.t.Cleanup(func() { a.Close() })
	return a
}

func (s *site) keys(folder string) (keys []string) {
	must(s.t, s.open().store.Walk(s.t.Context(), folder, func(key string) bool {
		keys = append(keys, key)
		return true
	}))
	return keys
}

func (s *site) life(name bucket.Life) archiver.Life {
	life, _ := got(s.Survey(s.t.Context()))(s.t).Find(name)
	return life
}

// instance is a running server, with the part of an agent that an archive needs.
type instance struct {
	*site
	*scratch.Server
	source  archiver.Source
	history record.History

	stopShipping func()
	mu           sync.Mutex
	status       archiver.Status
}

func (s *site) initdb() *instance {
	data := filepath.Join(s.t.TempDir(), "data")
	output, err := scratch.Command(s.t.Context(), s.Bin, "initdb", "--pgdata", data, "--username", "postgres", "--no-sync",
		"--data-checksums", "--wal-segsize", strconv.Itoa(wal.SegmentSize>>20), "--no-locale").CombinedOutput()
	if err != nil {
		s.t.Fatalf("initdb: %v: %s", err, output)
	}
	id := got(scratch.ReadControl(s.t.Context(), s.Bin, data))(s.t)["Database system identifier"]
	i := s.start(archiver.Source{Data: data, Life: bucket.Life{SystemID: id}}, record.History{Timeline: 1}, nil)
	i.sql(`create table rows (n serial, name text)`)
	return i
}

// start runs a server, as a standby if it is given a primary.
func (s *site) start(source archiver.Source, history record.History, primary *instance) *instance {
	options := scratch.Options{Bin: s.Bin, Data: source.Data, Settings: map[string]string{
		"fsync": "off", "wal_keep_size": "1GB", "wal_retrieve_retry_interval": "50ms", "max_prepared_transactions": "2",
	}}
	if primary != nil {
		options.Mode, options.Settings["primary_conninfo"] = scratch.Standby, "user=postgres host="+primary.Socket()
	}
	i := &instance{site: s, source: source, history: history, Server: got(scratch.Start(context.Background(), options))(s.t), stopShipping: func() {}}
	s.t.Cleanup(func() {
		i.stopShipping()
		i.Kill()
	})
	must(s.t, i.Ready(s.t.Context()))
	return i
}

func (i *instance) standby() *instance {
	source := i.source
	source.Data = filepath.Join(i.t.TempDir(), "data")
	output, err := scratch.Command(i.t.Context(), i.Bin, "pg_basebackup", "-D", source.Data, "-h", i.Socket(), "-U", "postgres", "-c", "fast", "-N").CombinedOutput()
	if err != nil {
		i.t.Fatalf("pg_basebackup: %v: %s", err, output)
	}
	return i.start(source, i.history, i)
}

func (i *instance) query(ctx context.Context, sql string) (answer string, err error) {
	session, err := i.Connect(ctx, "postgres")
	if err != nil {
		return "", err
	}
	defer session.Close(ctx)
	results, err := session.PgConn().Exec(ctx, "set search_path = public;"+sql).ReadAll()
	if err == nil && len(results[len(results)-1].Rows) > 0 {
		answer = string(results[len(results)-1].Rows[0][0])
	}
	return answer, err
}

func (i *instance) sql(sql string) string {
	i.t.Helper()
	return got(i.query(i.t.Context(), sql))(i.t)
}

// add commits a row, and gives a time after that.
func (i *instance) add(name string) time.Time {
	i.sql(fmt.Sprintf(`insert into rows (name) values ('%s')`, name))
	return time.Now()
}

func (i *instance) holds(rows string) {
	i.t.Helper()
	if found := i.sql(`select string_agg(name, ' ' order by n) from rows`); found != rows {
		i.t.Fatalf("the rows are %q, want %q", found, rows)
	}
}

// bulk writes a few segments of WAL, in records that cross their borders.
func (i *instance) bulk() {
	i.sql(`select count(pg_logical_emit_message(true, 'test', repeat(md5(n::text), 1000))) from generate_series(1, 300) n`)
}

func (i *instance) lsn() record.LSN {
	return got(record.ParseLSN(i.sql(`select pg_current_wal_flush_lsn()`)))(i.t)
}

func (i *instance) follows(primary *instance) {
	at := primary.lsn()
	eventually(i.t, "the standby has caught up", func() bool { return i.sql(fmt.Sprintf(`select pg_last_wal_replay_lsn() >= '%s'`, at)) == "t" })
}

func (i *instance) dir() wal.Dir { return wal.Dir(filepath.Join(i.source.Data, "pg_wal")) }

func (i *instance) promote(timeline record.Term) {
	must(i.t, i.dir().Skip(i.history.Timeline, timeline))
	i.sql(`select pg_promote()`)
	i.history = got(i.dir().History(timeline))(i.t)
}

// ship feeds a shipper whatever the server has flushed.
func (i *instance) ship() {
	ctx, cancel := context.WithCancel(context.Background())
	var feeder archiver.Feeder
	var running sync.WaitGroup
	client, session := i.Client, got(i.Connect(ctx, "postgres"))(i.t)
	i.stopShipping = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		err := client.Ship(ctx, i.source, &feeder, func(status archiver.Status) {
			i.mu.Lock()
			defer i.mu.Unlock()
			if i.status = status; status.Failing != "" {
				i.t.Log(status.Failing)
			}
		})
		if ctx.Err() == nil {
			i.t.Error("shipping ended:", err)
		}
	})
	running.Go(func() {
		defer session.Close(ctx)
		for ok := true; ok; ok = pause(ctx, 50*time.Millisecond) == nil {
			feed := archiver.Feed{History: i.history, At: time.Now()}
			if session.QueryRow(ctx, `select (pg_current_wal_flush_lsn() - '0/0')::bigint`).Scan(&feed.Safe) == nil {
				feeder.Feed(feed)
			}
		}
	})
}

func (i *instance) shipping() archiver.Status {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.status
}

func (i *instance) switchWAL() record.LSN {
	i.sql(`select pg_logical_emit_message(false, 'test', '')`)
	return got(record.ParseLSN(i.sql(`select pg_switch_wal()`)))(i.t)
}

// flush returns when all that was written is archived.
func (i *instance) flush() {
	i.t.Helper()
	at := i.switchWAL()
	eventually(i.t, "the WAL is archived", func() bool { return i.shipping().Archived >= at })
}

func (i *instance) backupJob() archiver.BackupJob {
	return archiver.BackupJob{Life: i.source.Life, Socket: i.Socket(), Port: scratch.Port}
}

func (i *instance) backup(primary *instance) archiver.Backup {
	i.t.Helper()
	return got(i.Backup(i.t.Context(), i.backupJob(), func(p archiver.Progress) {
		if p.Phase == archiver.Awaiting {
			primary.switchWAL()
		}
	}))(i.t)
}

// retire stops a primary and drains its WAL, as a restore in place does.
func (i *instance) retire() {
	i.stopShipping()
	must(i.t, i.Stop())
	end, _, err := i.dir().End()
	must(i.t, err)
	must(i.t, i.Drain(i.t.Context(), i.source, i.history, end.LSN))
}

func (s *site) attempt(job archiver.RestoreJob) (archiver.Source, archiver.Restored, error) {
	job.Data = filepath.Join(s.t.TempDir(), "data")
	restored, err := s.Restore(s.t.Context(), job, func(archiver.Progress) {})
	if _, missing := os.Stat(job.Data); errors.Is(err, archiver.ErrRefused) && missing == nil {
		s.t.Error("a refused restore has made its directory")
	}
	life := bucket.Life{SystemID: restored.SystemID, Lineage: strings.ToLower(rand.Text()[:8])}
	return archiver.Source{Data: job.Data, Life: life, Parent: &restored.Parent, Began: time.Now()}, restored, err
}

func (s *site) refusal(target bucket.Target) error {
	_, _, err := s.attempt(archiver.RestoreJob{Target: target, NoWait: true})
	return err
}

// restore begins a new life.
func (s *site) restore(job archiver.RestoreJob) *instance {
	s.t.Helper()
	source, restored, err := s.attempt(job)
	must(s.t, err)
	if state := got(scratch.ReadControl(s.t.Context(), s.Bin, source.Data))(s.t)["Database cluster state"]; state != "shut down" {
		s.t.Fatal("the restored server is", state)
	}
	return s.start(source, restored.History, nil)
}

// expect restores a target only to look at its rows.
func (s *site) expect(target bucket.Target, rows string) {
	s.t.Helper()
	i := s.restore(archiver.RestoreJob{Target: target, NoWait: target.Point != ""}) // which would take a heartbeat
	i.holds(rows)
	i.Kill()
	must(s.t, os.RemoveAll(i.source.Data))
}

// plainly starts a data directory as a person would, and gives its rows.
func (s *site) plainly(data string) string {
	socket := got(os.MkdirTemp("", "pg"))(s.t)
	defer os.RemoveAll(socket)
	postgres := exec.Command(filepath.Join(s.Bin, "postgres"), "-D", data, "-h", "", "-k", socket)
	must(s.t, postgres.Start())
	defer func() { must(s.t, errors.Join(postgres.Process.Signal(syscall.SIGINT), postgres.Wait())) }()
	var rows []byte
	eventually(s.t, "the server answers", func() bool {
		var err error
		rows, err = exec.Command(filepath.Join(s.Bin, "psql"), "-XAt", "-h", socket, "-U", "postgres", "-c", `select string_agg(name, ' ' order by n) from rows`).Output()
		return err == nil
	})
	return strings.TrimSpace(string(rows))
}
