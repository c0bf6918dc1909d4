package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/pgkeel/pgkeel/test/lab"
)

// An action is a command that needs a running lab.
type action func(*lab.Lab) error

// parseAction returns nil for a command that it does not know, or for the wrong number of arguments.
func parseAction(ctx context.Context, command string, args []string) action {
	onNode := map[string]func(*lab.Node) error{
		"off": (*lab.Node).PowerOff, "freeze": (*lab.Node).Freeze, "thaw": (*lab.Node).Thaw, "isolate": (*lab.Node).Isolate,
		"boot": func(n *lab.Node) error { return n.Boot(ctx) },
	}
	switch {
	case onNode[command] != nil && len(args) == 1:
		return withNode(args[0], onNode[command])
	case command == "disk" && len(args) == 3 && onDisk[args[0]] != nil:
		return withDisk(ctx, args[1], args[2], onDisk[args[0]])
	case command == "block" && len(args) == 2:
		return func(l *lab.Lab) error { return l.Block(strings.Split(args[0], ","), strings.Split(args[1], ",")) }
	case command == "mend" && len(args) == 0:
		return (*lab.Lab).Mend
	case command == "api" && len(args) == 1 && args[0] == "stop":
		return (*lab.Lab).StopAPI
	case command == "api" && len(args) == 1 && args[0] == "start":
		return func(l *lab.Lab) error { return l.StartAPI(ctx) }
	case command == "load" && len(args) > 0:
		return func(l *lab.Lab) error { return load(ctx, l, args) }
	case command == "ps" && len(args) == 3:
		return func(l *lab.Lab) error { return printProcesses(ctx, l, args[0], args[1], args[2]) }
	case command == "exec" && len(args) > 0:
		return func(l *lab.Lab) error { return become(l.Command(ctx, args[0], args[1:]...)) }
	case command == "on" && len(args) > 1:
		return withNode(args[0], func(n *lab.Node) error {
			cmd, err := n.Enter(ctx, args[1], args[2:]...)
			if err != nil {
				return err
			}
			return become(cmd)
		})
	}
	return nil
}

var onDisk = map[string]func(*lab.Disk) error{
	"fill": (*lab.Disk).Fill, "unfill": (*lab.Disk).Unfill,
	"freeze": (*lab.Disk).Freeze, "thaw": (*lab.Disk).Thaw, "fail": (*lab.Disk).Fail,
	"path": func(d *lab.Disk) error {
		_, err := fmt.Println(d.Path())
		return err
	},
}

func withNode(name string, do func(*lab.Node) error) action {
	return func(l *lab.Lab) error {
		n := l.Node(name)
		if n == nil {
			return fmt.Errorf("there is no node %q: the nodes are n1 to n%d", name, len(l.Nodes()))
		}
		return do(n)
	}
}

func withDisk(ctx context.Context, namespace, claim string, do func(*lab.Disk) error) action {
	return func(l *lab.Lab) error {
		d, err := l.Disk(ctx, namespace, claim)
		if err != nil {
			return err
		}
		return do(d)
	}
}

func load(ctx context.Context, l *lab.Lab, images []string) error {
	paths, err := archives(ctx, images)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := l.Load(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

func printProcesses(ctx context.Context, l *lab.Lab, namespace, pod, container string) error {
	processes, err := l.Processes(ctx, namespace, pod, container)
	if err != nil {
		return err
	}
	fmt.Printf("%7s %7s %s\n", "PID", "PARENT", "COMMAND")
	for _, p := range processes {
		fmt.Printf("%7d %7d %s\n", p.PID, p.Parent, p.Command)
	}
	return nil
}
