package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// Flags adds the flags that every suite has.
func (o *Options) Flags() {
	flag.BoolVar(&o.Keep, "keep", false, "leave the lab running; later runs then attach to it")
	flag.BoolVar(&o.Reload, "reload", false, "put the latest image and chart into a lab that is already running")
	flag.Func("dist", "install this packaged chart, such as dist/pgkeel-0.2.0.tgz, and the image beside it", func(chart string) (err error) {
		o.Build, err = Packaged(chart)
		return err
	})
}

// Main is the main function of a command that runs on the rig. The command adds its own flags first.
// Ctrl-C ends the context, so that the command can clean up.
func Main(run func(context.Context, Options) error) {
	Init()
	o := Options{Progress: os.Stdout}
	o.Flags()
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Choose reads a flag that lists names with commas between them. An empty list chooses all.
func Choose[T any](list string, all []T, name func(T) string) (chosen []T, err error) {
	if list == "" {
		return all, nil
	}
	known := make([]string, len(all))
	for i, item := range all {
		known[i] = name(item)
	}
	for wanted := range strings.SplitSeq(list, ",") {
		i := slices.Index(known, strings.TrimSpace(wanted))
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", wanted, strings.Join(known, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
