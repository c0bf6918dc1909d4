package kube

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
)

// otherSecrets are those without pgkeel's label. Only their names and versions are cached.
var otherSecrets = Kind[metav1.PartialObjectMetadata]{"Secret", schema.GroupVersionResource{Resource: "other secrets"}}

// named holds the Secrets that specs name, and no others.
type named struct {
	mu        sync.Mutex
	secrets   map[cache.ObjectName]*namedSecret
	byCluster map[names.Cluster][]string
}

type namedSecret struct {
	clusters map[names.Cluster]bool

	// mu lets one cluster fetch for all that share the Secret.
	mu sync.Mutex
	// version is the one that the cache showed when the Secret was fetched.
	version string
	secret  *corev1.Secret
}

// Named returns a Secret of the cluster's namespace, or nil. Its changes wake the cluster from now on, until Follow
// says otherwise. The API server is asked once for each change.
func (c *Client) Named(ctx context.Context, id names.Cluster, name string) (*corev1.Secret, error) {
	entry := c.named.add(id, name)
	if secret := Secrets.Cached(c, id.Namespace, name); secret != nil {
		return secret, nil
	}
	entry.mu.Lock()
	defer entry.mu.Unlock()
	switch seen := otherSecrets.Cached(c, id.Namespace, name); {
	case seen == nil:
		entry.secret, entry.version = nil, ""
	case seen.ResourceVersion != entry.version:
		secret, err := Secrets.Fresh(ctx, c, id.Namespace, name)
		if err != nil {
			return nil, err
		}
		entry.secret, entry.version = secret, seen.ResourceVersion
	}
	return entry.secret, nil
}

// Follow lets go of the Secrets that the cluster has named, but for these.
func (c *Client) Follow(id names.Cluster, secrets []string) {
	n := &c.named
	n.mu.Lock()
	defer n.mu.Unlock()
	n.byCluster[id] = slices.DeleteFunc(n.byCluster[id], func(name string) bool {
		if slices.Contains(secrets, name) {
			return false
		}
		key := cache.NewObjectName(id.Namespace, name)
		if delete(n.secrets[key].clusters, id); len(n.secrets[key].clusters) == 0 {
			delete(n.secrets, key)
		}
		return true
	})
	if len(n.byCluster[id]) == 0 {
		delete(n.byCluster, id)
	}
}

// SecretTaken says whether the caches know a Secret of that name that pgkeel did not make for the cluster.
func (c *Client) SecretTaken(id names.Cluster, name string) bool {
	if secret := Secrets.Cached(c, id.Namespace, name); secret != nil {
		return !objects.Owned(id, secret)
	}
	other := otherSecrets.Cached(c, id.Namespace, name)
	return other != nil && !objects.Owned(id, other)
}

func (n *named) add(id names.Cluster, name string) *namedSecret {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := cache.NewObjectName(id.Namespace, name)
	if n.secrets[key] == nil {
		n.secrets[key] = &namedSecret{clusters: map[names.Cluster]bool{}}
	}
	entry := n.secrets[key]
	if !entry.clusters[id] {
		entry.clusters[id], n.byCluster[id] = true, append(n.byCluster[id], name)
	}
	return entry
}

// by returns the clusters that name the Secret.
func (n *named) by(secret cache.ObjectName) []names.Cluster {
	n.mu.Lock()
	defer n.mu.Unlock()
	if entry := n.secrets[secret]; entry != nil {
		return slices.Collect(maps.Keys(entry.clusters))
	}
	return nil
}

// bare keeps next to nothing of someone else's Secret: kubectl apply copies its data into an annotation.
func bare(secret *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
	kept := metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, ResourceVersion: secret.ResourceVersion}
	if owner, ok := secret.Annotations[names.AnnotationOwner]; ok {
		kept.Annotations = map[string]string{names.AnnotationOwner: owner}
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: kept}
}
