package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// From linux/fs.h and xfs_fs.h.
const (
	ioctlFreeze     = 0xC0045877
	ioctlThaw       = 0xC0045878
	ioctlShutdown   = 0x8004587D
	shutdownNoFlush = 2
)

const (
	// minDiskSize is the smallest XFS that mkfs makes.
	minDiskSize = 300 << 20
	diskSuffix  = ".xfs"
	ballastFile = ".lab-ballast"
)

// Disk is the storage behind a volume: XFS on a loop device over a sparse file, mounted on the host.
type Disk struct{ root string }

// Disk is the disk that a claim is bound to. Once found, it can be used without the API.
func (l *Lab) Disk(ctx context.Context, namespace, claim string) (*Disk, error) {
	c, err := l.Client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, claim, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if c.Spec.VolumeName == "" {
		return nil, fmt.Errorf("claim %s/%s is not bound", namespace, claim)
	}
	volume, err := l.Client.CoreV1().PersistentVolumes().Get(ctx, c.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return l.diskOf(volume)
}

// diskOf refuses any path that the lab did not make: freezing or failing that would hit the host's own file system.
func (l *Lab) diskOf(volume *corev1.PersistentVolume) (*Disk, error) {
	if local := volume.Spec.Local; local != nil {
		if root := filepath.Clean(local.Path); filepath.Dir(filepath.Dir(root)) == l.path("volumes") {
			return &Disk{root}, nil
		}
	}
	return nil, fmt.Errorf("volume %s is not one of the lab's disks", volume.Name)
}

// disks lists the disks of the nodes that match a pattern.
func (l *Lab) disks(nodes string) []*Disk {
	files, _ := fs.Glob(os.DirFS(l.path("volumes")), nodes+"/*"+diskSuffix)
	var disks []*Disk
	for _, file := range files {
		disks = append(disks, &Disk{l.path("volumes", strings.TrimSuffix(file, diskSuffix))})
	}
	return disks
}

// shareVolumes makes disks that are mounted later appear in the nodes that already run.
func (l *Lab) shareVolumes() error {
	dir := l.path("volumes")
	if err := bind(dir, dir); err != nil {
		return err
	}
	// Private first, or it would be a peer of the host's own mounts.
	return errors.Join(unix.Mount("", dir, "", unix.MS_PRIVATE, ""), unix.Mount("", dir, "", unix.MS_SHARED, ""))
}

// Path is the disk's root, as this process sees it.
func (d *Disk) Path() string { return d.root }

func (d *Disk) file() string { return d.root + diskSuffix }

// Fill takes all the free space, so that writes that need more fail with ENOSPC.
func (d *Disk) Fill() error { return d.FillTo(100) }

// FillTo takes free space until that percentage of the disk is in use.
func (d *Disk) FillTo(percent int) error {
	root, err := d.open()
	if err != nil {
		return err
	}
	defer root.Close()
	fd, err := unix.Openat(int(root.Fd()), ballastFile, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return fmt.Errorf("filling %s: %w", d.root, err)
	}
	defer unix.Close(fd)
	var space unix.Statfs_t
	size, err := unix.Seek(fd, 0, unix.SEEK_END)
	err = errors.Join(err, unix.Fstatfs(fd, &space))
	left := (int64(space.Bfree) - int64(space.Blocks)*int64(100-percent)/100) * space.Bsize
	for chunk := int64(1 << 30); err == nil && chunk >= 4096; {
		if chunk > left && percent < 100 {
			chunk /= 2
		} else if err = unix.Fallocate(fd, 0, size, chunk); err == nil {
			size, left = size+chunk, left-chunk
		} else if errors.Is(err, unix.ENOSPC) {
			chunk, err = chunk/2, nil
		}
	}
	if err != nil {
		return fmt.Errorf("filling %s: %w", d.root, err)
	}
	return nil
}

// Unfill gives back the space that Fill took.
func (d *Disk) Unfill() error {
	// XFS frees a deleted file in the background, but a truncated one at once.
	ballast := filepath.Join(d.root, ballastFile)
	if err := os.Truncate(ballast, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(ballast)
}

// Freeze makes every write hang until Thaw.
func (d *Disk) Freeze() error {
	return d.control("freezing", func(fd int) error { return ignore(unix.IoctlSetInt(fd, ioctlFreeze, 0), unix.EBUSY) })
}

// Thaw undoes Freeze.
func (d *Disk) Thaw() error { return ignore(d.control("thawing", thaw), unix.EIO) }

// Fail makes every access fail with an I/O error, and drops what was not synced. The node's next PowerOff repairs it.
func (d *Disk) Fail() error {
	// A failed disk cannot be opened, so this is the last chance to thaw it.
	return ignore(d.control("failing", func(fd int) error {
		return errors.Join(unix.IoctlSetPointerInt(fd, ioctlShutdown, shutdownNoFlush), thaw(fd))
	}), unix.EIO)
}

func thaw(fd int) error { return ignore(unix.IoctlSetInt(fd, ioctlThaw, 0), unix.EINVAL) }

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

var errNotMounted = errors.New("no disk is mounted there")

// open makes sure of the file system: on a bare mount point, a fault would hit the host's own.
func (d *Disk) open() (*os.File, error) {
	root, err := os.Open(d.root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", d.root, errNotMounted)
	} else if err != nil {
		return nil, err
	}
	var own, parent unix.Stat_t
	err = errors.Join(unix.Fstat(int(root.Fd()), &own), unix.Stat(filepath.Dir(d.root), &parent))
	if err == nil && own.Dev == parent.Dev {
		err = errNotMounted
	}
	if err != nil {
		root.Close()
		return nil, fmt.Errorf("%s: %w", d.root, err)
	}
	return root, nil
}

func (d *Disk) control(doing string, ioctl func(fd int) error) error {
	root, err := d.open()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := ioctl(int(root.Fd())); err != nil {
		return fmt.Errorf("%s %s: %w", doing, d.root, err)
	}
	return nil
}

func cutPower(disks []*Disk) error {
	var errs []error
	for _, d := range disks {
		errs = append(errs, ignore(d.Fail(), errNotMounted))
	}
	return errors.Join(errs...)
}

// locked keeps the provisioner and PowerOff, which are different processes, from mounting and unmounting at once.
func (d *Disk) locked(change func() error) error {
	lock, err := tools.Lock(d.root + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	return change()
}

// create makes and mounts the disk, or finishes an earlier attempt.
func (d *Disk) create(ctx context.Context, size int64) error {
	if err := os.MkdirAll(d.root, 0o755); err != nil {
		return err
	}
	return d.locked(func() error {
		if _, err := os.Stat(d.file()); err != nil {
			part := d.root + ".part"
			if err := errors.Join(os.WriteFile(part, nil, 0o600), os.Truncate(part, size)); err != nil {
				return err
			}
			if err := tools.Run(ctx, "mkfs.xfs", "-q", "-K", part); err != nil {
				return err
			}
			if err := os.Rename(part, d.file()); err != nil {
				return err
			}
		}
		if root, err := d.open(); err == nil {
			return root.Close()
		}
		return d.mount(ctx)
	})
}

// mount takes a loop device that the kernel frees by itself with the last unmount.
func (d *Disk) mount(ctx context.Context) error {
	return tools.Run(ctx, "mount", "-t", "xfs", "-o", "loop", d.file(), d.root)
}

// device is the loop device that holds the disk, or "".
func (d *Disk) device(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, Tool("losetup"), "--noheadings", "--output=NAME", "--associated", d.file()).Output()
	return strings.TrimSpace(string(out)), err
}

// grow enlarges the disk while it is in use.
func (d *Disk) grow(ctx context.Context, size int64) error {
	device, err := d.device(ctx)
	if err != nil {
		return err
	}
	info, err := os.Stat(d.file())
	if err != nil {
		return err
	}
	if err := os.Truncate(d.file(), max(size, info.Size())); err != nil {
		return err
	}
	if err := tools.Run(ctx, "losetup", "--set-capacity", device); err != nil {
		return err
	}
	return tools.Run(ctx, "xfs_growfs", d.root)
}

// detach also removes the mount point, which unmounts the copies in namespaces that an unmount does not reach.
func (d *Disk) detach() error {
	if err := unmount(d.root); err != nil {
		return err
	}
	return ignore(os.Remove(d.root), fs.ErrNotExist)
}

// recover mounts a failed disk afresh, which replays its journal.
func (d *Disk) recover() error {
	ctx := context.Background()
	return d.locked(func() error {
		if _, err := os.Stat(d.file()); err != nil {
			return ignore(err, fs.ErrNotExist)
		}
		if err := d.detach(); err != nil {
			return err
		}
		// While anything holds the failed file system, mounting would only attach it again.
		err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			device, err := d.device(ctx)
			return device == "", err
		})
		if err != nil {
			return fmt.Errorf("waiting for the last file on %s to be closed: %w", d.root, err)
		}
		if err := os.Mkdir(d.root, 0o755); err != nil {
			return err
		}
		return d.mount(ctx)
	})
}

func (d *Disk) remove() error {
	return d.locked(func() error {
		if err := cutPower([]*Disk{d}); err != nil {
			return err
		}
		if err := d.detach(); err != nil {
			return err
		}
		return os.RemoveAll(d.file())
	})
}
