package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// These paths do not follow PGKEEL_LAB, because there is one lab to a machine. A reboot forgets them, and the lab.
const (
	stateDir  = "/run/pgkeel-lab"
	stateFile = stateDir + "/state.json"
	// ownerFile is locked by the process that called Up, for as long as it lives.
	ownerFile = stateDir + "/owner"
	// turnFile is locked while a process claims the machine or tears a lab down.
	turnFile = "/run/pgkeel-lab.lock"

	stateVersion = 1
)

// ErrDown says that no lab is up.
var ErrDown = errors.New("no lab is up")

// state is what another process needs in order to use the lab or to remove it.
type state struct {
	Version int
	Dir     string
	Nodes   int
	Cgroup  cgroup
	Owner   int  // the process that called Up
	Kept    bool // the lab came up, and outlives its owner
}

func loadState() (state, error) {
	var s state
	data, err := os.ReadFile(stateFile)
	if errors.Is(err, fs.ErrNotExist) {
		return s, ErrDown
	} else if err != nil {
		return s, err
	}
	if err := json.Unmarshal(data, &s); err != nil {
		return s, fmt.Errorf("%s: %w", stateFile, err)
	}
	if s.Version != stateVersion {
		return s, fmt.Errorf("%s has version %d: stop that lab with the program that started it", stateFile, s.Version)
	}
	return s, nil
}

func (s state) save() error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(stateFile+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(stateFile+".new", stateFile)
}

// alive tells a lab in use from the remains of one.
func (s state) alive() bool {
	if s.Kept {
		return s.Cgroup.child("etcd").populated()
	}
	f, err := os.Open(ownerFile)
	if err != nil {
		return false
	}
	defer f.Close()
	// Shared, like the janitor's lock, so that only the owner's stands in the way.
	return unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}
