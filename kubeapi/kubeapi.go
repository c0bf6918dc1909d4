// Package kubeapi owns the typed clients of the API groups that pgkeel uses. client-go's Clientset would link the
// clients of all the others too, and the program's pages are half of a controller's memory.
package kubeapi

import (
	"errors"

	apps "k8s.io/client-go/kubernetes/typed/apps/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	networking "k8s.io/client-go/kubernetes/typed/networking/v1"
	policy "k8s.io/client-go/kubernetes/typed/policy/v1"
	storage "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/rest"
)

// Interface is the part of a Clientset that pgkeel uses.
type Interface interface {
	AppsV1() apps.AppsV1Interface
	CoordinationV1() coordination.CoordinationV1Interface
	CoreV1() core.CoreV1Interface
	NetworkingV1() networking.NetworkingV1Interface
	PolicyV1() policy.PolicyV1Interface
	StorageV1() storage.StorageV1Interface
}

type clients struct {
	apps         *apps.AppsV1Client
	coordination *coordination.CoordinationV1Client
	core         *core.CoreV1Client
	networking   *networking.NetworkingV1Client
	policy       *policy.PolicyV1Client
	storage      *storage.StorageV1Client
}

// New returns clients that share their connections.
func New(config *rest.Config) (Interface, error) {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	var c clients
	var errs [6]error
	c.apps, errs[0] = apps.NewForConfigAndClient(config, shared)
	c.coordination, errs[1] = coordination.NewForConfigAndClient(config, shared)
	c.core, errs[2] = core.NewForConfigAndClient(config, shared)
	c.networking, errs[3] = networking.NewForConfigAndClient(config, shared)
	c.policy, errs[4] = policy.NewForConfigAndClient(config, shared)
	c.storage, errs[5] = storage.NewForConfigAndClient(config, shared)
	return c, errors.Join(errs[:]...)
}

func (c clients) AppsV1() apps.AppsV1Interface                         { return c.apps }
func (c clients) CoordinationV1() coordination.CoordinationV1Interface { return c.coordination }
func (c clients) CoreV1() core.CoreV1Interface                         { return c.core }
func (c clients) NetworkingV1() networking.NetworkingV1Interface       { return c.networking }
func (c clients) PolicyV1() policy.PolicyV1Interface                   { return c.policy }
func (c clients) StorageV1() storage.StorageV1Interface                { return c.storage }
