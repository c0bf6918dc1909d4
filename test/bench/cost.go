package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/test/rig"
)

const (
	idleWindow = 10 * time.Second
	clockTick  = 10 * time.Millisecond // the unit of times in /proc
)

// Cost is what a cluster of pgkeel takes apart from its failovers.
type Cost struct {
	// Birth is the time from the StatefulSet's appearing to three ready instances. It is zero if the cluster existed.
	Birth time.Duration
	// Resident is the memory of the largest idle agent, in bytes.
	Resident int64
	// CPU is the share of a core that the busiest idle agent uses.
	CPU float64
}

func create(ctx context.Context, r *rig.Rig, shape rig.Shape) (cluster *rig.Cluster, cost Cost, err error) {
	applied := func(ctx context.Context) error {
		_, err := r.Kube.AppsV1().StatefulSets(rig.Namespace).Get(ctx, shape.Name, metav1.GetOptions{})
		return err
	}
	existed := applied(ctx) == nil
	if cluster, err = r.Declare(ctx, shape); err != nil {
		return nil, cost, err
	}
	if err := r.Await(ctx, "the spec of "+shape.Name+" to be applied", rig.Short, applied); err != nil {
		return nil, cost, err
	}
	begun := time.Now()
	view, err := cluster.AwaitHealthy(ctx)
	if err != nil {
		return nil, cost, err
	}
	if !existed {
		cost.Birth = time.Since(begun)
	}
	cost.Resident, cost.CPU, err = watchAgents(ctx, r, view.Pods())
	return cluster, cost, err
}

func watchAgents(ctx context.Context, r *rig.Rig, pods []rig.Pod) (resident int64, cpu float64, err error) {
	used := map[int]time.Duration{}
	for _, pod := range pods {
		agent, err := r.Processes(ctx, pod, rig.First)
		if err != nil {
			return 0, 0, err
		}
		if used[agent[0].Pid], _, err = usage(agent[0].Pid); err != nil {
			return 0, 0, err
		}
	}
	if err := rig.Sleep(ctx, idleWindow); err != nil {
		return 0, 0, err
	}
	for pid, before := range used {
		after, bytes, err := usage(pid)
		if err != nil {
			return 0, 0, err
		}
		resident, cpu = max(resident, bytes), max(cpu, (after-before).Seconds()/idleWindow.Seconds())
	}
	return resident, cpu, nil
}

// usage reads a process's CPU time and resident bytes.
func usage(pid int) (time.Duration, int64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, 0, err
	}
	// proc_pid_stat(5) numbers the fields from 1. The second is the name, which may hold spaces.
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	field := func(number int) int64 {
		value, bad := strconv.ParseInt(afterName[number-3], 10, 64)
		err = errors.Join(err, bad)
		return value
	}
	ticks, pages := field(14)+field(15), field(24)
	return time.Duration(ticks) * clockTick, pages * int64(os.Getpagesize()), err
}
