package fault

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/rig"
)

// aside is where a volume's own contents wait while it poses as another. Even a new volume may have this folder.
const aside = "lost+found"

// DonorMajor is the version of the cluster whose volume strays into others. The rig must have loaded its image.
const DonorMajor = 18

var volumeFaults = []Fault{
	{Name: "disk-frozen", Expect: Moves, inject: func(s *scene) {
		disk := s.Disk(s.Primary)
		s.OnLift(func() { s.Do(disk.Thaw) })
		s.Do(disk.Freeze)
	}},
	{Name: "disk-failing", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		disk, node := s.Disk(s.Primary), s.Node(s.Primary)
		s.OnLift(func() { // the file system is mounted afresh only when the node boots
			s.Do(node.PowerOff)
			s.Do(func() error { return node.Boot(s.Ctx) })
		})
		s.Do(disk.Fail)
	}},
	{Name: "volume-empty", Sizes: atLeast(2), Expect: Moves, inject: func(s *scene) {
		s.Tamper(s.Primary, func(root string) error { return remove(root, "") })
	}},
	// With backups it would return from them, short of what was not archived.
	{Name: "only-volume-empty", Sizes: exactly(1), Backups: Without, Expect: Waits, inject: func(s *scene) {
		s.missing = one(s.Primary)
		s.substitute(s.Primary, func(string) error { return nil })
	}},
	{Name: "volume-foreign", Expect: Moves, inject: (*scene).returnWithForeignVolume},
}

// substitute gives an instance a volume with other contents, until the fault is lifted.
func (s *scene) substitute(pod rig.Pod, fill func(root string) error) {
	s.Tamper(pod, func(root string) error {
		if err := move(root, filepath.Join(root, aside)); err != nil {
			return err
		}
		s.OnLift(func() { s.Tamper(pod, putBack) })
		return fill(root)
	})
}

func putBack(root string) error {
	if err := remove(root, aside); err != nil {
		return err
	}
	return move(filepath.Join(root, aside), root)
}

func move(from, to string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	return eachEntry(from, aside, func(name string) error { return os.Rename(filepath.Join(from, name), filepath.Join(to, name)) })
}

func remove(dir, except string) error {
	return eachEntry(dir, except, func(name string) error { return os.RemoveAll(filepath.Join(dir, name)) })
}

func eachEntry(dir, except string, act func(name string) error) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != except {
			err = errors.Join(err, act(entry.Name()))
		}
	}
	return err
}

// returnWithForeignVolume gives the primary a copy of another cluster's volume. pgkeel must say so, and not wipe it.
func (s *scene) returnWithForeignVolume() {
	var donor rig.View
	s.Do(func() error {
		cluster, err := s.Rig.Declare(s.Ctx, rig.Shape{Name: "donor", Instances: 1, Major: DonorMajor})
		if err == nil {
			donor, err = cluster.AwaitHealthy(s.Ctx)
		}
		return err
	})
	source, disk := s.Disk(donor.Primary), s.Disk(s.Primary)
	s.substitute(s.Primary, func(root string) error {
		// The donor has no clients, so its files hold still.
		_, err := rig.Output(exec.CommandContext(s.Ctx, "cp", "--archive", source.Path()+"/.", root))
		return err
	})
	s.AwaitHealth("to say that "+s.Primary.Name+" has another cluster's volume", func(h api.Health) bool {
		return slices.ContainsFunc(h.Instances, func(i api.Instance) bool {
			return i.Name == s.Primary.Name && strings.Contains(i.Problem, "other data")
		})
	})
	s.Hold(provocation)
	s.Do(func() error {
		id, err := systemID(disk.Path())
		if err != nil || id != donor.Health.SystemID {
			return errors.Join(fmt.Errorf("the foreign volume no longer holds system %s", donor.Health.SystemID), err)
		}
		return nil
	})
}

// systemID reads the identifier that opens the control file of a volume's database.
func systemID(root string) (string, error) {
	files, err := filepath.Glob(filepath.Join(root, "*", "global", "pg_control"))
	if err != nil || len(files) != 1 {
		return "", errors.Join(fmt.Errorf("its control files are %v", files), err)
	}
	control, err := os.ReadFile(files[0])
	if err != nil {
		return "", err
	}
	var id uint64
	_, err = binary.Decode(control, binary.NativeEndian, &id)
	return strconv.FormatUint(id, 10), err
}
