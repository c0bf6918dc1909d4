package admit

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// hbaNames leaves out all that means more than a name to PostgreSQL: @file, /pattern, quotes and comments.
var hbaNames = regexp.MustCompile(`^\+?[\w$.-]{1,63}(,\+?[\w$.-]{1,63})*$`)

// hbaFault admits the lines of pg_hba.conf that ask for a password or turn a client away, and that make PostgreSQL
// read no file and ask no other server.
func hbaFault(_, line string) string {
	fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	switch {
	case len(line) > maxValue || strings.ContainsAny(line, "\r\n"):
		return "must be one line of up to 1000 bytes"
	case len(fields) != 5:
		return "must have five fields, as in: hostssl app app 10.0.0.0/8 scram-sha-256"
	}
	kind, databases, users, address, method := fields[0], fields[1], fields[2], fields[3], fields[4]
	_, notRange := netip.ParsePrefix(address)
	switch {
	case !slices.Contains([]string{"hostssl", "host", "hostnossl"}, kind):
		return "must start with hostssl, host or hostnossl"
	case !hbaNames.MatchString(databases) || !hbaNames.MatchString(users):
		return "must list databases and users as plain names, with commas between them"
	case notRange != nil && !slices.Contains([]string{"all", "samehost", "samenet"}, address):
		return "the address must be a range such as 10.0.0.0/8, or all, samehost or samenet"
	case !slices.Contains([]string{"scram-sha-256", "md5", "reject"}, method) && (method != "password" || kind != "hostssl"):
		return "the method must be scram-sha-256, md5 or reject, or password with hostssl"
	}
	return ""
}
