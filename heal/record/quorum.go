package record

import (
	"fmt"
	"slices"
)

// MemberID names a volume, not a pod: a pod that returns with an empty volume is a stranger.
type MemberID string

// Member is a volume and the pod that it was last seen in.
type Member struct {
	ID  MemberID `json:"id"`
	Pod string   `json:"pod"`
}

// StandbyName is the application_name under which a member streams in a term. With the term in it, an
// acknowledgement counts only for the primary that it was meant for, whoever holds the address.
func StandbyName(id MemberID, term Term) string { return fmt.Sprintf("%s_t%d", id, term) }

// Quorum says who holds commits: the primary, and any Copies-1 of the other voters.
type Quorum struct {
	Voters []Member `json:"voters"`
	Copies int      `json:"copies"`
}

// Alone is the quorum in which one member commits by itself.
func Alone(m Member) Quorum { return Quorum{Voters: []Member{m}, Copies: 1} }

// FenceSize is the size of a fence set: the fewest voters that are sure to include a holder of every commit.
func (q Quorum) FenceSize() int { return len(q.Voters) - q.Copies + 1 }

// Votes says whether that member is a voter.
func (q Quorum) Votes(id MemberID) bool {
	return slices.ContainsFunc(q.Voters, func(m Member) bool { return m.ID == id })
}

// Count is the number of voters for which the test holds.
func (q Quorum) Count(test func(Member) bool) int {
	n := 0
	for _, m := range q.Voters {
		if test(m) {
			n++
		}
	}
	return n
}

// With is the quorum with one more voter.
func (q Quorum) With(m Member) Quorum {
	return Quorum{Voters: append(slices.Clone(q.Voters), m), Copies: q.Copies}
}

// Without is the quorum less one voter.
func (q Quorum) Without(id MemberID) Quorum {
	voters := slices.DeleteFunc(slices.Clone(q.Voters), func(m Member) bool { return m.ID == id })
	return Quorum{Voters: voters, Copies: q.Copies}
}

// CopiesFor is how many copies of each commit a cluster of that size keeps.
func CopiesFor(instances int) int {
	switch {
	case instances >= 5:
		return 3
	case instances >= 2:
		return 2
	}
	return 1
}
