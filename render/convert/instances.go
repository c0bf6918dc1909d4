package convert

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/names"
)

func (c *conversion) metadata() {
	for _, kind := range []string{"labels", "annotations"} {
		for _, entry := range c.old.root().at("metadata", kind).members() {
			if strings.Contains(entry.name(), "cnpg.io/") || strings.HasPrefix(entry.name(), "kubectl.kubernetes.io/") {
				entry.drop(Dropped, "it is meant for CloudNativePG or kubectl")
			} else {
				c.put(admit.Path{"metadata", kind, entry.name()}, entry.text(), entry)
			}
		}
	}
	inherited := c.spec.at("inheritedMetadata")
	c.carryEach(spec("labels"), inherited.at("labels"))
	c.carryEach(spec("secretLabels"), inherited.at("labels"))
	c.carryEach(spec("annotations"), inherited.at("annotations"))
	c.carryEach(spec("secretAnnotations"), inherited.at("annotations"))
}

func (c *conversion) instances() {
	instances := c.spec.at("instances")
	c.put(spec("instances"), cmp.Or(instances.number(), any(1)), instances)
	if hibernation := c.old.root().at("metadata", "annotations", "cnpg.io/hibernation"); hibernation.text() == "on" {
		c.set(spec("instances"), 0)
		instances.note(Check, "is 0, since the cluster hibernates")
	}
}

func (c *conversion) image() {
	at, catalog := spec("postgres", "image"), c.spec.at("imageCatalogRef")
	if !catalog.given() {
		if c.carry(at, c.spec.at("imageName")); !c.spec.at("imageName").given() {
			c.spec.at("imageName").note(Check, "it is left to the operator, and kubectl get cluster -o yaml shows which it chose")
		}
		return
	}
	catalog.take()
	major := catalog.at("major").text()
	if found, ok := c.named(catalog.at("kind").text(), catalog.at("name")); ok {
		found.root().at("spec").take()
		for _, entry := range found.root().at("spec", "images").members() {
			if entry.at("major").text() == major {
				c.carry(at, entry.at("image"))
				return
			}
		}
	}
	if c.put(at, "postgres:"+major, catalog) {
		catalog.note(Lost, "the catalog is not in the input, so the image is the stock one; a physical import needs the same libraries as the old")
	}
}

func (c *conversion) storage() {
	c.volume(spec("storage"), c.spec.at("storage"))
	if wal := c.spec.at("walStorage"); wal.given() {
		c.put(spec("storage", "wal"), admit.Document{}, wal)
		c.volume(spec("storage", "wal"), wal)
	}
}

func (c *conversion) volume(at admit.Path, from field) {
	// The short fields come last, since they override the template.
	c.carry(below(at, "size"), from.at("pvcTemplate", "resources", "requests", "storage"))
	c.carry(below(at, "class"), from.at("pvcTemplate", "storageClassName"))
	c.carry(below(at, "size"), from.at("size"))
	c.carry(below(at, "class"), from.at("storageClass"))
}

func (c *conversion) pods() {
	c.resources(spec("resources"), c.spec.at("resources"))
	c.carry(spec("priorityClassName"), c.spec.at("priorityClassName"))
	c.carry(spec("serviceAccountName"), c.spec.at("serviceAccountName"))
	if template := c.spec.at("serviceAccountTemplate"); template.given() {
		c.put(spec("serviceAccountName"), c.old.id.Name, template)
		template.drop(Lost, "pgkeel makes no ServiceAccount; declare "+c.old.id.Name+" yourself, with these labels and annotations")
	}
	for _, secret := range c.spec.at("imagePullSecrets").members() {
		c.put(spec("imagePullSecrets", secret.at("name").text()), true, secret)
	}
	for _, v := range c.spec.at("env").members() {
		secret, configMap := v.at("valueFrom", "secretKeyRef"), v.at("valueFrom", "configMapKeyRef")
		switch at := spec("env", v.at("name").text()); {
		case secret.given():
			c.put(at, pick(map[string]field{"secret": secret.at("name"), "key": secret.at("key")}), v)
		case configMap.given():
			c.put(at, pick(map[string]field{"configMap": configMap.at("name"), "key": configMap.at("key")}), v)
		case v.at("valueFrom").given():
			v.drop(Lost, "a variable holds a value, or a key of a Secret or ConfigMap")
		default:
			c.put(at, admit.Document{"value": v.at("value").text()}, v)
		}
	}
}

func (c *conversion) resources(at admit.Path, from field) {
	c.carryEach(below(at, "requests"), from.at("requests"))
	c.carryEach(below(at, "limits"), from.at("limits"))
}

// placement is for the instances and for the pooler.
func (c *conversion) placement(at admit.Path, from field) {
	c.carryEach(below(at, "nodeSelector"), from.at("nodeSelector"))
	for i, toleration := range from.at("tolerations").members() {
		name := cmp.Or(toleration.at("key").text(), "all")
		if c.has(below(at, "tolerations", name)) {
			name = fmt.Sprint(name, "-", i)
		}
		c.carry(below(at, "tolerations", name), toleration)
	}
}

func (c *conversion) affinity() {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	from, apart := c.spec.at("affinity"), spec("affinity", "podAntiAffinity")
	c.placement(spec(), from)
	c.carry(spec("affinity", "nodeAffinity"), from.at("nodeAffinity"))
	c.carry(spec("affinity", "podAffinity"), from.at("additionalPodAffinity"))
	c.carryEach(apart, from.at("additionalPodAntiAffinity"))

	kind, key, enabled := from.at("podAntiAffinityType"), from.at("topologyKey"), from.at("enablePodAntiAffinity")
	if enabled.is(false) || kind.text() != "required" {
		for _, f := range []field{enabled, kind, key} {
			f.drop(Dropped, "instances prefer separate nodes and zones")
		}
		return
	}
	found, _ := below(apart, required).Find(c.doc)
	terms, _ := found.([]any)
	c.put(below(apart, required), append(terms, admit.Document{
		"topologyKey":   cmp.Or(key.text(), "kubernetes.io/hostname"),
		"labelSelector": admit.Document{"matchLabels": admit.Document{names.LabelCluster: c.id().Name}},
	}), kind)
}
