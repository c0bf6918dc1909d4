package accept

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

const (
	// keptResults is how many results are kept after nothing needs them.
	keptResults = 10
	// ResultGrace is how long heal has, after an Operation expires, to report on one that it began in time.
	ResultGrace = 2 * time.Minute
)

// UpdateRequests collects the results of Operations, and passes on those that have none.
func (s *State) UpdateRequests(git Git, health *api.Health, now time.Time) {
	results := slices.Clone(s.Ledger.Results)
	ended := func(id string) bool {
		return slices.ContainsFunc(results, func(r api.Result) bool { return r.ID == id })
	}
	collect := func(more ...api.Result) {
		for _, result := range more {
			if !ended(result.ID) {
				results = append(results, result)
			}
		}
	}
	declared := s.Requests
	if git.Source != nil {
		declared = git.Source.Operations[s.ID]
	}
	// A result is needed for as long as its Operation is declared, or could be brought back by a revert.
	needless := func(result api.Result) bool {
		return now.After(result.Expires.Add(ResultGrace)) && !holds(declared, result.ID)
	}
	if git.Status != nil {
		collect(slices.DeleteFunc(slices.Clone(git.Status.Reports[s.ID].Operations), needless)...)
	}
	if health != nil {
		collect(slices.DeleteFunc(slices.Clone(health.Results), needless)...)
	}

	var requests []api.Request
	for _, request := range slices.Concat(s.Requests, declared) {
		passed := holds(s.Requests, request.ID)
		switch {
		case ended(request.ID), holds(requests, request.ID), !holds(declared, request.ID):
		case now.After(request.Expires.Add(ResultGrace)), now.After(request.Expires) && !passed:
			collect(api.Result{ID: request.ID, Name: request.Name, Message: "it expired", Expires: request.Expires})
		case passed, s.Pause.ScopeAt(now) != api.ScopeAll && !git.Status.Unreadable[s.ID]:
			requests = append(requests, request)
		}
	}
	// Results go only when another comes, so that time alone makes no commit.
	if n := len(results) - keptResults; n > 0 && len(results) > len(s.Ledger.Results) {
		results = slices.Concat(slices.DeleteFunc(slices.Clone(results[:n]), needless), results[n:])
	}
	s.Requests, s.Ledger.Results = requests, results
}

func holds(requests []api.Request, id string) bool {
	return slices.ContainsFunc(requests, func(r api.Request) bool { return r.ID == id })
}
