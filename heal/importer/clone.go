package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/pgkeel/pgkeel/heal/scratch"
)

const whyTablespaces = "the source has tablespaces, which pgkeel's one volume cannot hold; move what is in them, or use method logical"

// imageMajor is the major version of the programs.
func (j *job) imageMajor(ctx context.Context) (major int, err error) {
	version, err := j.command(ctx, "postgres", "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(version), "postgres (PostgreSQL) %d", &major)
	}
	return major, err
}

// clone copies the source's files, and leaves a slot there that holds the WAL since.
func (j *job) clone(ctx context.Context) error {
	conn, err := j.source.replication(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	who, err := identify(ctx, conn)
	if err != nil {
		return err
	}
	if err := j.checkSource(ctx, who); err != nil {
		return err
	}
	// One that an earlier attempt left may hold much WAL, or have been invalidated.
	if err := j.source.dropSlot(ctx, conn); err != nil {
		return err
	}
	if err := j.source.keepSlot(ctx, conn); err != nil {
		return err
	}
	j.state.SystemID, j.state.Address = who.systemID, j.source.address
	if err := j.backUp(ctx); err != nil {
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = j.source.dropSlot(parting, conn) // the next attempt drops it too
		return err
	}
	return nil
}

func (j *job) checkSource(ctx context.Context, who identity) error {
	image, err := j.imageMajor(ctx)
	switch {
	case err != nil:
		return err
	case who.major != image:
		return fmt.Errorf("the source is PostgreSQL %d and the image has %d; use an image of %[1]d, or method logical for a newer one", who.major, image)
	case who.standby:
		return errStandby
	}
	// A role that may only replicate cannot ask, and then the clone shows them.
	conn, err := j.source.session(ctx)
	if err != nil {
		return context.Cause(ctx)
	}
	defer hangUp(conn)
	if found, _ := column(ctx, conn, tablespaces); len(found) > 0 {
		return errors.New(whyTablespaces)
	}
	return nil
}

const tablespaces = `select spcname::text from pg_tablespace where spcname not in ('pg_default', 'pg_global')`

// errStandby is because only a primary's shutdown shows that no commit can follow.
var errStandby = errors.New("the source is a standby; name its primary")

func (j *job) backUp(ctx context.Context) error {
	j.say("cloning %s: 0%%", j.source.address)
	cmd := j.command(ctx, "pg_basebackup", "--dbname", j.source.libpq(), "--slot", j.source.slot,
		"--checkpoint", "fast", "--wal-method", "stream", "--no-manifest", "--no-password", "--progress")
	cmd.Stderr = listener(func(output []byte) {
		if match := percentage.FindSubmatch(output); match != nil {
			percent, _ := strconv.Atoi(string(match[1])) // it is digits
			j.say("cloning %s: %d%%", j.source.address, percent/10*10)
		}
	})
	err := j.fill(cmd)
	if err != nil && foreignDirectory(err, j.Data, j.WALDir) {
		return fmt.Errorf("%s (%w)", whyTablespaces, err)
	}
	if links, _ := os.ReadDir(filepath.Join(j.Data, "pg_tblspc")); len(links) > 0 { // a failed clone may have no such directory
		return errors.New(whyTablespaces)
	}
	return err
}

var (
	percentage = regexp.MustCompile(`kB \((\d+)%\)`)
	directory  = regexp.MustCompile(`directory "(/.*?)"`)
)

// foreignDirectory says whether pg_basebackup failed over a directory that only a tablespace would lead it to.
func foreignDirectory(err error, own ...string) bool {
	match := directory.FindStringSubmatch(err.Error())
	if match == nil {
		return false
	}
	for _, dir := range own {
		if within, err := filepath.Rel(dir, match[1]); err == nil && filepath.IsLocal(within) {
			return false
		}
	}
	return true
}

// listener is a writer that only looks.
type listener func(output []byte)

func (hear listener) Write(output []byte) (int, error) {
	hear(output)
	return len(output), nil
}

// addChecksums gives a cleanly stopped clone the page checksums without which pg_rewind does not work. It reads and
// writes all the data, so it is done while the source still serves, and not at the cutover.
func (j *job) addChecksums(ctx context.Context, server *scratch.Server) error {
	j.say("adding page checksums to the clone")
	if err := server.Stop(); err != nil {
		return err
	}
	return run(j.command(ctx, "pg_checksums", "--enable", "--pgdata", j.Data))
}
