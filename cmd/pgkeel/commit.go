package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/show"
)

// commits wires up a command that makes a commit, pushes it and waits for the answer.
func commits(command *cobra.Command, timeout time.Duration, do func(*client.Fleet, string, client.Delivery) (client.Receipt, error)) {
	out, where, watch := outputFlag(command), placeFlags(command, sourceBranch|statusBranch), watchFlags(command, timeout)
	local := command.Flags().Bool("local", false, "commit on the branch that is checked out and push nothing, for a pull request")
	noWait := command.Flags().Bool("no-wait", false, "return once the commit is pushed")
	command.RunE = where.run(func(cmd *cobra.Command, fleet *client.Fleet, args []string) error {
		delivery := client.Delivery{Local: *local, Made: func(c client.Commit) { cmd.PrintErr(show.Commit(c)) }}
		if !*noWait {
			delivery.Watch = watch
		}
		receipt, err := do(fleet, argument(args, 0), delivery)
		if err != nil {
			return err
		}
		return cmp.Or(out.print(cmd, receipt, show.Receipt(receipt)), exitFor(cmd, receipt.Outcome))
	})
}

func oneCluster(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("name one cluster, as in: %s prod/shop", cmd.CommandPath())
	}
	return nil
}

// oneOrAll makes the whole fleet something to ask for, so that an empty variable in a script does not pause it.
func oneOrAll(command *cobra.Command, usage string) {
	all := command.Flags().Bool("all", false, usage)
	command.Args = func(cmd *cobra.Command, args []string) error {
		if *all && len(args) == 0 || !*all && oneCluster(cmd, args) == nil {
			return nil
		}
		return errors.New("name one cluster, or give --all")
	}
}

func pauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pause (CLUSTER | --all)",
		Short: "Have pgkeel keep its hands off",
		Long: "Commit a pause flag, push it, and wait until pgkeel confirms it. Under scope all nothing heals, not even\n" +
			"a lost primary. Under scope changes the spec is frozen, and healing goes on.",
		Example: "  pgkeel pause prod/shop --reason stocktaking --until 2h\n  pgkeel pause --all --scope changes --reason 'release freeze'",
	}
	var flag client.Flag
	oneOrAll(command, "pause the whole fleet")
	scope := choiceFlag(command, "scope", "", "how much to hold", string(api.ScopeAll), string(api.ScopeChanges))
	until := momentFlag(command, "until", "", 1, "end the pause after this long, or at this time")
	command.Flags().StringVarP(&flag.Reason, "reason", "m", "", "why, for whoever finds the pause")
	command.Flags().BoolVar(&flag.OnStatusBranch, "on-status-branch", false, "put the flag there, where the source branch is protected")
	commits(command, 2*time.Minute, func(fleet *client.Fleet, cluster string, d client.Delivery) (client.Receipt, error) {
		flag.Cluster, flag.Scope, flag.Until = cluster, api.Scope(scope.value), until.Time
		return fleet.Pause(command.Context(), flag, d)
	})
	command.MarkFlagsMutuallyExclusive("local", "on-status-branch")
	return command
}

func resumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "resume (CLUSTER | --all)",
		Short: "End a pause",
		Long: "Delete a pause flag from whichever branches hold it, and wait until pgkeel confirms that. This also ends\n" +
			"a pause by annotation, and the hold on a rollout that pgkeel has stopped.",
	}
	oneOrAll(command, "end the pause of the whole fleet; clusters with a flag of their own stay paused")
	commits(command, 2*time.Minute, func(fleet *client.Fleet, cluster string, d client.Delivery) (client.Receipt, error) {
		return fleet.Resume(command.Context(), cluster, d)
	})
	return command
}

// actions describes each Operation. Those that take an instance name its flag.
var actions = map[api.Action]struct{ short, example, flag, usage string }{
	api.Switchover: {"Move the primary to another instance", " --to shop-1", "to", "the new primary (default pgkeel's choice)"},
	api.Restart:    {"Restart one instance, or all in turn", " --instance shop-1", "instance", "the one to restart (default all)"},
	api.Rebuild:    {"Give an instance a new volume and a fresh copy", " --instance shop-2", "instance", "the one to rebuild"},
	api.TakeBackup: {short: "Take a base backup now"},
	api.Cutover:    {short: "End a physical import, and start serving"},
	api.Promote: {
		"Go on without lost instances, which can lose commits", " --powered-off shop-0,shop-1", "to", "the new primary (default the furthest)",
	},
	api.Destroy: {short: "Delete an orphaned cluster and its data"},
}

func operationCommand(action api.Action) *cobra.Command {
	about := actions[action]
	command := &cobra.Command{
		Use:     string(action) + " CLUSTER",
		Short:   about.short,
		Long:    about.short + ". It commits an Operation, pushes it, and waits for the result.",
		Example: fmt.Sprintf("  pgkeel %s prod/shop%s", action, about.example),
		Args:    oneCluster,
	}
	order, flags := &client.Order{Action: action}, command.Flags()
	if about.flag != "" {
		flags.StringVar(&order.Instance, about.flag, "", about.usage)
	}
	switch action {
	case api.Rebuild:
		cobra.CheckErr(command.MarkFlagRequired("instance"))
	case api.Promote:
		flags.StringSliceVar(&order.PoweredOff, "powered-off", nil, "the instances to go on without, whose machines you have powered off")
		cobra.CheckErr(command.MarkFlagRequired("powered-off"))
	}
	operates(command, order)
	return command
}

// operates has a command commit the order for the cluster that is its argument.
func operates(command *cobra.Command, order *client.Order) {
	expires := momentFlag(command, "expires", "1h", 1, "do not start after this long, or after this time")
	if order.Action.NeedsToken() {
		order.Confirm = confirmFlag(command)
	}
	commits(command, 15*time.Minute, func(fleet *client.Fleet, cluster string, d client.Delivery) (client.Receipt, error) {
		order.Cluster, order.Expires = cluster, expires.Time
		return fleet.Operate(command.Context(), *order, d)
	})
}

// confirmFlag has a person spell out the cluster, at the prompt or in a flag. A bare yes fits the wrong cluster too.
func confirmFlag(command *cobra.Command) func(names.Cluster, string) error {
	given := command.Flags().String("confirm", "", "the cluster's namespace/name, in place of the question")
	return func(id names.Cluster, stake string) error {
		answer := *given
		if !command.Flags().Changed("confirm") {
			command.PrintErrf("%s\nType %s to go ahead: ", stake, id)
			typed := make(chan string, 1)
			go func() {
				line, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // no input confirms nothing
				typed <- strings.TrimSpace(line)
			}()
			select {
			case answer = <-typed:
			case <-command.Context().Done():
			}
		}
		if answer != id.String() {
			return fmt.Errorf("not confirmed, so nothing was committed; type %[1]s, or give --confirm %[1]s", id)
		}
		return nil
	}
}
