package act

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
)

// alarming are the reasons, besides those that end in Failed, that tell of something having gone wrong.
var alarming = []string{"Failover", "SingleCopy", "Rebuilding"}

// emit repeats the journal's new entries as Kubernetes Events, which nothing waits for.
func (k *keeper) emit(ctx context.Context, seen *observation, journal []api.Event) {
	if before := seen.view.Health.Journal; len(before) > 0 {
		journal = slices.DeleteFunc(slices.Clone(journal), func(e api.Event) bool { return !e.Time.After(before[len(before)-1].Time) })
	}
	set := seen.statefulSet
	if set == nil || len(journal) == 0 {
		return
	}
	time.AfterFunc(healthDelay, func() {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		subject := k.subject(ctx, set)
		for _, entry := range journal {
			if _, err := k.client.CoreV1().Events(set.Namespace).Create(ctx, eventFor(subject, entry), metav1.CreateOptions{}); err != nil {
				k.log.Warn("cannot create an Event", "error", err)
			}
		}
	})
}

// subject is the PostgresCluster, where people look. A cluster runs on without one, and then its StatefulSet serves.
func (k *keeper) subject(ctx context.Context, set *appsv1.StatefulSet) corev1.ObjectReference {
	var cluster metav1.PartialObjectMetadata
	stored, err := k.client.CoreV1().RESTClient().Get().SetHeader("Accept", "application/json").
		AbsPath("apis", api.GroupVersion, "namespaces", set.Namespace, api.ResourceCluster, set.Name).DoRaw(ctx)
	if err != nil || json.Unmarshal(stored, &cluster) != nil {
		return corev1.ObjectReference{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: set.Namespace, Name: set.Name, UID: set.UID}
	}
	return corev1.ObjectReference{APIVersion: api.GroupVersion, Kind: api.KindCluster, Namespace: set.Namespace, Name: set.Name, UID: cluster.UID}
}

func eventFor(subject corev1.ObjectReference, entry api.Event) *corev1.Event {
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: subject.Name + "."},
		InvolvedObject: subject, Source: corev1.EventSource{Component: fieldManager},
		Type: corev1.EventTypeNormal, Reason: entry.Reason, Message: entry.Text,
		Count: 1, FirstTimestamp: metav1.NewTime(entry.Time), LastTimestamp: metav1.NewTime(entry.Time),
	}
	if slices.Contains(alarming, entry.Reason) || strings.HasSuffix(entry.Reason, "Failed") {
		event.Type = corev1.EventTypeWarning
	}
	return event
}
