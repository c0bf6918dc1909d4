package objects

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
)

// Preview renders the manifests of a new cluster as far as that is possible without live facts. The Secrets
// show their keys, and no generated values.
func Preview(declared *api.PostgresCluster, agent Image) ([]map[string]any, error) {
	c := Cluster{Cluster: declared.ID(), Spec: declared.Spec, Agent: agent, Class: declared.Spec.Storage.Class}
	all := []metav1.Object{c.Mirror(declared.Labels, declared.Annotations)}
	if declared.Spec.Storage.Provisioner != "" {
		class, err := ChooseClass(declared.Spec.Storage, nil)
		if err != nil {
			return nil, err
		}
		c.Class, all = class.Name, append(all, class.Rendered)
	}
	for _, secret := range c.Secrets(Credentials{}) {
		for key := range secret.Data {
			secret.Data[key] = []byte{}
		}
		all = append(all, secret)
	}
	for _, service := range c.Services() {
		all = append(all, service)
	}
	all = append(all, c.Budget(), c.StatefulSet(nil))

	manifests := make([]map[string]any, len(all))
	for i, object := range all {
		var err error
		if manifests[i], err = Manifest(object); err != nil {
			return nil, err
		}
	}
	return manifests, nil
}
