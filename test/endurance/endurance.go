// Package endurance runs a fleet for a long time under pushes and faults, watches pgkeel's processes for growth, and
// then takes away a node that holds many primaries.
package endurance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/test/fault"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

// Major is the version of PostgreSQL that the clusters run.
const Major = 18

const (
	// The faults of spareAgents leave every agent running, so that a leak in one has the whole run to show.
	spareAgents = "postmaster-killed,backend-killed,postmaster-frozen,standby-killed,switchover,record-deleted"
	// Every fourth cluster also loses pods, which the controllers must forget.
	replacePods = "pod-deleted,standby-volume-deleted,rollout"

	// abreast is how many clusters are created at once.
	abreast = 4
	// rest is the time between one push and fault and the next.
	rest = 2 * time.Second
)

var light = ledger.Pace{Pause: 500 * time.Millisecond, Retry: time.Second}

// Plan is the size of a run.
type Plan struct {
	Clusters, Instances int
	Length              time.Duration
	Seed                uint64
	// LoseNode ends the run with the loss of a node.
	LoseNode bool
}

type run struct {
	Plan
	rig      *rig.Rig
	out      io.Writer
	subjects []*fault.Subject
}

// Run fails on a lost row, a fault with the wrong outcome, or a process that grows.
func Run(ctx context.Context, r *rig.Rig, plan Plan, out io.Writer) error {
	e := &run{Plan: plan, rig: r, out: out}
	// The first cluster loses its node while it is alone, which gives the figure to compare with.
	if err := e.grow(ctx, 1); err != nil {
		return err
	}
	if err := e.loseNode(ctx); err != nil {
		return err
	}
	if err := e.grow(ctx, plan.Clusters); err != nil {
		return err
	}
	stage, gauges := fault.NewStage(r, e.subjects...), newGauges(r)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var watcher errgroup.Group
	watcher.Go(func() error { return gauges.watch(watching, plan.Length/samples) })
	err := e.churn(ctx, stage)
	stop()
	if err := errors.Join(err, watcher.Wait()); err != nil {
		return err
	}
	grown := gauges.judge(out)
	if err := e.loseNode(ctx); err != nil {
		return errors.Join(grown, err)
	}
	rows, err := stage.Finish(ctx)
	if err == nil {
		e.say("each of %d acknowledged rows is on every instance of its cluster", rows)
	}
	return errors.Join(grown, err)
}

func (e *run) say(format string, args ...any) {
	_, _ = fmt.Fprintf(e.out, time.Now().Format(time.TimeOnly)+" "+format+"\n", args...)
}

// grow creates clusters until there are that many, each with one light writer.
func (e *run) grow(ctx context.Context, count int) error {
	var creating errgroup.Group
	creating.SetLimit(abreast)
	for i := len(e.subjects); i < count; i++ {
		subject := &fault.Subject{Shape: rig.Shape{Name: fmt.Sprintf("db%02d", i+1), Instances: e.Instances, Major: Major}}
		e.subjects = append(e.subjects, subject)
		creating.Go(func() error {
			cluster, err := e.rig.Declare(ctx, subject.Shape)
			if err != nil {
				return err
			}
			if subject.Clients, err = cluster.Clients(ctx); err != nil {
				return err
			}
			nodes := e.rig.Lab.Nodes()
			subject.WriteThroughService(ctx, nodes[i%len(nodes)], light)
			e.say("%s is up", cluster.Name)
			return nil
		})
	}
	return creating.Wait()
}

// churn gives one cluster after another a push and a fault, until the time is up.
func (e *run) churn(ctx context.Context, stage *fault.Stage) error {
	gentle, unknown := fault.Choose(spareAgents)
	harsh, err := fault.Choose(replacePods)
	if err := errors.Join(unknown, err); err != nil {
		return err
	}
	dice := rand.New(rand.NewPCG(e.Seed, 0))
	for turn, end := 0, time.Now().Add(e.Length); time.Now().Before(end); turn++ {
		if err := e.push(ctx, e.subjects[dice.IntN(len(e.subjects))], turn); err != nil {
			return err
		}
		trial, faults := fault.Trial{Subject: turn % len(e.subjects), Seed: dice.Uint64()}, gentle
		if trial.Subject%4 == 1 {
			faults = slices.Concat(gentle, harsh)
		}
		trial.Fault = faults[dice.IntN(len(faults))]
		result := stage.Try(ctx, trial)
		e.say("%s", result)
		if err := errors.Join(result.Err, rig.Sleep(ctx, rest)); err != nil {
			return err
		}
	}
	return nil
}

// push changes a parameter that needs only a reload, and waits until it is in force.
func (e *run) push(ctx context.Context, subject *fault.Subject, turn int) error {
	workMem := fmt.Sprintf("%dkB", 4097+2*turn) // odd, so that it is shown in the same unit
	if err := subject.Set(ctx, e.rig, "work_mem", workMem); err != nil {
		return err
	}
	return subject.AwaitSetting(ctx, "work_mem", workMem)
}
