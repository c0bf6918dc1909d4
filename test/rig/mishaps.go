package rig

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
)

// Delete deletes a pod, and does not wait.
func (s *Scene) Delete(pod Pod) { s.Do(func() error { return s.Rig.Delete(s.Ctx, pod) }) }

// Find waits for such processes to exist, because a container may be starting.
func (s *Scene) Find(pod Pod, pick Pick) (found []*os.Process) {
	s.Await("a process in "+pod.Name, func(ctx context.Context) (err error) {
		found, err = s.Rig.Processes(ctx, pod, pick)
		return err
	})
	return found
}

// Signal signals those of the processes that are still there.
func (s *Scene) Signal(processes []*os.Process, signal syscall.Signal) {
	for _, p := range processes {
		s.Do(func() error {
			if err := p.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
				return err
			}
			return nil
		})
	}
}

// Kill kills processes in a pod.
func (s *Scene) Kill(pod Pod, pick Pick) { s.Signal(s.Find(pod, pick), syscall.SIGKILL) }

// Crash kills the primary's postmaster.
func (s *Scene) Crash() { s.Kill(s.Primary, Postmaster) }

// Freeze stops processes until Lift.
func (s *Scene) Freeze(pod Pod, pick Pick) []*os.Process {
	processes := s.Find(pod, pick)
	s.OnLift(func() { s.Signal(processes, syscall.SIGCONT) })
	s.Signal(processes, syscall.SIGSTOP)
	return processes
}

// Disk is the disk of a pod's data claim.
func (s *Scene) Disk(pod Pod) (disk *lab.Disk) {
	s.Do(func() (err error) {
		disk, err = s.Rig.Lab.Disk(s.Ctx, pod.Namespace, names.Claim(pod.Name))
		return err
	})
	return disk
}

// Tamper changes a volume between one life of its container and the next.
func (s *Scene) Tamper(pod Pod, change func(root string) error) {
	disk, processes := s.Disk(pod), s.Find(pod, Everything)
	s.Signal(processes, syscall.SIGSTOP)
	s.Do(func() error {
		err := change(disk.Path())
		s.Signal(processes, syscall.SIGKILL)
		return errors.Join(err, s.Err)
	})
}

// Node is a pod's node.
func (s *Scene) Node(pod Pod) *lab.Node { return s.Rig.Lab.Node(pod.Node) }

// PowerOff cuts the power of nodes until Lift.
func (s *Scene) PowerOff(nodes ...*lab.Node) {
	s.OnLift(func() { s.together(nodes, func(node *lab.Node) error { return node.Boot(s.Ctx) }) })
	s.together(nodes, (*lab.Node).PowerOff)
}

func (s *Scene) together(nodes []*lab.Node, act func(*lab.Node) error) {
	s.Do(func() error {
		errs := make([]error, len(nodes))
		var acting sync.WaitGroup
		for i, node := range nodes {
			acting.Go(func() { errs[i] = act(node) })
		}
		acting.Wait()
		return errors.Join(errs...)
	})
}
