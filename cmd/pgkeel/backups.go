package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/policy/names"
)

const keysHelp = "The store's keys come from where its own tools look: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or a profile,\n" +
	"AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY, or GOOGLE_APPLICATION_CREDENTIALS."

// storeFlags adds the flags that say where an archive is, and gives a way to a cluster's part of it.
func storeFlags(command *cobra.Command) func(cluster string) (archiver.Client, error) {
	var c archiver.Client
	flags := command.Flags()
	flags.StringVar(&c.Store.URL, "url", "", "backup.url, such as s3://bucket/pg")
	flags.StringVar(&c.Store.Endpoint, "endpoint", "", "backup.endpoint, for a store other than the cloud's own")
	flags.StringVar(&c.Store.Region, "region", "", "backup.region")
	pathStyle := flags.Bool("path-style", false, "put the bucket's name in the path (default with an endpoint)")
	authority := flags.String("ca", "", "the file of a private authority's certificate")
	return func(cluster string) (_ archiver.Client, err error) {
		namespace, name, _ := strings.Cut(cluster, "/")
		if c.Cluster = (names.Cluster{Namespace: namespace, Name: name}); namespace == "" || name == "" || strings.Contains(name, "/") {
			return c, errors.New("name the cluster with its namespace, as in prod/shop")
		}
		if c.Store.URL == "" {
			return c, errors.New("give --url, which is the spec's backup.url")
		}
		if flags.Changed("path-style") {
			c.Store.PathStyle = pathStyle
		}
		if c.Keys.CA, err = optionalFile(*authority); err != nil {
			return c, err
		}
		c.Program, err = archiverProgram()
		return c, err
	}
}

func optionalFile(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	content, err := os.ReadFile(path)
	if err == nil && len(content) == 0 {
		err = fmt.Errorf("%s is empty", path)
	}
	return string(content), err
}

func backupsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "backups NAMESPACE/NAME --url URL",
		Short:   "List what a bucket holds of a cluster",
		Long:    "List a cluster's lives, what each can be restored to, and its base backups. It needs neither Git nor Kubernetes.\n\n" + keysHelp,
		Example: "  pgkeel backups prod/shop --url s3://bucket/pg",
		Args:    oneCluster,
	}
	out, reach := outputFlag(command), storeFlags(command)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := reach(args[0])
		if err != nil {
			return err
		}
		survey, err := client.Survey(cmd.Context())
		if err != nil {
			return err
		}
		text := describeSurvey(survey)
		if len(survey.Lives) == 0 {
			survey.Lives, text = []archiver.Life{}, fmt.Sprintf("%s holds nothing of %s.\n", client.Store.URL, client.Cluster)
		}
		if err := out.print(cmd, survey, text); err != nil {
			return err
		}
		_, past := survey.Latest()
		return yes(past == archiver.Restorable)
	}
	return command
}

func describeSurvey(survey archiver.Survey) string {
	var text strings.Builder
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	for i, life := range survey.Lives {
		if i > 0 {
			text.WriteString("\n")
		}
		fmt.Fprintf(&text, "Life %s, PostgreSQL %d, since %s\n", life.Life, life.Major, stamp(life.Began))
		if life.Parent != nil {
			fmt.Fprintf(&text, "  Restored from %s at %s\n", life.Parent.Life, life.Parent.Fork.LSN)
		}
		for _, w := range life.Windows {
			// Both are rounded into the window, so that either works as a target.
			from := w.From.Add(time.Second - 1)
			if from.Truncate(time.Second).After(w.Until) {
				fmt.Fprintf(&text, "  Restorable at %s", w.Until.UTC().Format(time.RFC3339Nano))
			} else {
				fmt.Fprintf(&text, "  Restorable from %s until %s", stamp(from), stamp(w.Until))
			}
			fmt.Fprintf(&text, " (%s to %s)\n", w.FromLSN, w.UntilLSN)
		}
		if len(life.Windows) == 0 {
			text.WriteString("  Not restorable: it has no complete backup\n")
		} else if life.Hole {
			text.WriteString("  WAL is missing after that: it needs a new backup\n")
		}
		if len(life.Backups) > 0 {
			table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "  BACKUP\tENDED\tTOOK\tSIZE\tSTORED\tEND LSN")
			for _, b := range life.Backups {
				fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t%s\n", b.ID, stamp(b.Ended), b.Ended.Sub(b.Began).Round(time.Second), byteCount(b.Size), byteCount(b.Stored), b.End.LSN)
			}
			table.Flush()
		}
	}
	return text.String()
}

func byteCount(n int64) string {
	if n >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}
