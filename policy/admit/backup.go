package admit

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/window"
)

// maxURL leaves room for the archive's own folders in an object's name of 1024 bytes.
const maxURL = 512

var (
	backupPath = Path{"spec", "backup"}

	bucketName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,221}$`)
	regionName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]{0,62}$`)
	folderName = regexp.MustCompile(`^[\w.=+-]+$`)
	lsn        = regexp.MustCompile(`^[0-9a-fA-F]{1,8}/[0-9a-fA-F]{1,8}$`)
	lifeName   = regexp.MustCompile(`^[0-9]{1,20}(-[a-zA-Z0-9-]{1,64})?$`)
)

func (e *Errors) checkBackup(backup *api.Backup) {
	if backup == nil {
		return
	}
	e.checkStore(backupPath, backup.Store)
	_, err := window.Zone(backup.TimeZone)
	e.addError(backupPath.child("timeZone"), err)
	e.checkSchedule(backupPath.child("schedule"), backup.Schedule)
	e.checkSchedule(backupPath.child("verify"), backup.Verify)
	_, err = cmp.Or(backup.Keep, bucket.DefaultKeep).Duration()
	e.addError(backupPath.child("keep"), err)
}

func (e *Errors) checkSchedule(at Path, schedule string) {
	if schedule != "" {
		_, err := window.ParseSchedule(schedule, "")
		e.addError(at, err)
	}
}

// checkStore quotes no URL, since a bad one may hold a password and its fault is committed.
func (e *Errors) checkStore(at Path, store bucket.Store) {
	e.addFault(at.child("url"), bucketFault(store.URL))
	if store.Endpoint != "" {
		e.addFault(at.child("endpoint"), endpointFault(store.Endpoint))
	}
	if store.Region != "" && !regionName.MatchString(store.Region) {
		e.add(at.child("region"), "must be the name of a region, such as eu-west-1")
	}
	if store.CA != nil && strings.HasPrefix(store.Endpoint, "http://") {
		e.add(at.child("ca"), "has no effect on an http endpoint; use https")
	}
}

func bucketFault(text string) string {
	address, fault := plainURL(text, "s3://bucket/prefix, azblob://container/prefix or gs://bucket/prefix", "s3", "azblob", "gs")
	if fault == "" && !bucketName.MatchString(address.Host) {
		return "must begin with the bucket's name; a server's address goes in endpoint"
	}
	return fault
}

func endpointFault(text string) string {
	address, fault := plainURL(text, "a URL such as https://s3.example.com", "https", "http")
	if fault != "" {
		return fault
	}
	if _, err := strconv.ParseUint(cmp.Or(address.Port(), "443"), 10, 16); err != nil || !isHost(address.Hostname()) {
		return "must name a host, and a port up to 65535 if any"
	}
	return ""
}

// plainURL takes only what every parser reads alike, so that the chart's bounds judge the place that is reached.
func plainURL(text, form string, schemes ...string) (address *url.URL, fault string) {
	scheme, _, _ := strings.Cut(text, "://")
	address, err := url.Parse(text)
	switch {
	case text == "":
		return nil, "is required"
	case len(text) > maxURL:
		return nil, "is longer than 512 bytes"
	case strings.Contains(text, "@"):
		return nil, "must hold no credentials; put them in a Secret and name it in credentials"
	case strings.ContainsAny(text, "?#"):
		return nil, "must have no query or fragment; endpoint, region and pathStyle are fields of their own"
	case err != nil || !slices.Contains(schemes, scheme) || address.Host == "":
		return nil, "must be " + form
	case strings.Contains(text, "%") || slices.ContainsFunc(strings.Split(strings.TrimSuffix(address.Path, "/"), "/")[1:], isOddFolder):
		return nil, "must have a path of plain folders: letters, digits and . _ = + -, and none that is empty, . or .."
	}
	return address, ""
}

func isOddFolder(name string) bool {
	return !folderName.MatchString(name) || name == "." || name == ".."
}

func isHost(name string) bool {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Zone() == ""
	}
	return validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(name, "."))) == nil
}

func (e *Errors) checkTarget(at Path, target bucket.Target) {
	if target.LSN != "" && target.Point != "" || !target.Time.IsZero() && target.LSN+target.Point != "" {
		e.add(at, "takes one of time, lsn and point")
	}
	if target.LSN != "" && !lsn.MatchString(target.LSN) {
		e.add(at.child("lsn"), "must be a position in the log, such as 0/5A003F8")
	}
	if target.Point != "" {
		e.addFault(at.child("point"), identifierFault(target.Point))
	}
	if target.Life != "" && !lifeName.MatchString(target.Life) {
		e.add(at.child("life"), "must be one of the lives that pgkeel backups lists")
	}
}
