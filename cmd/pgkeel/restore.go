package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/sync/client"
)

func restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore CLUSTER [--to DIR --url URL]",
		Short: "Take a cluster back to an earlier point, or recover a data directory",
		Long: "Take a cluster back in place. It commits an Operation, pushes it, and waits for the result.\n\n" +
			"With --to it leaves the cluster alone, and recovers a data directory on this machine from the bucket. That needs\n" +
			"PostgreSQL of the same major version, and neither Git nor Kubernetes.\n" + keysHelp,
		Example: "  pgkeel restore prod/shop --time 2030-01-31T17:55:00Z\n" +
			"  pgkeel restore prod/shop --to ./shop --url s3://bucket/pg --point before-migration",
		Args: oneCluster,
	}
	// Each half has flags of its own, which the other must not ignore: a forgotten --to would restore in place.
	order, flags := &client.Order{Action: api.Restore}, command.Flags()
	inPlace := addedFlags(command, func() { operates(command, order) })
	commit, local := command.RunE, new(localRestore)
	locally := addedFlags(command, func() { local.flags(command) })

	at := momentFlag(command, "time", "", -1, "restore the commits up to this time, or up to this long ago (default the archive's end)")
	flags.StringVar(&order.Target.LSN, "lsn", "", "restore up to this position in the log")
	flags.StringVar(&order.Target.Point, "point", "", "restore up to the last pg_create_restore_point of this name")
	flags.StringVar(&order.Target.Life, "life", "", "one of those that pgkeel backups lists (default the one that ran at --time, or the latest)")
	command.MarkFlagsMutuallyExclusive("time", "lsn", "point")

	command.RunE = func(cmd *cobra.Command, args []string) error {
		order.Target.Time = at.UTC()
		for _, name := range []string{"to", "lsn", "point", "life"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		for _, name := range locally {
			if flags.Changed(name) && local.job.Data == "" {
				return fmt.Errorf("--%s goes with --to; without --to the cluster itself is restored, from the store in its spec", name)
			}
		}
		if local.job.Data == "" {
			return commit(cmd, args)
		}
		for _, name := range inPlace {
			if flags.Changed(name) && name != "output" && name != "no-wait" {
				return fmt.Errorf("--%s is for a restore in place, and does not go with --to", name)
			}
		}
		return local.run(cmd, args[0], order.Target)
	}
	return command
}

// addedFlags gives the names of the flags that add adds.
func addedFlags(command *cobra.Command, add func()) (added []string) {
	before := map[string]bool{}
	command.Flags().VisitAll(func(flag *pflag.Flag) { before[flag.Name] = true })
	add()
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !before[flag.Name] {
			added = append(added, flag.Name)
		}
	})
	return added
}

// localRestore is the half of the command that --to asks for.
type localRestore struct {
	job         archiver.RestoreJob
	reach       func(cluster string) (archiver.Client, error)
	bin, ageKey string
	parameters  []string
}

func (l *localRestore) flags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&l.job.Data, "to", "", "recover into this directory, which must be absent or empty")
	l.reach = storeFlags(command)
	flags.StringVar(&l.ageKey, "age-key", "", "the file of the age key, for an encrypted archive")
	flags.StringVar(&l.bin, "bin", "", "the directory of PostgreSQL's programs (default PATH)")
	flags.StringArrayVar(&l.parameters, "parameter", nil, "NAME=VALUE of a parameter that recovery needs, such as shared_preload_libraries")
}

func (l *localRestore) run(cmd *cobra.Command, cluster string, target bucket.Target) error {
	archive, err := l.reach(cluster)
	if err != nil {
		return err
	}
	if archive.Keys.Identities, err = optionalFile(l.ageKey); err != nil {
		return err
	}
	archive.Bin, l.job.Target, l.job.Plain, l.job.Parameters = l.bin, target, true, map[string]string{}
	l.job.NoWait, _ = cmd.Flags().GetBool("no-wait") // it is one of the command's
	for _, parameter := range l.parameters {
		name, value, ok := strings.Cut(parameter, "=")
		if l.job.Parameters[name] = value; !ok {
			return fmt.Errorf("--parameter %s: it must be NAME=VALUE", parameter)
		}
	}
	var shown archiver.Phase
	var when time.Time
	restored, err := archive.Restore(cmd.Context(), l.job, func(p archiver.Progress) {
		if p.Phase != shown || time.Since(when) > 2*time.Second {
			shown, when = p.Phase, time.Now()
			cmd.PrintErrln(p)
		}
	})
	if errors.Is(err, archiver.ErrRefused) || errors.Is(err, archiver.ErrDamaged) {
		cmd.PrintErrln("pgkeel:", err)
		return yes(false)
	} else if err != nil {
		return err
	}
	text := fmt.Sprintf("Restored life %s from backup %s up to %s.\n", restored.Parent.Life, restored.Backup.ID, restored.Parent.Fork.LSN)
	if !restored.LastCommit.IsZero() {
		text += fmt.Sprintf("The last commit is of %s.\n", restored.LastCommit.Format(time.RFC3339Nano))
	}
	text += fmt.Sprintf("Start it with: postgres -D %s\nConnect with:  psql -h /tmp -U postgres\n", l.job.Data)
	return output{cmd.Flags().Lookup("output").Value.(*choice)}.print(cmd, restored, text)
}
