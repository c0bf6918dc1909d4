package postgres

import (
	"io"
	"regexp"
	"strings"
)

// Testimony is what a server's log has said of it so far.
type Testimony struct {
	// Started says that it has taken connections, and aimed that recovery has chosen the timeline to head for.
	Started, aimed bool
	// Fatal is the first fatal error before that, or a panic. Later errors are clients' and may quote their data.
	Fatal string
	// Damaged says that it failed over its data, and not over the configuration or for lack of memory or space.
	Damaged bool
	// Denied counts how often its primary no longer had the WAL that it asked for.
	Denied int
	// Lacked is a limit that was too low for the WAL, and needed the value that the WAL asked for.
	Lacked, needed string
}

var lowLimit = regexp.MustCompile(`^(\w+) = \d+ is a lower setting than on the primary server, where its value was (\d+)`)

func (t *Testimony) hear(line logLine) {
	severity, message := line.severity, strings.TrimSpace(line.text)
	says := func(prefix string) bool { return strings.HasPrefix(message, prefix) }
	switch {
	case says("could not receive data from WAL stream") && strings.Contains(message, "has already been removed"):
		t.Denied++
	case severity == "PANIC", severity == "FATAL" && !t.Started && !says("the database system is") && !strings.Contains(message, "primary server"):
		if t.Fatal == "" {
			t.Fatal = message
		}
		t.Damaged = t.Damaged || strings.Contains(message, "control file")
	case severity == "DETAIL" && !t.Started:
		if match := lowLimit.FindStringSubmatch(message); match != nil {
			t.Lacked, t.needed = match[1], match[2]
		}
	case severity != "LOG":
	case says("database system is ready to accept"):
		t.Started = true
	case says("entering standby mode"):
		t.aimed = true
	case says("startup process (PID"):
		t.Damaged = !strings.Contains(message, "signal 9") && !strings.Contains(t.Fatal, "insufficient parameter") &&
			!strings.Contains(t.Fatal, "No space left") && !strings.Contains(t.Fatal, "out of memory")
	}
}

// relay passes the server's log on, and listens to it. It ends when the last of the server's processes has.
func (s *Server) relay(logs io.ReadCloser) {
	defer logs.Close()
	transcribe(logs, s.instance.Log, func(line logLine) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.testimony.hear(line)
	})
}

// Testimony is what the server's log has said so far.
func (s *Server) Testimony() Testimony {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.testimony
}
