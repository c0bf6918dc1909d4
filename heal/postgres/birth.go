package postgres

import (
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/names"
)

// InitOptions are initdb's for every data directory that pgkeel makes. C.UTF-8 sorts the same under every C library,
// so a new image cannot corrupt an index.
func InitOptions(superuser string) []string {
	return []string{
		"--username", superuser, "--data-checksums", "--encoding", "UTF8", "--locale", "C.UTF-8", "--auth", "reject",
		"--wal-segsize", strconv.Itoa(wal.SegmentSize >> 20),
	}
}

// RewindFunctions are those that pg_rewind calls on its source.
var RewindFunctions = []string{
	"pg_ls_dir(text, boolean, boolean)", "pg_stat_file(text, boolean)",
	"pg_read_binary_file(text)", "pg_read_binary_file(text, bigint, bigint, boolean)",
}

// MemberGrant is the statement, for the database postgres, that lets instances rewind from each other.
func MemberGrant() string {
	return "grant execute on function " + strings.Join(RewindFunctions, ", ") + " to " + names.MemberIdentity
}
