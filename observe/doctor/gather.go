package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/observe/live"
	"github.com/pgkeel/pgkeel/policy/api"
)

const (
	// renewal is how long to watch a Lease that looks old. Its holder renews it each second, and clocks may differ.
	renewal = 4 * time.Second
	// logLines is how far back in the log of sync its last word on Git is looked for.
	logLines = 2000
)

// gathering reads on past what the person may not see, and keeps any other failure.
type gathering struct {
	Facts
	client *live.Client
	err    error
}

// got says whether a read of those things worked.
func (g *gathering) got(things string, err error) bool {
	switch {
	case apierrors.IsForbidden(err) && !slices.Contains(g.Unseen, things):
		g.Unseen = append(g.Unseen, things)
	case err != nil && !apierrors.IsForbidden(err) && g.err == nil:
		g.err = fmt.Errorf("read %s: %w", things, err)
	}
	return err == nil
}

// Gather reads the facts on one cluster and the installation that serves it, or with "" on all.
func Gather(ctx context.Context, client *live.Client, cluster string) (Facts, error) {
	clusters, err := choose(ctx, client, cluster)
	if err != nil {
		if errors.Is(err, live.ErrNotInstalled) {
			return Facts{NoKind: true}, nil
		}
		return Facts{}, err
	}
	g := gathering{client: client, Facts: Facts{Clusters: clusters, Namespaces: map[string]Namespace{}}}
	// From the API server's cache, which spares it the reading of every node.
	if nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"}); g.got("nodes", err) {
		g.Nodes = nodes.Items
	}
	options := metav1.ListOptions{LabelSelector: controllerLabel + "=" + controllerName, FieldSelector: "metadata.name=" + controllerName}
	if deployments, err := client.AppsV1().Deployments("").List(ctx, options); g.got("deployments", err) {
		for _, deployment := range deployments.Items {
			if serves := served(deployment); cluster == "" || slices.Contains(serves, clusters[0].Namespace) {
				g.installation(ctx, deployment, serves)
			}
		}
	}
	for _, c := range clusters {
		g.namespace(ctx, c.Namespace)
	}
	return g.Facts, g.err
}

func choose(ctx context.Context, client *live.Client, word string) ([]api.PostgresCluster, error) {
	if word == "" {
		return client.Clusters(ctx, "")
	}
	id, err := client.Resolve(ctx, word)
	if err != nil {
		return nil, err
	}
	clusters, err := client.Clusters(ctx, id.Namespace)
	if clusters = slices.DeleteFunc(clusters, func(c api.PostgresCluster) bool { return c.Name != id.Name }); err == nil && len(clusters) == 0 {
		err = fmt.Errorf("there is no cluster %s; if Git declares it, pgkeel status or pgkeel doctor without a name says why", id)
	}
	return clusters, err
}

func served(deployment appsv1.Deployment) []string {
	for _, container := range deployment.Spec.Template.Spec.Containers {
		for _, arg := range container.Args {
			if list, ok := strings.CutPrefix(arg, "--namespaces="); ok {
				return strings.Split(list, ",")
			}
		}
	}
	return nil
}

func (g *gathering) namespace(ctx context.Context, name string) {
	if _, known := g.Namespaces[name]; known {
		return
	}
	core := g.client.CoreV1()
	pods, err := core.Pods(name).List(ctx, metav1.ListOptions{})
	if !g.got("pods", err) {
		return
	}
	n := Namespace{Pods: pods.Items}
	if claims, err := core.PersistentVolumeClaims(name).List(ctx, metav1.ListOptions{}); g.got("claims", err) {
		n.Claims = claims.Items
	}
	if events, err := core.Events(name).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning}); g.got("events", err) {
		// An instance's next pod has the same name, and none of the last one's troubles.
		n.Warnings = slices.DeleteFunc(events.Items, func(e corev1.Event) bool {
			return e.InvolvedObject.Kind == "Pod" && !slices.ContainsFunc(n.Pods, func(p corev1.Pod) bool { return p.UID == e.InvolvedObject.UID })
		})
		slices.SortFunc(n.Warnings, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	}
	g.Namespaces[name] = n
}

func (g *gathering) installation(ctx context.Context, deployment appsv1.Deployment, serves []string) {
	i := Installation{Namespace: deployment.Namespace, Serves: serves}
	g.namespace(ctx, i.Namespace)
	for _, volume := range deployment.Spec.Template.Spec.Volumes {
		if volume.Secret == nil {
			continue
		}
		if _, err := g.client.CoreV1().Secrets(i.Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			i.MissingSecrets = append(i.MissingSecrets, volume.Secret.SecretName)
		} else {
			g.got("secrets", err)
		}
	}
	for _, part := range []string{"heal", "sync"} {
		switch pod, err := g.leader(ctx, i.Namespace, part); {
		case !g.got("leases", err):
		case pod == "":
			i.Silent = append(i.Silent, part)
		case part == "sync":
			log, err := g.client.CoreV1().Pods(i.Namespace).GetLogs(pod, &corev1.PodLogOptions{Container: part, TailLines: new(int64(logLines))}).DoRaw(ctx)
			if err == nil {
				i.GitTrouble = gitTrouble(log)
			} else { // also when its node has just gone
				g.Unseen = append(g.Unseen, "the log of "+pod)
			}
		}
	}
	g.Installations = append(g.Installations, i)
}

// leader is the pod that keeps renewing the Lease of that part, if any.
func (g *gathering) leader(ctx context.Context, namespace, part string) (string, error) {
	var first time.Time
	for deadline := time.Now().Add(renewal); time.Now().Before(deadline); time.Sleep(renewal / 8) {
		lease, err := g.client.CoordinationV1().Leases(namespace).Get(ctx, controllerName+"-"+part, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
		if err != nil || lease.Spec.RenewTime == nil || lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" {
			continue
		}
		renewed := lease.Spec.RenewTime.Time
		if first.IsZero() {
			first = renewed
		}
		if time.Since(renewed).Abs() < renewal || !renewed.Equal(first) {
			pod, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "@")
			return pod, nil
		}
	}
	return "", nil
}

// gitTrouble reads the log of sync, which says when such trouble begins and when it ends.
func gitTrouble(log []byte) (trouble string) {
	for line := range bytes.Lines(log) {
		var entry struct{ Msg, Error string }
		if json.Unmarshal(line, &entry) != nil {
			continue
		}
		switch entry.Msg {
		case "trouble with Git":
			trouble = entry.Error
		case "Git works again", "leading":
			trouble = ""
		}
	}
	return trouble
}
