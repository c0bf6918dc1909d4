package archive

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/scratch"
)

// Verify restores as the job says, which checks every file and WAL record. It then checks every page and queries
// every database, and gives one line about it.
func (a *Archive) Verify(ctx context.Context, job archiver.RestoreJob, progress func(archiver.Progress)) (string, error) {
	job.Plain = true
	restored, err := a.Restore(ctx, job, progress)
	if err != nil {
		return "", err
	}
	pages, err := a.checkPages(ctx, job.Data)
	if err != nil {
		return "", fmt.Errorf("backup %s: %w", restored.Backup.ID, err)
	}
	databases, tables, err := a.query(ctx, job)
	if err != nil {
		return "", fmt.Errorf("backup %s: %w", restored.Backup.ID, err)
	}
	reached := restored.Parent.Fork.LSN.String()
	if !restored.LastCommit.IsZero() {
		reached = "the commit of " + restored.LastCommit.Format(time.RFC3339)
	}
	return fmt.Sprintf("%s restored up to %s; databases: %d, tables: %d, %s", restored.Backup.ID, reached, databases, tables, pages), nil
}

func (a *Archive) checkPages(ctx context.Context, data string) (string, error) {
	control, err := scratch.ReadControl(ctx, a.client.Bin, data)
	if err != nil || control["Data page checksum version"] == "0" {
		return "pages have no checksums", err
	}
	output, err := scratch.Command(ctx, a.client.Bin, "pg_checksums", "--check", "--pgdata", data).CombinedOutput()
	if err != nil {
		first, _, _ := strings.Cut(string(output), "\n")
		return "", fmt.Errorf("%s (%w)", first, err)
	}
	return "all page checksums good", nil
}

func (a *Archive) query(ctx context.Context, job archiver.RestoreJob) (databases, tables int, err error) {
	settings, err := a.recoverySettings(ctx, job)
	if err != nil {
		return 0, 0, err
	}
	server, err := scratch.Start(ctx, scratch.Options{Bin: a.client.Bin, Data: job.Data, Settings: settings})
	if err != nil {
		return 0, 0, err
	}
	defer server.Kill()
	// A limit of -2 marks a database whose dropping was cut short.
	names, err := column(ctx, server, "template1", `select datname::text from pg_database where datallowconn and datconnlimit <> -2`)
	if err != nil {
		return 0, 0, err
	}
	for _, name := range names {
		// Asking for its size opens each of a table's files.
		found, err := column(ctx, server, name, `select pg_relation_size(oid)::text from pg_class
			where relkind = 'r' and relpersistence <> 't' and oid >= 16384`)
		if err != nil {
			return 0, 0, fmt.Errorf("database %q: %w", name, err)
		}
		if tables += len(found); name != "template1" {
			databases++
		}
	}
	return databases, tables, server.Stop()
}

func column(ctx context.Context, server *scratch.Server, database, query string) ([]string, error) {
	session, err := server.Connect(ctx, database)
	if err != nil {
		return nil, err
	}
	defer session.Close(ctx)
	rows, _ := session.Query(ctx, query) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
