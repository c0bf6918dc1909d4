// Package doctor owns the explaining of a live installation: Gather reads the facts from Kubernetes, and Diagnose,
// which does no I/O, turns them into findings, each with its next step.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
)

// Facts are what Kubernetes showed.
type Facts struct {
	// NoKind says that it does not know PostgresClusters.
	NoKind bool
	// Unseen are the things that the person may not read. What is not among them and is missing does not exist.
	Unseen        []string
	Installations []Installation
	Clusters      []api.PostgresCluster
	// Namespaces has those of the installations and the clusters.
	Namespaces map[string]Namespace
	Nodes      []corev1.Node
}

// Installation is one release of the chart.
type Installation struct {
	Namespace string
	// Serves are the namespaces of its databases.
	Serves []string
	// Silent are the parts, sync and heal, whose Leases nobody renews.
	Silent []string
	// MissingSecrets are those that it mounts and that do not exist.
	MissingSecrets []string
	// GitTrouble is what the leading sync last complained of, unless that has passed.
	GitTrouble string
}

// Namespace is the objects that can explain why a pod does not run.
type Namespace struct {
	Pods   []corev1.Pod
	Claims []corev1.PersistentVolumeClaim
	// Warnings are Events, the newest first.
	Warnings []corev1.Event
}

// Severity says how much a finding matters.
type Severity string

// The severities, the gravest first.
const (
	Problem Severity = "problem" // something does not work
	Warning Severity = "warning" // something needs a person before it stops working
	Note    Severity = "note"
)

var severities = []Severity{Problem, Warning, Note}

// Finding is one thing that is worth knowing.
type Finding struct {
	Severity Severity `json:"severity"`
	// Subject is a cluster, as namespace/name, or an installation, as "pgkeel in NAMESPACE".
	Subject string `json:"subject"`
	What    string `json:"what"`
	Next    string `json:"next"`
}

// Diagnosis is the answer.
type Diagnosis struct {
	// Healthy says that no finding is a Problem.
	Healthy       bool      `json:"healthy"`
	Installations int       `json:"installations"`
	Clusters      int       `json:"clusters"`
	Findings      []Finding `json:"findings"`
}

// examination collects the findings on one subject.
type examination struct {
	Facts
	subject, namespace string
	findings           []Finding
}

func (e *examination) find(severity Severity, what, next string, args ...any) {
	e.findings = append(e.findings, Finding{severity, e.subject, strings.TrimSpace(what), fmt.Sprintf(next, args...)})
}

// kubectl is a command for the subject's namespace.
func (e *examination) kubectl(args ...string) string {
	return "kubectl -n " + e.namespace + " " + strings.Join(args, " ")
}

// Diagnose explains the facts. The installations come first, since their troubles cause others.
func Diagnose(facts Facts) Diagnosis {
	d := Diagnosis{Installations: len(facts.Installations), Clusters: len(facts.Clusters), Findings: []Finding{}}
	examine := func(subject, namespace string, look func(*examination)) {
		e := examination{Facts: facts, subject: subject, namespace: namespace}
		look(&e)
		slices.SortStableFunc(e.findings, func(a, b Finding) int {
			return cmp.Compare(slices.Index(severities, a.Severity), slices.Index(severities, b.Severity))
		})
		d.Findings = append(d.Findings, e.findings...)
	}
	examine("pgkeel", "", (*examination).presence)
	for _, installation := range facts.Installations {
		examine("pgkeel in "+installation.Namespace, installation.Namespace, func(e *examination) { e.installation(installation) })
	}
	for _, cluster := range facts.Clusters {
		examine(cluster.ID().String(), cluster.Namespace, func(e *examination) { e.cluster(cluster) })
	}
	d.Healthy = !slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Severity == Problem })
	return d
}

func (d Diagnosis) String() string {
	var text strings.Builder
	for i, f := range d.Findings {
		if i == 0 || d.Findings[i-1].Subject != f.Subject {
			fmt.Fprintln(&text, f.Subject)
		}
		fmt.Fprintf(&text, "  %s: %s\n    next: %s\n", f.Severity, printable(f.What), printable(f.Next))
	}
	if d.Healthy {
		fmt.Fprintf(&text, "No problem in %s and %s.\n", count(d.Installations, "installation"), count(d.Clusters, "cluster"))
	}
	return text.String()
}

// printable keeps what a pod or an Event says to one line, and from steering the terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
