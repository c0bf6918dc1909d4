package admit

import (
	"regexp"
	"strconv"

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
		errs.add(imagePath, "PostgreSQL %d cannot open the data of %d; put the image back, and declare a second cluster on %[1]d "+
			"with a logical import from this one", is, was)
	}
	return errs
}
