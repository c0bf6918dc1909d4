package kube

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pgkeel/pgkeel/policy/names"
)

// packed is an object as the caches hold it. Encoded, it takes a third of the memory, and a fleet's objects are read
// far too seldom for the decoding to count.
type packed struct {
	namespace, name, version string
	cluster                  names.Cluster
	encoded                  []byte
}

// GetObjectMeta is how a cache finds its key.
func (p *packed) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: p.namespace, Name: p.name, ResourceVersion: p.version}
}

// protobuf is what all the built-in kinds are.
type protobuf interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// pack is a cache's transform, which may be given its own result again.
func pack(resource schema.GroupVersionResource, object any) (_ any, err error) {
	if secret, ok := object.(*metav1.PartialObjectMetadata); ok {
		object = bare(secret)
	}
	meta, ok := object.(metav1.Object)
	if !ok {
		return object, nil
	}
	meta.SetManagedFields(nil) // half of an object
	p := &packed{namespace: meta.GetNamespace(), name: meta.GetName(), version: meta.GetResourceVersion(), cluster: clusterOf(resource, meta)}
	if custom, ok := object.(*unstructured.Unstructured); ok {
		p.encoded, err = custom.MarshalJSON()
	} else {
		p.encoded, err = object.(protobuf).Marshal()
	}
	p.encoded = slices.Clone(p.encoded) // without the room that its buffer had to spare
	return p, err
}

// unpack gives a copy of a cached object.
func unpack[T any](cached any) *T {
	object, encoded := new(T), cached.(*packed).encoded
	var err error
	if custom, ok := any(object).(*unstructured.Unstructured); ok {
		err = custom.UnmarshalJSON(encoded)
	} else {
		err = any(object).(protobuf).Unmarshal(encoded)
	}
	if err != nil {
		panic(err) // pack has encoded it
	}
	return object
}
