package objects

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Preview renders the manifests of a new cluster as far as that is possible without live facts. The Secrets
// show their keys, and no generated values.
func Preview(declared *api.PostgresCluster, agent Image) ([]map[string]any, error) {
	c := Cluster{Cluster: declared.ID(), Spec: declared.Spec, Agent: agent, Disks: Disks{Edition: 1, Volumes: map[string]Disk{}}}
	all := []metav1.Object{c.Mirror(declared.Labels, declared.Annotations)}
	for name, storage := range declared.Spec.Storage.Volumes() {
		class := Class{Name: storage.Class}
		if storage.Provisioner != "" {
			var err error
			if class, err = ChooseClass(storage, nil); err != nil {
				return nil, err
			}
		}
		c.Disks.Volumes[name] = Disk{Class: class, Size: storage.Size}
	}
	if class := c.Disks.Volumes[names.DataVolume].Class.Rendered; class != nil {
		all = append(all, class)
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
	all = append(all, c.Optional("pgkeel-system")...)

	manifests := make([]map[string]any, len(all))
	for i, object := range all {
		var err error
		if manifests[i], err = Manifest(object); err != nil {
			return nil, err
		}
	}
	return manifests, nil
}
