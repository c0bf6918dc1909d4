package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/pgkeel/pgkeel/heal/importer"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// take stages the data of a server elsewhere.
func (a assignment) take(ctx context.Context, from origin.Import, keys *origin.Keys) (member.Work, error) {
	// The mounted keyring can trail the spec, and without its CA the source would go unverified.
	if keys == nil || from.Password != nil && keys.Password == "" || from.Certificate != "" && keys.Cert == "" || from.CA != nil && keys.CA == "" {
		return member.Work{}, errors.New("waiting for a Secret of the import")
	}
	stage := a.stage(a.job.ID)
	result, err := importer.Run(ctx, importer.Options{
		Cluster: a.Cluster, Source: from, Keys: *keys, Parameters: a.snapshot().OfferedSettings.Parameters,
		Data: stage.data, WALDir: stage.wal, Temp: names.RunDir, Log: importLog{},
		Cutover: func() bool {
			job := a.snapshot().Record.Job
			return job != nil && job.Request != ""
		},
		Progress: func(sentence string) { a.tell("importing: "+sentence, false) },
	})
	if err != nil {
		return member.Work{}, fmt.Errorf("cannot import: %w", err)
	}
	note := strings.Join(append([]string{"imported " + from.Host}, result.Notes...), "; ")
	return member.Work{Note: note, Seed: member.Seed{SystemID: result.SystemID, Timeline: result.Timeline}}, nil
}

// importLog turns each line of the import's private server into a record.
type importLog struct{}

func (importLog) Write(line []byte) (int, error) {
	slog.Info(strings.TrimSpace(string(line)), "logger", "import")
	return len(line), nil
}
