package record_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgkeel/pgkeel/heal/record"
)

// A set of members is a bit mask of their numbers. Member 0 is the primary.
type set uint

const members = 7

func numbered(n int) record.Member {
	return record.Member{ID: record.MemberID(fmt.Sprint("m", n)), Pod: fmt.Sprint("shop-", n)}
}

// subsets lists the sets of that many voters.
func subsets(q record.Quorum, size int) []set {
	var voters set
	for n := range members {
		if q.Votes(numbered(n).ID) {
			voters |= 1 << n
		}
	}
	var sets []set
	for s := range set(1 << members) {
		if s&voters == s && bits.OnesCount(uint(s)) == size {
			sets = append(sets, s)
		}
	}
	return sets
}

// holders lists the smallest sets that may hold a commit.
func holders(q record.Quorum) []set {
	return slices.DeleteFunc(subsets(q, q.Copies), func(s set) bool { return s&1 == 0 })
}

func meet(as, bs []set) bool {
	return !slices.ContainsFunc(as, func(a set) bool { return slices.ContainsFunc(bs, func(b set) bool { return a&b == 0 }) })
}

func randomQuorum(random *rand.Rand) record.Quorum {
	q := record.Alone(numbered(0))
	for _, n := range random.Perm(members - 1)[:random.IntN(members)] {
		q = q.With(numbered(n + 1))
	}
	q.Copies = 1 + random.IntN(len(q.Voters))
	return q
}

func TestFenceSetsAreTheSmallestThatMeetEveryCommit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 500 {
		q := randomQuorum(random)
		if !meet(subsets(q, q.FenceSize()), holders(q)) {
			t.Fatalf("%+v: a fence set of %d can miss a commit", q, q.FenceSize())
		}
		if meet(subsets(q, q.FenceSize()-1), holders(q)) {
			t.Fatalf("%+v: fewer than %d would do", q, q.FenceSize())
		}
	}
}

// While a change lasts, the primary may wait for the old quorum or the new, and the record must cover both.
func TestFenceSetsMeetEveryCommitDuringAChange(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for range 2000 {
		before, other := randomQuorum(random), numbered(1+random.IntN(members-1))
		during, spare := record.Record{Quorum: before}, len(before.Voters) > before.Copies
		var after record.Quorum
		switch kind := random.IntN(4); {
		case kind == 0 && !before.Votes(other.ID):
			after = before.With(other)
			during.Quorum, during.Change = after, &record.Change{Kind: record.AddVoter, Member: other}
		case kind == 1 && before.Copies > 1:
			after = record.Quorum{Voters: before.Voters, Copies: before.Copies - 1}
			during.Quorum, during.Change = after, &record.Change{Kind: record.LowerCopies}
		case kind == 2 && spare && before.Votes(other.ID):
			after, during.Change = before.Without(other.ID), &record.Change{Kind: record.RemoveVoter, Member: other}
		case kind == 3 && spare:
			after, during.Change = record.Quorum{Voters: before.Voters, Copies: before.Copies + 1}, &record.Change{Kind: record.RaiseCopies}
		default:
			continue
		}
		if enforced := during.Enforced(); enforced.Copies != after.Copies || !slices.Equal(enforced.Voters, after.Voters) {
			t.Fatalf("%s on %+v enforces %+v", during.Change.Kind, before, enforced)
		}
		if !meet(subsets(during.Quorum, during.FenceSize()), append(holders(before), holders(after)...)) {
			t.Fatalf("%s on %+v: a fence set can miss a commit", during.Change.Kind, before)
		}
		// A change whose result may miss an older commit must wait for a new one.
		if !meet(subsets(after, after.FenceSize()), holders(before)) && !during.Tightening() {
			t.Fatalf("%s on %+v waits for no commit", during.Change.Kind, before)
		}
	}
}

func TestWithAndWithoutLeaveTheQuorumAlone(t *testing.T) {
	voters := []record.Member{numbered(0), numbered(1), numbered(2), {}}
	q := record.Quorum{Voters: voters[:3], Copies: 2}
	q.With(numbered(3))
	q.Without(numbered(1).ID)
	if !slices.Equal(voters, []record.Member{numbered(0), numbered(1), numbered(2), {}}) {
		t.Fatalf("the voters are now %v", voters)
	}
}

func TestFromThreeInstancesAFenceSetIsAMajorityThatSurvivesALoss(t *testing.T) {
	for n := 3; n <= 9; n++ {
		q := record.Quorum{Voters: make([]record.Member, n), Copies: record.CopiesFor(n)}
		if 2*q.FenceSize() <= n || q.FenceSize() >= n || q.Copies >= n {
			t.Errorf("%d instances keep %d copies, with fence sets of %d", n, q.Copies, q.FenceSize())
		}
	}
}

func TestAnAcknowledgementNamesItsMemberAndTerm(t *testing.T) {
	if name := record.StandbyName("m1", 12); name == record.StandbyName("m1", 13) || name == record.StandbyName("m11", 2) {
		t.Fatalf("%s is not unique", name)
	}
}
