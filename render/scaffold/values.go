package scaffold

import (
	"cmp"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
)

// ValuesFile holds the chart's values, at the root of a repository. Helm and the command line read the same
// file, so they cannot disagree on where things are.
const ValuesFile = ".pgkeel/values.yaml"

// Values are those of the chart's that the command line needs.
type Values struct {
	Git struct {
		URL          string `json:"url"`
		Branch       string `json:"branch"`
		Path         string `json:"path"`
		StatusURL    string `json:"statusURL"`
		StatusBranch string `json:"statusBranch"`
	} `json:"git"`
	Namespaces []string `json:"namespaces"`
	Allow      struct {
		Images       []string `json:"images"`
		Provisioners []string `json:"provisioners"`
		Endpoints    []string `json:"endpoints"`
		ImportHosts  []string `json:"importHosts"`
	} `json:"allow"`
}

// The chart's defaults.
const (
	DefaultBranch       = "main"
	DefaultStatusBranch = "pgkeel/status"
)

// ParseValues reads a values file, and fills in the chart's defaults.
func ParseValues(data []byte) (Values, error) {
	var v Values
	err := yaml.Unmarshal(data, &v)
	v.Git.Branch, v.Git.StatusBranch = cmp.Or(v.Git.Branch, DefaultBranch), cmp.Or(v.Git.StatusBranch, DefaultStatusBranch)
	v.Git.Path = CleanPath(v.Git.Path)
	return v, err
}

// CleanPath spells git.path as the controller reads it.
func CleanPath(dir string) string { return path.Clean(strings.Trim(dir, "/")) }

// Bounds are what the installation lets specs ask for, or nil if the values do not say.
func (v Values) Bounds() *admit.Bounds {
	if len(v.Namespaces) == 0 {
		return nil
	}
	return &admit.Bounds{
		Namespaces: v.Namespaces, Images: v.Allow.Images, Provisioners: v.Allow.Provisioners,
		Endpoints: v.Allow.Endpoints, ImportHosts: v.Allow.ImportHosts,
	}
}
