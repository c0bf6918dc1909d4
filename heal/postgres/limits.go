package postgres

import (
	"context"
	"strconv"

	"github.com/pgkeel/pgkeel/heal/pgfile"
)

// floors holds the limits that the configuration sets lower than the primary runs with, and the primary's values.
// They stay in force until the primary itself has restarted.
func (c Config) floors(control pgfile.Control) map[string]int {
	floors, wanted := map[string]int{}, c.tunable()
	for _, name := range pgfile.Limits {
		running, _ := strconv.Atoi(control.Setting(name)) // an unread control file sets no floor
		if configured, err := strconv.Atoi(wanted[name]); err == nil && configured < running {
			floors[name] = running
		}
	}
	return floors
}

// Floors reads the primary's limits anew, for the next Reload to go by, and gives those that the configuration
// would lower.
func (s *Server) Floors(ctx context.Context, c Config) (map[string]int, error) {
	control, err := s.instance.Control(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.control = control
	return c.floors(control), nil
}

// learn keeps a limit that recovery has lacked, until a server has got past that.
func (i *Instance) learn(t Testimony) {
	switch {
	case t.Started:
		i.replayed = nil
	case t.Lacked != "" && i.replayed == nil:
		i.replayed = map[string]string{t.Lacked: t.needed}
	case t.Lacked != "":
		i.replayed[t.Lacked] = t.needed
	}
}
