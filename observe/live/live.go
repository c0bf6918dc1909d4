// Package live owns a person's way to a running installation: the Kubernetes API, with their own kubeconfig.
package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pgkeel/pgkeel/kubeapi"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// ErrNotInstalled says that Kubernetes does not know the kind PostgresCluster.
var ErrNotInstalled = errors.New("this Kubernetes cluster has no kind " + api.KindCluster)

// Options choose a Kubernetes cluster as kubectl's flags of the same names do.
type Options struct{ Kubeconfig, Context string }

// Client is the API as that person sees it.
type Client struct {
	kubeapi.Interface
	config   *rest.Config
	clusters dynamic.NamespaceableResourceInterface
	// home is the namespace of the kubeconfig's context.
	home string
}

// Open reads the kubeconfig.
func Open(o Options) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig; set KUBECONFIG, or give --kubeconfig")
	} else if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	home, _, err1 := loader.Namespace()
	typed, err2 := kubeapi.New(config)
	untyped, err3 := dynamic.NewForConfig(config)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	resource := schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: api.ResourceCluster}
	return &Client{Interface: typed, config: config, clusters: untyped.Resource(resource), home: home}, nil
}

// Clusters lists those of a namespace. With "" it lists all, or for someone who may not, those of their context.
func (c *Client) Clusters(ctx context.Context, namespace string) ([]api.PostgresCluster, error) {
	list, err := c.clusters.Namespace(namespace).List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsForbidden(err) && namespace == "":
		return c.Clusters(ctx, c.home)
	case apierrors.IsNotFound(err):
		return nil, ErrNotInstalled
	case err != nil:
		return nil, err
	}
	clusters := make([]api.PostgresCluster, len(list.Items))
	for i, item := range list.Items {
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &clusters[i]) != nil {
			// A spec that cannot even be read has been refused, and the status says why.
			delete(item.Object, "spec")
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &clusters[i]); err != nil {
				return nil, fmt.Errorf("read %s/%s: %w", item.GetNamespace(), item.GetName(), err)
			}
		}
	}
	return clusters, nil
}

// Resolve finds the cluster that is meant by "prod/shop", or by "shop" where only one has that name.
func (c *Client) Resolve(ctx context.Context, word string) (names.Cluster, error) {
	if namespace, name, full := strings.Cut(word, "/"); full {
		if namespace == "" || name == "" {
			return names.Cluster{}, fmt.Errorf("%s names no cluster; write namespace/name", word)
		}
		return names.Cluster{Namespace: namespace, Name: name}, nil
	}
	found, err := c.Clusters(ctx, "")
	switch found = slices.DeleteFunc(found, func(cluster api.PostgresCluster) bool { return cluster.Name != word }); {
	case err != nil:
		return names.Cluster{}, err
	case len(found) == 0:
		return names.Cluster{}, errors.New("there is no cluster " + word)
	case len(found) > 1:
		return names.Cluster{}, fmt.Errorf("%s could be %s or %s; give its namespace too", word, found[0].ID(), found[1].ID())
	}
	return found[0].ID(), nil
}
