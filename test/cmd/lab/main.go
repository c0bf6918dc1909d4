// Command lab starts the test lab, runs programs in it and breaks it, by hand.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

const usage = `Usage: go run ./test/cmd/lab COMMAND

  install [IMAGE...]               fetch the tools, and build these images
  up [-nodes N] [IMAGE...]         start a lab, which runs until "down"
  down                             remove it
  load IMAGE...                    put images into every node
  exec PROGRAM [ARG...]            run a program in the hub's network: kubectl, helm
  on NODE PROGRAM [ARG...]         run a program on a node, where cluster IPs work
  ps NAMESPACE POD CONTAINER       list a container's processes, to signal them
  tool NAME                        fetch a tool and print its path; needs no root

  off | boot | freeze | thaw | isolate NODE
  block FROM TO                    drop packets one way; comma-separated IPs or CIDRs
  mend                             undo block and isolate
  api stop | start
  disk fill | unfill | freeze | thaw | fail | path NAMESPACE CLAIM

An IMAGE is postgres:14 to postgres:18, another that docs/lab.md lists, or the path of a .tar archive.`

var errUsage = errors.New("bad usage")

func main() {
	lab.Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := errUsage
	if len(os.Args) > 1 {
		err = run(ctx, os.Args[1], os.Args[2:])
	}
	stop()
	if errors.Is(err, errUsage) {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, command string, args []string) error {
	switch {
	case command == "install":
		if err := lab.Install(ctx, os.Stderr); err != nil {
			return err
		}
		_, err := archives(ctx, args)
		return err
	case command == "tool" && len(args) == 1:
		return printTool(ctx, args[0])
	case command == "up":
		return up(ctx, args)
	case command == "down" && len(args) == 0:
		return lab.Down()
	}
	action := parseAction(ctx, command, args)
	if action == nil {
		return errUsage
	}
	l, err := lab.Attach()
	if err != nil {
		return err
	}
	return action(l)
}

func printTool(ctx context.Context, name string) error {
	path, err := tools.Fetch(ctx, name)
	if err == nil {
		fmt.Println(path)
	}
	return err
}

func up(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("up", flag.ExitOnError)
	nodes := flags.Int("nodes", 4, "the number of nodes")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := lab.Install(ctx, os.Stderr); err != nil {
		return err
	}
	images, err := archives(ctx, flags.Args())
	if err != nil {
		return err
	}
	l, err := lab.Up(ctx, lab.Options{Nodes: *nodes, Images: images, Keep: true, Progress: os.Stderr})
	if err != nil {
		return err
	}
	fmt.Printf("The lab is up, with logs in %s/log. Try: go run ./test/cmd/lab exec kubectl get nodes\n", l.Dir)
	return nil
}

// archives builds the lab's own images if need be. A name that ends in .tar is a path.
func archives(ctx context.Context, images []string) (paths []string, err error) {
	for _, name := range images {
		if !strings.HasSuffix(name, ".tar") {
			if name, err = image.Named(ctx, name); err != nil {
				return nil, err
			}
		}
		paths = append(paths, name)
	}
	return paths, nil
}

// become replaces this process, so that the terminal, signals and the exit status are the program's own.
func become(cmd *exec.Cmd) error { return syscall.Exec(cmd.Path, cmd.Args, cmd.Environ()) }
