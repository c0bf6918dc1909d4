package accept

import (
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/status"
)

const (
	// keptResults is how many results are kept after nothing needs them.
	keptResults = 10
	// resultGrace is how long a result is needed after its Operation expires, since clocks differ.
	resultGrace = 2 * time.Minute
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
		return now.After(result.Expires.Add(resultGrace)) && !holds(declared, result.ID) && !holds(s.Requests, result.ID)
	}
	if git.Status != nil {
		collect(slices.DeleteFunc(slices.Clone(git.Status.Reports[s.ID].Operations), needless)...)
	}
	if health != nil {
		collect(slices.DeleteFunc(slices.Clone(health.Results), needless)...)
	}

	var requests []api.Request
	for _, request := range slices.Concat(s.Requests, declared) {
		if ended(request.ID) || holds(requests, request.ID) {
			continue
		}
		switch passed, failure := holds(s.Requests, request.ID), s.failure(request, git, declared, now); {
		case failure != "":
			collect(resultOf(request, false, failure))
		case passed:
			requests = append(requests, request)
		case !s.mustWait(request, git, now):
			if request.Action.NeedsToken() {
				s.Ledger.Token = newToken()
			}
			request.Since = now.UTC()
			requests = append(requests, request)
		}
	}
	s.Ledger.Watching = s.Ledger.Watching || git.Source != nil
	// Results go only when another comes, so that time alone makes no commit.
	if n := len(results) - keptResults; n > 0 && len(results) > len(s.Ledger.Results) {
		results = slices.Concat(slices.DeleteFunc(slices.Clone(results[:n]), needless), results[n:])
	}
	s.Requests, s.Ledger.Results = requests, results
}

// failure says why a request that has no result yet ends here, if it does.
func (s *State) failure(request api.Request, git Git, declared []api.Request, now time.Time) string {
	switch passed := holds(s.Requests, request.ID); {
	case passed && !holds(declared, request.ID) && !request.Action.NeedsToken():
		return "its file was removed before it ended"
	case passed: // heal knows whether it began in time, and a rebuild may take hours
	case now.After(request.Expires):
		return "it expired"
	case !s.Ledger.Watching:
		return "it is older than all that Kubernetes knows of the cluster, so it may have run before; write a new one"
	case request.Action.NeedsToken() && request.Token != s.Ledger.Token:
		return "its token is not the one in " + status.File(s.ID) + " on the status branch"
	case request.Action == api.Destroy && !s.Ledger.Orphaned && !git.Awaits(s.ID):
		return "the spec is still declared; remove it, and write a new Operation"
	}
	return ""
}

// mustWait also holds a request back while the results of earlier ones cannot be read.
func (s *State) mustWait(request api.Request, git Git, now time.Time) bool {
	if request.Action == api.Destroy && (s.Frozen(now) || git.Awaits(s.ID)) {
		return true
	}
	return s.Pause.ScopeAt(now) == api.ScopeAll || git.Status.Unreadable[s.ID]
}

// newToken starts with letters, so that YAML never reads it as a number.
func newToken() string { return "tok-" + strings.ToLower(rand.Text()[:16]) }

func resultOf(request api.Request, succeeded bool, message string) api.Result {
	return api.Result{ID: request.ID, Name: request.Name, Succeeded: succeeded, Message: message, Expires: request.Expires}
}

func holds(requests []api.Request, id string) bool {
	return slices.ContainsFunc(requests, func(r api.Request) bool { return r.ID == id })
}
