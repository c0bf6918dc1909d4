package record

import (
	"cmp"
	"fmt"
)

// LSN is a byte offset in PostgreSQL's write-ahead log.
type LSN uint64

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint64(l>>32), uint32(l)) }

// ParseLSN reads PostgreSQL's notation.
func ParseLSN(text string) (LSN, error) {
	var high, low uint32
	if _, err := fmt.Sscanf(text, "%X/%X", &high, &low); err != nil {
		return 0, fmt.Errorf("read the LSN %q: %w", text, err)
	}
	return LSN(high)<<32 | LSN(low), nil
}

// Position is the end of a WAL record, with the timeline that it was written on.
type Position struct {
	Timeline Term `json:"timeline"`
	LSN      LSN  `json:"lsn"`
}

// Compare orders positions by timeline first. A longer log on an older timeline holds only commits that were never
// acknowledged, and lacks the newer timeline's.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Timeline, other.Timeline), cmp.Compare(p.LSN, other.LSN))
}

func (p Position) String() string { return fmt.Sprintf("%s on timeline %d", p.LSN, p.Timeline) }

// History is a timeline and its ancestry.
type History struct {
	Timeline Term `json:"timeline"`
	// Forks holds, oldest first, the position at which each ancestor was left.
	Forks []Position `json:"forks,omitempty"`
}

// Contains says whether a log that ends at p is a prefix of this history. If not, it has diverged.
func (h History) Contains(p Position) bool {
	for _, fork := range h.Forks {
		if fork.Timeline == p.Timeline {
			return p.LSN <= fork.LSN
		}
	}
	return p.Timeline == h.Timeline
}

// Begin is where the timeline left its parent.
func (h History) Begin() LSN {
	if len(h.Forks) == 0 {
		return 0
	}
	return h.Forks[len(h.Forks)-1].LSN
}
