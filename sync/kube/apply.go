package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
)

const fieldManager = "pgkeel-sync"

// Apply makes an object what is wanted, and sends nothing if it is. Live is the object as it was read, or nil;
// if it has changed since, Apply fails with a conflict.
func (k Kind[T]) Apply(ctx context.Context, c *Client, want metav1.Object, live *T) error {
	return k.apply(ctx, c, want, live, nil)
}

// Try asks the API server whether Apply would succeed.
func (k Kind[T]) Try(ctx context.Context, c *Client, want metav1.Object, live *T) error {
	return k.apply(ctx, c, want, live, []string{metav1.DryRunAll})
}

// TryCreate asks the API server whether it would admit the object as a new one, also while the name is taken.
func (k Kind[T]) TryCreate(ctx context.Context, c *Client, want metav1.Object) error {
	manifest, err := withDigest(want)
	if err == nil {
		_, err = c.dynamic.Resource(k.resource).Namespace(want.GetNamespace()).Create(ctx, manifest, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%s %s: %w", k.name, want.GetName(), err)
	}
	return nil
}

func (k Kind[T]) apply(ctx context.Context, c *Client, want metav1.Object, live *T, dryRun []string) error {
	manifest, err := withDigest(want)
	if err != nil {
		return err
	}
	version := ""
	if live != nil {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
		if err != nil || k.matches(content, manifest.Object) {
			return err
		}
		version = any(live).(metav1.Object).GetResourceVersion()
	}
	resource := c.dynamic.Resource(k.resource).Namespace(want.GetNamespace())
	request := manifest.DeepCopy()
	request.SetResourceVersion(version)
	applied, err := resource.Apply(ctx, want.GetName(), request, metav1.ApplyOptions{FieldManager: fieldManager, Force: true, DryRun: dryRun})

	// Applying leaves what others have added to a list or a spec, and fails if that collides with what is wanted.
	// A patch replaces lists whole, and removes what it sets to null.
	if live != nil && (apierrors.IsInvalid(err) || err == nil && dryRun == nil && !k.matches(applied.Object, manifest.Object)) {
		if err == nil {
			request.SetResourceVersion(applied.GetResourceVersion())
			if k.exact() {
				nullStrays(request.Object["spec"], applied.Object["spec"])
			}
		}
		err = k.patch(ctx, c, want, request.Object, dryRun)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", k.name, want.GetName(), err)
	}
	return nil
}

// exact says that Kubernetes adds no default to a spec as pgkeel renders it, so that whatever is added is drift.
func (k Kind[T]) exact() bool { return k.name == api.KindCluster || k.name == NetworkPolicies.name }

// matches allows for the defaults of Kubernetes.
func (k Kind[T]) matches(live, want map[string]any) bool {
	for key, value := range want {
		switch {
		case key == "apiVersion" || key == "kind":
		case key == "spec" && k.exact() && !reflect.DeepEqual(live[key], value), !contains(live[key], value):
			return false
		}
	}
	return true
}

func contains(live, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range want {
			// A selector with a further key selects something else.
			if key == "selector" && !reflect.DeepEqual(fields[key], value) || !contains(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, want, contains)
	default:
		return live == want
	}
}

func nullStrays(want, live any) {
	wanted, isMap := want.(map[string]any)
	fields, _ := live.(map[string]any)
	for key := range fields {
		if value, ok := wanted[key]; ok {
			nullStrays(value, fields[key])
		} else if isMap {
			wanted[key] = nil
		}
	}
}

// withDigest lets a comparison see that a field is no longer wanted.
func withDigest(want metav1.Object) (*unstructured.Unstructured, error) {
	manifest, err := objects.Manifest(want)
	if err != nil {
		return nil, err
	}
	own := maps.Clone(manifest)
	if spec, ok := manifest["spec"].(map[string]any); ok {
		spec = maps.Clone(spec)
		// These are copied from the live StatefulSet, so a change in them calls for no write.
		delete(spec, "replicas")
		delete(spec, "volumeClaimTemplates")
		own["spec"] = spec
	}
	content, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(content)
	err = unstructured.SetNestedField(manifest, hex.EncodeToString(sum[:8]), "metadata", "annotations", names.AnnotationDigest)
	return &unstructured.Unstructured{Object: manifest}, err
}

func (k Kind[T]) patch(ctx context.Context, c *Client, object metav1.Object, change map[string]any, dryRun []string) error {
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	_, err = c.dynamic.Resource(k.resource).Namespace(object.GetNamespace()).
		Patch(ctx, object.GetName(), types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun})
	return err
}

// Annotate sets the pause annotation of a PostgresCluster, or removes it if reason is nil.
func (c *Client) Annotate(ctx context.Context, object *unstructured.Unstructured, reason *string) error {
	return Clusters.patch(ctx, c, object, map[string]any{"metadata": map[string]any{
		"resourceVersion": object.GetResourceVersion(),
		"annotations":     map[string]any{names.AnnotationPaused: reason},
	}}, nil)
}

// SetStatus replaces the status of a PostgresCluster, unless it already is that.
func (c *Client) SetStatus(ctx context.Context, object *unstructured.Unstructured, status api.Status) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	if err != nil || reflect.DeepEqual(object.Object["status"], content) {
		return err
	}
	object = object.DeepCopy()
	object.Object["status"] = content
	_, err = c.dynamic.Resource(Clusters.resource).Namespace(object.GetNamespace()).
		UpdateStatus(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}
