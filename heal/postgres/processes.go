package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// AdoptOrphans makes this process the parent of the backends that outlive a killed postmaster, as the first process
// of a container is anyway.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// process is one entry of /proc.
type process struct {
	pid, parent, session int
	exited               bool
}

func readProcess(pid int) (p process, ok bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields that follow the command's name, which may itself hold anything.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if err != nil || len(fields) < 4 {
		return p, false
	}
	p.pid, p.exited = pid, fields[0] == "Z"
	p.parent, _ = strconv.Atoi(fields[1])
	p.session, _ = strconv.Atoi(fields[3])
	return p, true
}

func children(parent int) ([]process, error) {
	entries, err := os.ReadDir("/proc")
	var found []process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(pid); ok && p.parent == parent {
				found = append(found, p)
			}
		}
	}
	return found, err
}

// auxiliaries are the server's processes of some kinds, by the title that each takes before it does anything else.
func (s *Server) auxiliaries(titles ...string) ([]int, error) {
	all, err := children(s.postmaster.Pid)
	var pids []int
	for _, p := range all {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.pid)) // it may have exited
		if slices.ContainsFunc(titles, func(title string) bool { return strings.Contains(string(command), ": "+title) }) {
			pids = append(pids, p.pid)
		}
	}
	return pids, err
}

func awaitExit(ctx context.Context, pids []int) error {
	for _, pid := range pids {
		for p, ok := readProcess(pid); ok && !p.exited; p, ok = readProcess(pid) {
			if err := pause(ctx, time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// killOrphans ends and reaps what a dead postmaster has left. Each of its children leads a session, as none that
// os/exec waits for does.
func killOrphans() {
	orphans, _ := children(os.Getpid()) // without /proc they end by themselves, only later
	for _, p := range orphans {
		if p.session == p.pid {
			_ = syscall.Kill(-p.pid, syscall.SIGKILL) // all at once, so that they die side by side
		}
	}
	for _, p := range orphans {
		if p.session == p.pid {
			killGroup(p.pid)
		}
	}
}

// killGroup ends and reaps what is left of a process group.
func killGroup(leader int) {
	_ = syscall.Kill(-leader, syscall.SIGKILL) // usually nothing is
	for {
		if _, err := syscall.Wait4(-leader, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
