package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	shownLines = 12
	savedLines = 2000
)

// Failure is an error together with the state of the lab when it happened.
type Failure struct {
	Cause error
	// Report is the file that holds the state in full. It outlives the lab.
	Report string
	state  string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%v\n%s\n%v\nin full: %s", f.Cause, f.state, f.Cause, f.Report)
}

func (f *Failure) Unwrap() error { return f.Cause }

// Brief is an error's message without the state of the lab.
func Brief(err error) string {
	brief := err.Error()
	if failure, ok := errors.AsType[*Failure](err); ok {
		brief = fmt.Sprintf("%v (see %s)", failure.Cause, failure.Report)
	}
	return strings.ReplaceAll(brief, "\n", "; ")
}

// section is one part of a diagnosis. A lengthy one is shown by its tail only, and not at all if it is of no concern.
type section struct {
	title   string
	subject string // the cluster that it is about, if just one
	lengthy bool
	read    func(context.Context) (string, error)
	text    string
}

// Explain adds the state of the lab to an error: Health, pods, events, status commits and logs.
// What concerns a single cluster is shown if the error names that cluster. Everything is saved.
func (r *Rig) Explain(ctx context.Context, cause error) error {
	if _, explained := errors.AsType[*Failure](cause); cause == nil || explained || ctx.Err() != nil {
		return cause
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	sections := r.sections(ctx)
	var readers sync.WaitGroup
	for _, s := range sections {
		readers.Go(func() {
			text, err := s.read(ctx)
			if s.text = strings.TrimSpace(text); err != nil {
				s.text = "unreadable: " + err.Error()
			}
		})
	}
	readers.Wait()

	shown, saved := "", fmt.Sprintf("%s %v\n", time.Now().Format(time.RFC3339Nano), cause)
	for _, s := range sections {
		saved += fmt.Sprintf("\n--- %s\n%s\n", s.title, s.text)
		if lines := strings.Split(s.text, "\n"); s.lengthy {
			s.text = strings.Join(lines[max(0, len(lines)-shownLines):], "\n")
		}
		if strings.Contains(cause.Error(), s.subject) {
			shown += fmt.Sprintf("\n--- %s\n%s\n", s.title, s.text)
		}
	}
	report := filepath.Join(filepath.Dir(r.Lab.Dir), "reports", Namespace+time.Now().Format("-20060102-150405.000")+".txt")
	if err := write(report, []byte(saved)); err != nil {
		fmt.Fprintln(os.Stderr, "saving the report:", err)
	}
	return &Failure{Cause: cause, Report: report, state: shown}
}

func (r *Rig) sections(ctx context.Context) []*section {
	kubectl := func(args ...string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return r.Kubectl(ctx, args...) }
	}
	sections := []*section{
		{title: "nodes", read: kubectl("get", "nodes")},
		{title: "pods", read: kubectl("get", "pods", "--all-namespaces", "--output=wide", "--label-columns", names.LabelRole)},
		{title: "events", lengthy: true, read: kubectl("get", "events", "--namespace", Namespace, "--sort-by=.lastTimestamp")},
		{title: "status commits", lengthy: true, read: r.statusSubjects},
	}
	// If these lists cannot be had, the sections above say why.
	if maps, err := r.Kube.CoreV1().ConfigMaps(Namespace).List(ctx, metav1.ListOptions{}); err == nil {
		for _, m := range maps.Items {
			if health, ok := m.Data[names.KeyHealth]; ok {
				sections = append(sections, &section{
					title: "Health and record in " + m.Name, subject: m.Labels[names.LabelCluster],
					read: func(context.Context) (string, error) { return health + "\n" + m.Data[names.KeyRecord], nil },
				})
			}
		}
	}
	for _, namespace := range []string{Namespace, SystemNamespace, metav1.NamespaceDefault} {
		if pods, err := r.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{}); err == nil {
			for _, pod := range pods.Items {
				sections = append(sections, r.logSections(pod)...)
			}
		}
	}
	return sections
}

func (r *Rig) logSections(pod corev1.Pod) (sections []*section) {
	add := func(title, container string, previous bool) {
		options := &corev1.PodLogOptions{Container: container, Previous: previous, Timestamps: true, TailLines: new(int64(savedLines))}
		sections = append(sections, &section{
			title:   fmt.Sprintf("%s of %s, %s", title, pod.Name, container),
			subject: cmp.Or(pod.Labels[names.LabelCluster], pod.Labels["app"]),
			lengthy: true,
			read: func(ctx context.Context) (string, error) {
				log, err := r.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
				return string(log), err
			},
		})
	}
	for _, c := range pod.Status.InitContainerStatuses {
		if c.RestartCount > 0 && !c.Ready {
			add("log", c.Name, false)
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.RestartCount > 0 {
			add("previous log", c.Name, true)
		}
		add("log", c.Name, false)
	}
	return sections
}

func (r *Rig) statusSubjects(ctx context.Context) (string, error) {
	commits, err := r.Git.StatusLog(ctx)
	var log strings.Builder
	for _, c := range commits {
		fmt.Fprintln(&log, c.Hash, c.Subject)
	}
	return log.String(), err
}
