package act

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	fieldManager = "pgkeel-heal"
	// annotationRouted is when the read-write Service was last routed.
	annotationRouted = "pgkeel.dev/routed"
)

// take carries an action out, and looks again at once if it worked.
func (k *keeper) take(ctx context.Context, seen *observation, action decide.Action) (err error) {
	var what string
	switch a := action.(type) {
	case decide.Swap:
		what, err = fmt.Sprintf("record %s: %s", a.Record.Version, a.Why), k.store(ctx, seen, a.Record, a.Health(seen.view))
	case decide.Route:
		what, err = fmt.Sprintf("route to %s in term %d", a.Pod, a.Term), k.route(ctx, seen.service, a)
	case decide.Scale:
		what, err = fmt.Sprintf("scale to %d", a.Replicas), k.scale(ctx, seen, a)
	case decide.Label:
		what, err = fmt.Sprintf("label %s %q", a.Pod, a.Role), k.label(ctx, seen.pods[a.Pod], a.Role)
	case decide.Restart:
		what = fmt.Sprintf("restarting %s: %s", a.Pod, a.Why)
		err = k.restart(ctx, seen, a.Pod, api.Event{Reason: "Restarting", Text: what})
	case decide.Try:
		what, err = "try the new image in "+a.Pod, k.try(ctx, seen, a.Pod)
	case decide.Discard:
		what = fmt.Sprintf("rebuilding %s on a new volume: %s", a.Pod, a.Why)
		err = k.discard(ctx, seen, a, api.Event{Reason: "Rebuilding", Text: what})
	}
	if err == nil {
		k.log.Info(what, "took", time.Since(seen.view.Now).Round(100*time.Microsecond).String())
		k.wake()
	}
	return err
}

// store is the compare-and-swap: it fails unless the record's ConfigMap is still the one that was seen.
func (k *keeper) store(ctx context.Context, seen *observation, r record.Record, health api.Health) error {
	recordText, err1 := json.Marshal(r)
	healthText, err2 := json.Marshal(health)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	next := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: k.cluster.Record(), Labels: map[string]string{names.LabelCluster: k.cluster.Name}},
		Data:       map[string]string{names.KeyRecord: string(recordText), names.KeyHealth: string(healthText)},
	}
	configMaps := k.client.CoreV1().ConfigMaps(k.cluster.Namespace)
	var err error
	if seen.record == nil {
		next, err = configMaps.Create(ctx, next, metav1.CreateOptions{FieldManager: fieldManager})
	} else {
		next.UID, next.ResourceVersion = seen.record.UID, seen.record.ResourceVersion
		next, err = configMaps.Update(ctx, next, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if apierrors.IsAlreadyExists(err) {
		// A record that has lost its label never reaches the watch. Anything else of that name is not pgkeel's.
		if present, missing := configMaps.Get(ctx, k.cluster.Record(), metav1.GetOptions{}); missing == nil && present.Data[names.KeyRecord] != "" {
			k.answers.keep(present)
		}
	}
	if err != nil {
		return err
	}
	k.answers.keep(next)
	k.emit(context.WithoutCancel(ctx), seen, health.Journal)
	return nil
}

func (k *keeper) route(ctx context.Context, seen *corev1.Service, route decide.Route) error {
	service, err := k.point(ctx, seen, route)
	if err == nil {
		k.answers.keep(service)
	}
	return err
}

// point writes the selector and the term together, on the Service that was seen to have no later term.
func (k *keeper) point(ctx context.Context, seen *corev1.Service, route decide.Route) (*corev1.Service, error) {
	service := seen.DeepCopy()
	service.Spec.Selector = k.selector(route)
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, names.AnnotationTerm, fmt.Sprint(route.Term))
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, annotationRouted, time.Now().UTC().Format(time.RFC3339Nano))
	return k.client.CoreV1().Services(k.cluster.Namespace).Update(ctx, service, metav1.UpdateOptions{FieldManager: fieldManager})
}

func (k *keeper) selector(route decide.Route) map[string]string {
	return map[string]string{names.LabelCluster: k.cluster.Name, names.LabelPod: route.Pod}
}

func (k *keeper) scale(ctx context.Context, seen *observation, scale decide.Scale) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, seen.statefulSet.ResourceVersion, scale.Replicas)
	set, err := k.client.AppsV1().StatefulSets(k.cluster.Namespace).Patch(ctx, k.cluster.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if err == nil {
		k.answers.keep(set)
	}
	return err
}

func (k *keeper) label(ctx context.Context, pod *corev1.Pod, role string) error {
	labels := map[string]any{names.LabelRole: nil, names.LabelServing: nil}
	if role != "" {
		labels = map[string]any{names.LabelRole: role, names.LabelServing: "true"}
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": pod.ResourceVersion, "labels": labels}})
	if err != nil {
		return err
	}
	pod, err = k.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if err == nil {
		k.answers.keep(pod)
	}
	return err
}

// note journals an event, unless this is another attempt at it. As a swap, it also shows that the view was not behind the record.
func (k *keeper) note(ctx context.Context, seen *observation, event api.Event) error {
	health := seen.view.Health
	if n := len(health.Journal); n == 0 || health.Journal[n-1].Text != event.Text || time.Since(health.Journal[n-1].Time) > time.Minute {
		health = decide.Note(health, event, seen.view.Now)
	}
	return k.store(ctx, seen, seen.view.Record, health)
}

func (k *keeper) restart(ctx context.Context, seen *observation, pod string, event api.Event) error {
	if err := k.note(ctx, seen, event); err != nil {
		return err
	}
	return k.deletePod(ctx, seen.pods[pod], nil)
}

// discard deletes the claims first: they stay until their pod has gone, so the next pod cannot take them again.
func (k *keeper) discard(ctx context.Context, seen *observation, discard decide.Discard, event api.Event) error {
	if err := k.note(ctx, seen, event); err != nil {
		return err
	}
	for _, claim := range k.claims(discard.Pod) {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &claim.UID}}
		if err := k.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Delete(ctx, claim.Name, options); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	var grace *int64
	if discard.Force {
		grace = new(int64(0))
	}
	return k.deletePod(ctx, seen.pods[discard.Pod], grace)
}

func (k *keeper) deletePod(ctx context.Context, pod *corev1.Pod, grace *int64) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: grace, Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	deleted := &corev1.Pod{}
	err := k.client.CoreV1().RESTClient().Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(&options).Do(ctx).Into(deleted)
	if err == nil {
		k.answers.keep(deleted)
	}
	return err
}
