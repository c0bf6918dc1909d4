package archive

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
)

// The command of the replication protocol. The server checks every page's checksum as it reads.
const (
	baseCommand   = `BASE_BACKUP (LABEL 'pgkeel', PROGRESS, CHECKPOINT 'fast', WAIT false, MANIFEST 'yes')`
	baseCommand14 = `BASE_BACKUP LABEL 'pgkeel' PROGRESS FAST NOWAIT MANIFEST 'yes'`
)

// baseBackup receives one base backup. Speaking the protocol spares the copy through pg_basebackup and a pipe.
type baseBackup struct {
	tar, manifest *partWriter
	start, end    record.Position
	meter         meter

	// tagged says that both streams come in one COPY, as from PostgreSQL 15 on. Before, each has its own.
	tagged   bool
	results  int
	current  *partWriter
	estimate int64
}

func (b *baseBackup) run(ctx context.Context, job archiver.BackupJob) error {
	conn, err := connectToSend(ctx, job)
	if err != nil {
		return err
	}
	// Closing the socket ends a read, and costs less than a context for each of the many messages.
	defer conn.Conn().Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Conn().Close() })()

	command := baseCommand14
	if b.tagged = !strings.HasPrefix(conn.ParameterStatus("server_version"), "14"); b.tagged {
		command = baseCommand
	}
	conn.Frontend().Send(&pgproto3.Query{String: command})
	for err = conn.Frontend().Flush(); err == nil; {
		var message pgproto3.BackendMessage
		if message, err = conn.Frontend().Receive(); err != nil {
			break
		}
		if _, done := message.(*pgproto3.ReadyForQuery); done && b.end.LSN != 0 {
			return nil
		}
		err = b.take(message)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("base backup: %w", err)
}

func connectToSend(ctx context.Context, job archiver.BackupJob) (*pgconn.PgConn, error) {
	config, err := scratch.Superuser(job.Socket, uint16(job.Port), "")
	if err != nil {
		return nil, err
	}
	config.RuntimeParams = map[string]string{"replication": "true", "application_name": "pgkeel backup"}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 256<<10), w)
	}
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, err
	}
	identity, err := conn.Exec(ctx, "IDENTIFY_SYSTEM").ReadAll()
	if err == nil && string(identity[0].Rows[0][0]) != job.Life.SystemID {
		err = fmt.Errorf("the server is of system %s, and not of life %s", identity[0].Rows[0][0], job.Life)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

func (b *baseBackup) take(message pgproto3.BackendMessage) error {
	switch m := message.(type) {
	case *pgproto3.ErrorResponse:
		return errors.New(m.Message)
	case *pgproto3.ReadyForQuery:
		return errors.New("the server gave no end position")
	case *pgproto3.RowDescription:
		b.results++
	case *pgproto3.DataRow:
		return b.row(m.Values)
	case *pgproto3.CopyOutResponse:
		if b.current == nil {
			b.current = b.tar
		} else {
			b.current = b.manifest
		}
	case *pgproto3.CopyData:
		return b.data(m.Data)
	}
	return nil
}

// row reads the three results: the start, the tablespaces, and the end.
func (b *baseBackup) row(values [][]byte) error {
	if b.results == 2 {
		if values[0] != nil {
			return fmt.Errorf("the tablespace in %s lies outside the data directory, which is all that is backed up", values[1])
		}
		kilobytes, err := strconv.ParseInt(string(values[2]), 10, 64)
		b.estimate = kilobytes << 10
		return err
	}
	lsn, err1 := record.ParseLSN(string(values[0]))
	timeline, err2 := strconv.ParseUint(string(values[1]), 10, 32)
	if at := (record.Position{Timeline: record.Term(timeline), LSN: lsn}); b.results == 1 {
		b.start = at
	} else {
		b.end = at
	}
	return errors.Join(err1, err2)
}

func (b *baseBackup) data(content []byte) error {
	if b.tagged {
		if content[0] == 'm' {
			b.current = b.manifest
		}
		if content[0] != 'd' {
			return nil
		}
		content = content[1:]
	}
	b.meter.show(archiver.Copying, b.tar.size, b.estimate)
	_, err := b.current.Write(content)
	return err
}
