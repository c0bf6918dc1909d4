package admit

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
)

const oldestMajor, newestMajor = 14, 18

// stockTag finds the major version where the tag is known to start with it. Other images number as they like.
var stockTag = regexp.MustCompile(`(?:^|/)postgres(?:ql)?:([0-9]{1,3})(?:$|[^0-9/][^/]*$)`)

// MajorVersion is that of a PostgreSQL image, if its tag tells.
func MajorVersion(image string) (int, bool) {
	match := stockTag.FindStringSubmatch(image)
	if match == nil {
		return 0, false
	}
	major, err := strconv.Atoi(match[1])
	return major, err == nil
}

// Change refuses the steps from one good spec to another that would harm the data. Whether a move to new volumes is
// safe depends on live facts, and is not decided here.
func Change(from, to api.Spec) Errors {
	var errs Errors
	if from.Storage.WAL != nil && to.Storage.WAL == nil {
		errs.add(walPath, "cannot be removed, since the instances keep their log there; copy the data into a new cluster")
	}
	was, knew := MajorVersion(from.Postgres.Image)
	if is, know := MajorVersion(to.Postgres.Image); knew && know && was != is {
		errs.add(imagePath, "PostgreSQL %d cannot open the data of %d; put the image back, declare a second cluster on %[1]d, "+
			"and copy the data with pg_dump or logical replication", is, was)
	}
	return errs
}

// Bounds are what an installation lets specs ask for.
type Bounds struct {
	Namespaces []string
	// Images and Provisioners are path.Match patterns. With none, all are allowed.
	Images       []string
	Provisioners []string
}

// Check refuses a cluster that is out of bounds.
func (b Bounds) Check(cluster *api.PostgresCluster) Errors {
	var errs Errors
	if !slices.Contains(b.Namespaces, cluster.Namespace) {
		errs.add(Namespace, "%s is not among the chart's namespaces (%s)", cluster.Namespace, strings.Join(b.Namespaces, ", "))
	}
	if len(b.Images) > 0 && !matchesAny(b.Images, cluster.Spec.Postgres.Image) {
		errs.add(imagePath, "is not among the chart's allowed images (%s)", strings.Join(b.Images, ", "))
	}
	if p := cluster.Spec.Storage.Provisioner; p != "" && len(b.Provisioners) > 0 && !matchesAny(b.Provisioners, p) {
		errs.add(storagePath.child("provisioner"), "is not among the chart's allowed provisioners (%s)", strings.Join(b.Provisioners, ", "))
	}
	return errs
}
