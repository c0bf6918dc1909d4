package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/render/scaffold"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/show"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value string
	words []string
}

// choiceFlag adds such a flag. The first word is its default.
func choiceFlag(command *cobra.Command, name, shorthand, usage string, words ...string) *choice {
	c := &choice{words[0], words}
	command.Flags().VarP(c, name, shorthand, usage)
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("must be one of %s", strings.Join(c.words, ", "))
	}
	c.value = word
	return nil
}

// output is the flag -o.
type output struct{ *choice }

func outputFlag(command *cobra.Command, further ...string) output {
	return output{choiceFlag(command, "output", "o", "the form of the answer", append([]string{"text", "json"}, further...)...)}
}

// print writes the answer: the value as one line of JSON, or else the text.
func (o output) print(cmd *cobra.Command, value any, text string) error {
	if o.value == "json" {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

// moment is a flag that takes a time, or a duration that leads from now in one direction.
type moment struct {
	time.Time
	direction int
	text      string
}

func momentFlag(command *cobra.Command, name, initial string, direction int, usage string) *moment {
	m := &moment{direction: direction}
	if initial != "" {
		cobra.CheckErr(m.Set(initial))
	}
	command.Flags().Var(m, name, usage)
	return m
}

func (m *moment) String() string { return m.text }
func (m *moment) Type() string   { return "when" }

func (m *moment) Set(text string) (err error) {
	m.text = text
	if d, err := time.ParseDuration(text); err == nil {
		m.Time = time.Now().Add(time.Duration(m.direction) * d)
		return nil
	}
	if m.Time, err = time.Parse(time.RFC3339, text); err != nil {
		return errors.New("must be a duration such as 90m or 48h, or a time with its zone such as 2030-01-31T18:00:00Z")
	}
	return nil
}

// place holds the flags that say where the installation keeps things.
type place struct{ client.Options }

// The branches that a command may need to find.
const (
	sourceBranch = 1 << iota
	statusBranch
)

func placeFlags(command *cobra.Command, branches int) *place {
	p, flags := new(place), command.Flags()
	flags.StringVar(&p.Values, "values", "", "the chart's values, from which the flags for git.* default (default "+scaffold.ValuesFile+")")
	if branches != 0 {
		flags.StringVar(&p.Remote, "remote", "", "the name or URL of the repository (default origin)")
	}
	if branches&sourceBranch != 0 {
		flags.StringVar(&p.Branch, "branch", "", "git.branch: the source branch")
		flags.StringVar(&p.Path, "path", "", "git.path: the directory that declares the clusters")
	}
	if branches&statusBranch != 0 {
		flags.StringVar(&p.StatusBranch, "status-branch", "", "git.statusBranch: the status branch")
		flags.StringVar(&p.StatusRemote, "status-remote", "", "git.statusURL: where the status branch is, if not in the same repository")
		command.ValidArgsFunction = p.completeCluster
	}
	return p
}

// run gives a command the fleet of the working directory.
func (p *place) run(do func(*cobra.Command, *client.Fleet, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		fleet, err := client.Open(".", p.Options)
		if err != nil {
			return err
		}
		defer fleet.Close()
		return do(cmd, fleet, args)
	}
}

func (p *place) completeCluster(cmd *cobra.Command, args []string, prefix string) (words []string, _ cobra.ShellCompDirective) {
	// A shell has no place for an error.
	_ = p.run(func(cmd *cobra.Command, fleet *client.Fleet, _ []string) error {
		known, err := fleet.Known(cmd.Context())
		for _, id := range known {
			if strings.HasPrefix(id.String(), prefix) && !slices.Contains(args, id.String()) {
				words = append(words, id.String())
			}
		}
		return err
	})(cmd, args)
	return words, cobra.ShellCompDirectiveNoFileComp
}

// span is a flag that takes a duration from some least one up.
type span struct {
	value *time.Duration
	least time.Duration
}

func (s span) Type() string { return "duration" }

func (s span) String() string { return s.value.String() }

func (s span) Set(text string) (err error) {
	if *s.value, err = time.ParseDuration(text); err != nil || *s.value < s.least {
		return fmt.Errorf("must be a duration such as 30s or 5m, and at least %s", s.least)
	}
	return nil
}

// watchFlags adds the flags for polling. A command that has no timeout gives 0.
func watchFlags(command *cobra.Command, timeout time.Duration) *client.Watch {
	w := &client.Watch{
		Interval: 2 * time.Second, Timeout: timeout,
		Progress: func(pending []client.Verdict) { command.PrintErr(show.Progress(pending)) },
		Trouble:  func(err error) { command.PrintErrln("trying again:", err) },
	}
	command.Flags().Var(span{&w.Interval, 10 * time.Millisecond}, "interval", "the time between polls")
	if timeout > 0 {
		command.Flags().Var(span{&w.Timeout, 0}, "timeout", "how long to wait, or 0 for no limit")
	}
	return w
}

// exitFor turns the end of a wait into a command's result.
func exitFor(cmd *cobra.Command, outcome client.Outcome) error {
	if outcome.State == client.Pending {
		cmd.PrintErrln("pgkeel: time ran out; what was pushed still stands")
		return verdict(exitTimeout)
	}
	return yes(outcome.State != client.Failed)
}
