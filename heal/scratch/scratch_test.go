package scratch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/test/pgdata"
)

func start(ctx context.Context, t *testing.T, o Options) *Server {
	t.Helper()
	s, err := Start(ctx, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Kill)
	return s
}

func ask(t *testing.T, s *Server, sql string) (answer string) {
	t.Helper()
	conn, err := s.Connect(t.Context(), "postgres")
	if err == nil {
		err = errors.Join(conn.QueryRow(t.Context(), sql).Scan(&answer), conn.Close(t.Context()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestOneDirectoryThroughEveryKindOfRun(t *testing.T) {
	bin := pgdata.Bin(t, pgdata.Newest)
	o := Options{Bin: bin, Data: pgdata.Init(t, bin)}
	for _, file := range []string{configFile, autoFile, hbaFile, pidFile, string(Standby), string(Recovery)} {
		if err := os.WriteFile(filepath.Join(o.Data, file), []byte("1\nnonsense that no server would start with"), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	o.Settings = map[string]string{"max_connections": "150", "cluster_name": `it's \ odd`, "listen_addresses": "127.0.0.1"}
	s := start(t.Context(), t, o)
	const question = `select concat_ws('|', pg_is_in_recovery(), current_setting('max_connections'), current_setting('cluster_name'), current_setting('listen_addresses'))`
	if got, want := ask(t, s, question), `f|150|it's \ odd|`; got != want {
		t.Errorf("the primary says %q, and not %q", got, want)
	}
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(s.Socket()); err == nil {
		t.Error("its directory is still there")
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Mode, o.Settings = Standby, map[string]string{"max_connections": "20"}
	s = start(ctx, t, o)
	if got, want := ask(t, s, question), `t|150||`; got != want {
		t.Errorf("the standby says %q, and not %q", got, want)
	}
	cancel()
	if err := s.Wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("the end of the context gives %v", err)
	}

	o.Mode, o.Settings = Recovery, nil
	if _, err := start(t.Context(), t, o).Connect(t.Context(), "postgres"); err == nil || !strings.Contains(err.Error(), "must specify") {
		t.Errorf("a recovery with no restore_command gives %v", err)
	}
}
