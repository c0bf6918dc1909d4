package postgres

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/policy/names"
)

// The major versions whose WAL and catalogs pgkeel knows.
const (
	oldest = 14
	newest = 18
)

// Unsuitable is what is wrong with an image.
type Unsuitable string

func (u Unsuitable) Error() string { return names.ImageFault + string(u) }

// inspect finds the programs that every instance needs, and learns their version.
func (i *Instance) inspect(ctx context.Context) error {
	lacking := slices.DeleteFunc([]string{"postgres", "initdb", "pg_controldata", "pg_basebackup", "pg_rewind"}, func(program string) bool {
		_, err := exec.LookPath(filepath.Join(i.Bin, program))
		return err == nil
	})
	if len(lacking) > 0 {
		return Unsuitable("lacks " + strings.Join(lacking, ", ") + " on its PATH")
	}
	version, err := i.run(ctx, "", "postgres", "--version")
	if err != nil {
		return Unsuitable("cannot run " + err.Error())
	}
	if _, err := fmt.Sscanf(version, "postgres (PostgreSQL) %d", &i.major); err != nil || i.major < oldest || i.major > newest {
		return Unsuitable(fmt.Sprintf("has %s, and pgkeel runs PostgreSQL %d to %d", strings.TrimSpace(version), oldest, newest))
	}
	return nil
}

// Suits says what keeps the programs from running the data directory, if anything does.
func (i *Instance) Suits(ctx context.Context) error {
	if err := i.inspect(ctx); err != nil {
		return err
	}
	return i.checkData()
}

func (i *Instance) checkData() error {
	version, err := os.ReadFile(filepath.Join(i.Data, versionFile))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return i.checkMajor(strings.TrimSpace(string(version)))
}

// checkMajor refuses data of another major version, of which these programs can make no sense.
func (i *Instance) checkMajor(data string) error {
	if data != strconv.Itoa(i.major) {
		return Unsuitable(fmt.Sprintf("has PostgreSQL %d and the data is of %s; go back to an image of %[2]s", i.major, data))
	}
	return nil
}
