package postgres

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestConfiguration(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		a := nodes(t, major, 1)[0]
		odd := `it's \ "text" # = '; fsync = off`
		c := Config{Quorum: &Quorum{}, Parameters: map[string]string{"App.Motto": odd, "synchronous_commit": "off", "statement_timeout": "1"}}
		must(t, a.Check(a.ctx(), c.Parameters))
		a.start(Primary, c)
		for setting, want := range map[string]string{"app.motto": odd, "fsync": "on", "synchronous_commit": "on", "data_checksums": "on"} {
			if have := a.value("current_setting('" + setting + "')"); have != want {
				t.Errorf("%s is %q, want %q", setting, have, want)
			}
		}
		if err := a.Session().exec(a.ctx(), "alter system set synchronous_standby_names = ''"); err == nil {
			t.Error("ALTER SYSTEM works")
		}
		for name, value := range map[string]string{"work_mem": "lots", "no_such_thing": "1"} {
			if err := a.Check(a.ctx(), map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), a.Run) {
				t.Errorf("%s = %s: %v", name, value, err)
			}
		}
	})
}

func TestClients(t *testing.T) {
	a := nodes(t, newest, 1)[0]
	login := func(password, sslmode string) error {
		config := got(pgx.ParseConfig(fmt.Sprintf("host=%s port=%d user=app dbname=postgres sslmode=%s", a.Listen, a.Port, sslmode)))(t)
		config.Password = password
		conn, err := pgx.ConnectConfig(a.ctx(), config)
		if err != nil {
			return err
		}
		return conn.Close(a.ctx())
	}
	a.start(Primary, alone)
	must(t, a.Session().exec(a.ctx(), "create role app login password $$"+password+"$$"))
	if login(password, "require") == nil {
		t.Error("a client got in before the gate was opened")
	}
	a.Stop(patience)
	a.start(Primary, Config{Quorum: &Quorum{}, Open: true})
	must(t, login(password, "require"))
	if login(password, "disable") == nil || login("wrong", "require") == nil {
		t.Error("a client got in without TLS or without the password")
	}
}

func TestPing(t *testing.T) {
	a := nodes(t, newest, 1)[0]
	a.start(Primary, alone)
	must(t, a.Ping(patience))
	must(t, a.postmaster.Signal(syscall.SIGSTOP))
	if err := a.Ping(200 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a frozen postmaster: %v", err)
	}
}

func TestRulesAreCheckedWithoutTakingEffect(t *testing.T) {
	a := nodes(t, oldest, 1)[0]
	a.start(Primary, alone)
	must(t, a.CheckHBA(a.ctx(), []string{"hostssl all all 10.0.0.0/8 reject"}, alone))
	if _, rejected := errors.AsType[Rejection](a.CheckHBA(a.ctx(), []string{"hostssl all all 10.0.0.0/99 reject"}, alone)); !rejected {
		t.Error("a bad mask was not rejected")
	}
	if rules := a.value("select count(*) from pg_hba_file_rules"); rules != "2" {
		t.Errorf("%s rules are left in the file", rules)
	}
}

func TestAStandbyKeepsThePrimarysLimits(t *testing.T) {
	all := nodes(t, newest, 2)
	a, b := all[0], all[1]
	a.start(Primary, Config{Quorum: &Quorum{}, Parameters: map[string]string{"max_connections": "150"}})
	b.clone(a, 1)
	if floors := got(b.Floors(b.ctx(), Config{}))(t); len(floors) != 1 || b.value("current_setting('max_connections')") != "150" {
		t.Fatalf("the floors are %v", floors)
	}
	a.Stop(patience)
	a.start(Primary, alone)
	for len(got(b.Floors(b.ctx(), Config{}))(t)) > 0 {
		must(t, pause(b.ctx(), 20*time.Millisecond))
	}
	must(t, b.Reload(b.behind(a, 1)))
	b.await("select pending_restart from pg_settings where name = 'max_connections'")
}

func TestAStandbyGetsPastALimitThatWasLoweredBeforeItsCrash(t *testing.T) {
	all := nodes(t, newest, 2)
	a, b := all[0], all[1]
	a.start(Primary, alone)
	b.clone(a, 1)
	b.Stop(patience)
	restart := func(connections string) {
		a.Stop(patience)
		a.start(Primary, Config{Quorum: &Quorum{}, Parameters: map[string]string{"max_connections": connections}})
	}
	restart("150")
	restart("60")
	roomy := b.behind(a, 1)
	roomy.Parameters = map[string]string{"max_connections": "150"}
	b.start(Standby, roomy)
	for got(b.Control(b.ctx()))(t).Setting("max_connections") != "60" {
		must(t, pause(b.ctx(), 20*time.Millisecond))
	}
	b.crash()
	if lacked := got(b.Start(b.ctx(), Standby, b.behind(a, 1)))(t).Wait().Lacked; lacked != "max_connections" {
		t.Fatalf("it lacked %q", lacked)
	}
	b.start(Standby, b.behind(a, 1))
	b.await("current_setting('max_connections') = '150'")
}

func TestAnotherMajorVersionTouchesNothing(t *testing.T) {
	a := nodes(t, oldest, 1)[0]
	a.Bin = binDir(t, newest)
	must(t, a.Prepare(a.ctx()))
	if _, err := a.Start(a.ctx(), Standby, alone); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "go back to an image of 14") {
		t.Errorf("it ended with %v", err)
	}
	if _, err := os.Stat(filepath.Join(a.Data, standbySignal)); err == nil {
		t.Error("the data directory was changed")
	}
}
