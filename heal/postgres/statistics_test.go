package postgres

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
)

func figure(all []Statistic, name, subject string) (float64, bool) {
	i := slices.IndexFunc(all, func(s Statistic) bool { return s.Name == name && s.Subject == subject })
	if i < 0 {
		return 0, false
	}
	return all[i].Value, true
}

func TestStatistics(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		all := nodes(t, major, 2)
		primary, standby := all[0], all[1]
		primary.start(Primary, Config{Quorum: &Quorum{}, Parameters: map[string]string{"max_connections": "6"}})
		standby.clone(primary, record.Term(1))
		primary.sql(`create database "it's ""odd"""`)
		primary.await("select replay_lsn is not null from pg_stat_replication")

		// It must get in when every connection is taken.
		for {
			session := primary.Session()
			if session.connect(primary.ctx()) != nil {
				break
			}
			defer session.Close()
		}
		statistics := got(primary.Statistics(t.Context(), patience))(t)
		for _, v := range views {
			for _, c := range v.columns {
				if !slices.ContainsFunc(statistics, func(s Statistic) bool { return s.Name == c.name }) {
					t.Errorf("the primary gives no %s", c.name)
				}
			}
		}
		if version, _ := figure(statistics, "version_number", ""); int(version)/10000 != major {
			t.Errorf("the version is %v", version)
		}
		if idle, _ := figure(statistics, "connections", "idle"); idle < 1 || idle > 6 {
			t.Errorf("%v connections are idle", idle)
		}
		for name, subject := range map[string]string{"standby_lag_bytes": "shop-1", "database_size_bytes": `it's "odd"`} {
			if _, ok := figure(statistics, name, subject); !ok {
				t.Errorf("there is no %s of %s", name, subject)
			}
		}
		if position, _ := figure(got(standby.Statistics(t.Context(), patience))(t), "wal_position_bytes_total", ""); position == 0 {
			t.Error("the standby gives no position")
		}

		must(t, standby.postmaster.Signal(syscall.SIGSTOP))
		defer func() { must(t, standby.postmaster.Signal(syscall.SIGCONT)) }()
		if _, err := standby.Statistics(t.Context(), 100*time.Millisecond); err == nil {
			t.Error("a frozen server gave statistics")
		}
	})
}
