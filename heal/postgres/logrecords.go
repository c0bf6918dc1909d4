package postgres

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// logPiece is the size of a pipe. A longer message is passed on in pieces, so that no statement can swell the agent.
const logPiece = 64 << 10

// levels has the severities that begin a message, and supplements those of the lines that may follow it.
var (
	levels = map[string]slog.Level{
		"DEBUG": slog.LevelDebug, "LOG": slog.LevelInfo, "INFO": slog.LevelInfo, "NOTICE": slog.LevelInfo,
		"WARNING": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError, "PANIC": slog.LevelError,
	}
	supplements = map[string]string{
		"DETAIL": "detail", "HINT": "hint", "QUERY": "query", "CONTEXT": "context", "LOCATION": "location",
		"STATEMENT": "statement", "BACKTRACE": "backtrace",
	}
)

// logLine is a line of the server's log. One that is not in PostgreSQL's form has only text.
type logLine struct{ prefix, severity, code, text string }

// parseLine finds the first severity in a line, whatever log_line_prefix and log_error_verbosity put round it.
func parseLine(text string) logLine {
	const mark = ":  "
	for end := 0; ; end += len(mark) {
		next := strings.Index(text[end:], mark)
		if next < 0 {
			return logLine{text: text}
		}
		end += next
		for start := max(0, end-len("STATEMENT")); start < end; start++ {
			word := text[start:end]
			if _, begins := levels[word]; !begins && supplements[word] == "" {
				continue
			}
			line := logLine{prefix: text[:start], severity: word, text: text[end+len(mark):]}
			if code, rest, _ := strings.Cut(line.text, ": "); isCode(code) {
				line.code, line.text = code, rest
			}
			return line
		}
	}
}

func isCode(word string) bool {
	return len(word) == 5 && strings.Trim(word, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

// defaultPrefix is PostgreSQL's own log_line_prefix, of which only the process ID is news.
var defaultPrefix = regexp.MustCompile(`^[-0-9]+ [:.0-9]+ [^ ]+ \[([0-9]+)\] $`)

// transcript turns lines into JSON records like the agent's own, one for a message with all that belongs to it.
type transcript struct {
	handler slog.Handler
	// first began the record that is under way, and parts are its texts: the message, then the supplements.
	first     logLine
	parts     []logPart
	size      int
	continued bool
}

type logPart struct {
	key  string
	text []byte
}

// transcribe reads a log to its end. Hear gets each line that has a severity.
func transcribe(log io.Reader, out io.Writer, hear func(logLine)) {
	in, batch := bufio.NewReaderSize(log, logPiece), bufio.NewWriter(out)
	t := transcript{handler: slog.NewJSONHandler(batch, nil).WithAttrs([]slog.Attr{slog.String("logger", "postgres")})}
	for midLine := false; ; {
		piece, err := in.ReadSlice('\n')
		switch text := strings.TrimSuffix(string(piece), "\n"); {
		case len(piece) == 0:
		case midLine:
			t.extend(text)
		case piece[0] == '\t': // PostgreSQL indents each further line of a text, so that none can pass for a message
			t.extend("\n" + text[1:])
		default:
			line := parseLine(text)
			if line.severity != "" {
				hear(line)
			}
			t.begin(line)
		}
		// PostgreSQL writes a message at once, so one that has been read to the pipe's end is complete.
		if midLine = errors.Is(err, bufio.ErrBufferFull); !midLine && in.Buffered() == 0 {
			t.flush()
			if batch.Flush() != nil {
				batch.Reset(out) // a lost line must not stop the database
			}
		}
		if err != nil && !midLine {
			return
		}
	}
}

func (t *transcript) begin(line logLine) {
	key := supplements[line.severity]
	if key == "" || len(t.parts) == 0 {
		t.flush()
		t.first, t.continued, key = line, false, slog.MessageKey
	}
	t.parts = append(t.parts, logPart{key, []byte(line.text)})
	t.size += len(line.text)
}

func (t *transcript) extend(text string) {
	if t.size >= logPiece/2 {
		// A character that the pipe has cut in two goes with its second half.
		last := &t.parts[len(t.parts)-1]
		for text != "" && !utf8.RuneStart(text[0]) && len(last.text) > 0 && len(text) < logPiece+utf8.UTFMax {
			cut := len(last.text) - 1
			last.text, text = last.text[:cut], string(last.text[cut:])+text
		}
		t.flush()
	}
	if len(t.parts) == 0 {
		t.parts, t.continued = append(t.parts, logPart{key: slog.MessageKey}), true
	}
	last := &t.parts[len(t.parts)-1]
	last.text = append(last.text, text...)
	t.size += len(text)
}

func (t *transcript) flush() {
	if len(t.parts) == 0 {
		return
	}
	record := slog.NewRecord(time.Now(), levels[t.first.severity], string(t.parts[0].text), 0)
	add := func(key, value string) {
		if value != "" {
			record.AddAttrs(slog.String(key, value))
		}
	}
	add("severity", t.first.severity)
	add("code", t.first.code)
	if match := defaultPrefix.FindStringSubmatch(t.first.prefix); match != nil {
		pid, _ := strconv.Atoi(match[1]) // it is digits
		record.AddAttrs(slog.Int("pid", pid))
	} else {
		add("prefix", strings.TrimSpace(t.first.prefix))
	}
	for _, part := range t.parts[1:] {
		add(part.key, string(part.text))
	}
	if t.continued {
		record.AddAttrs(slog.Bool("continued", true))
	}
	_ = t.handler.Handle(context.Background(), record) // the batch remembers a failure
	clear(t.parts)
	t.parts, t.size = t.parts[:0], 0
}
