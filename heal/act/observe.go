package act

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// observation is a view, and the objects that it was made from, which writes are conditional on.
type observation struct {
	view        decide.View
	record      *corev1.ConfigMap
	service     *corev1.Service
	statefulSet *appsv1.StatefulSet
	pods        map[string]*corev1.Pod
}

// observe gives the cluster as it is now, or nil if there is none to look after.
func (k *keeper) observe(ctx context.Context) (*observation, error) {
	c, cached := k.cluster, k.cache.namespaces[k.cluster.Namespace]
	seen := &observation{
		record:      freshest(k.answers, c.Record(), lookup[corev1.ConfigMap](cached.configMaps, c.Namespace, c.Record())),
		service:     freshest(k.answers, c.ReadWrite(), lookup[corev1.Service](cached.services, c.Namespace, c.ReadWrite())),
		statefulSet: freshest(k.answers, c.Name, lookup[appsv1.StatefulSet](cached.statefulSets, c.Namespace, c.Name)),
		pods:        map[string]*corev1.Pod{},
	}
	accepted := lookup[corev1.ConfigMap](cached.configMaps, c.Namespace, c.Accepted())
	if fresh, err := decode[api.Accepted](accepted, names.KeyAccepted, api.AcceptedFormat); err == nil && complete(fresh.Spec) {
		k.accepted = &fresh
	}
	if k.accepted == nil || accepted == nil && seen.statefulSet == nil {
		return nil, nil
	}

	v := &seen.view
	v.Now, v.Accepted = time.Now().Round(0), *k.accepted
	var err1, err2 error
	v.Record, err1 = decode[record.Record](seen.record, names.KeyRecord, record.Format)
	v.Health, err2 = decode[api.Health](seen.record, names.KeyHealth, api.HealthFormat)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	if v.Record.After(k.remembered.Version) {
		k.remembered, k.acted = v.Record, v.Now
	}
	v.Remembered = k.remembered
	if service := seen.service; service != nil {
		v.Routed, _ = time.Parse(time.RFC3339Nano, service.Annotations[annotationRouted]) // it only times the failover
		v.Route = new(routeOf(service))
	}
	if set := seen.statefulSet; set != nil && set.Spec.Replicas != nil {
		v.Replicas = new(int(*set.Spec.Replicas))
	}

	pods, err := cached.pods.GetIndexer().ByIndex(byCluster, c.Name)
	for _, object := range pods {
		pod := object.(*corev1.Pod)
		if pod.Name == c.Pod(names.Ordinal(pod.Name)) {
			seen.pods[pod.Name] = freshest(k.answers, pod.Name, pod)
		}
	}
	k.agents.link(ctx, seen.pods, v.Settings().Timeout())
	for _, pod := range seen.pods {
		v.Pods = append(v.Pods, k.describe(pod, seen.statefulSet))
	}
	slices.SortFunc(v.Pods, func(a, b decide.Pod) int { return cmp.Compare(names.Ordinal(a.Name), names.Ordinal(b.Name)) })
	return seen, err
}

func routeOf(service *corev1.Service) decide.Route {
	term, _ := strconv.ParseUint(service.Annotations[names.AnnotationTerm], 10, 32) // none is term zero
	return decide.Route{Term: record.Term(term), Pod: service.Spec.Selector[names.LabelPod]}
}

func complete(spec api.Spec) bool {
	return spec.Instances != nil && spec.FailureTimeout != nil && spec.RebuildAfter != nil
}

// decode reads a stored document. One that is missing or mangled counts as lost, and is made again from what the
// agents hold. One of a later format is left alone.
func decode[T any](configMap *corev1.ConfigMap, key string, format int) (document T, err error) {
	if configMap == nil {
		return document, nil
	}
	text := []byte(configMap.Data[key])
	var header struct{ Format int }
	if json.Unmarshal(text, &header) == nil && header.Format > format {
		return document, fmt.Errorf("%s in %s has format %d, which needs a newer pgkeel", key, configMap.Name, header.Format)
	}
	var whole T
	if json.Unmarshal(text, &whole) == nil {
		document = whole
	}
	return document, nil
}
