package scratch

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/test/pgdata"
)

func TestAServerDiesWithItsParent(t *testing.T) {
	if data := os.Getenv("SCRATCH_DATA"); data != "" {
		s := start(t.Context(), t, Options{Bin: os.Getenv("SCRATCH_BIN"), Data: data, Temp: filepath.Dir(data)})
		ask(t, s, "select 'up'")
		t.Fatal(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	bin := pgdata.Bin(t, pgdata.Newest)
	data := pgdata.Init(t, bin)
	parent := Command(t.Context(), "/proc/self", "exe", "-test.run", t.Name())
	parent.Env = append(parent.Env, "SCRATCH_BIN="+bin, "SCRATCH_DATA="+data)
	if output, err := parent.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
		t.Fatalf("the parent gives %v: %s", err, output)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(data, pidFile)); err != nil {
			return
		}
	}
	t.Error("the server still runs")
}
