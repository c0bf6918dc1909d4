package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Lock waits for an exclusive lock on a file, which it creates. Closing the file, or dying, releases it.
func Lock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		f.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return f, nil
}

// Cache calls create to make path, below Home, unless it was already made from the same recipe.
func Cache(path string, recipe []string, create func() error) error {
	if err := checkOwner(); err != nil {
		return err
	}
	if isCached(path, recipe) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// The tests of several packages may ask for the same thing at once.
	lock, err := Lock(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if isCached(path, recipe) {
		return nil
	}
	for _, stale := range []string{path + recipeSuffix, path} {
		if err := os.RemoveAll(stale); err != nil {
			return err
		}
	}
	if err := create(); err != nil {
		return err
	}
	return os.WriteFile(path+recipeSuffix, []byte(strings.Join(recipe, "\n")), 0o644)
}

// The recipe is written last, so that an interrupted download is never taken for a whole one.
const recipeSuffix = ".recipe"

func isCached(path string, recipe []string) bool {
	if _, err := os.Stat(path); err != nil {
		return false
	}
	made, err := os.ReadFile(path + recipeSuffix)
	return err == nil && string(made) == strings.Join(recipe, "\n")
}

// checkOwner refuses to run programs that another user could have planted: anyone can write to /var/tmp.
func checkOwner() error {
	if !filepath.IsAbs(Home()) {
		return fmt.Errorf("PGKEEL_LAB is %q: it must be an absolute path", Home())
	}
	if err := os.MkdirAll(Home(), 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(Home())
	if err != nil {
		return err
	}
	uid := int(info.Sys().(*syscall.Stat_t).Uid)
	if uid != 0 && uid != os.Geteuid() && strconv.Itoa(uid) != os.Getenv("SUDO_UID") {
		return fmt.Errorf("%s belongs to another user: set PGKEEL_LAB to a directory of your own", Home())
	}
	return nil
}
