package convert

import (
	"cmp"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bouncer"
	"github.com/pgkeel/pgkeel/policy/origin"
)

func (c *conversion) services() {
	if secret := c.spec.at("certificates", "serverTLSSecret"); secret.given() {
		c.put(spec("tls"), admit.Document{"secret": secret.text()}, secret)
	}
	for _, extra := range c.spec.at("managed", "services", "additional").members() {
		template := extra.at("serviceTemplate")
		c.service(template.at("metadata", "name").text(), api.Reach(extra.at("selectorType").text()), template, extra)
	}
}

// service keeps the source ranges in one part with the Service, so that losing them cannot open it.
func (c *conversion) service(name string, to api.Reach, template, from field) {
	at, service := spec("services", name), pick(map[string]field{"type": template.at("spec", "type")})
	service["to"] = string(to)
	if ranges := template.at("spec", "loadBalancerSourceRanges"); ranges.given() {
		service["sourceRanges"] = setOf(ranges)
	}
	if c.put(at, service, from) {
		c.carryEach(below(at, "labels"), template.at("metadata", "labels"))
		c.carryEach(below(at, "annotations"), template.at("metadata", "annotations"))
	}
}

// pooler makes the first Pooler of the primary the cluster's. Every Pooler's name stays that of a Service.
func (c *conversion) pooler() {
	for _, from := range c.companions("Pooler") {
		to := api.ReachPooler
		switch reach := api.Reach(cmp.Or(from.at("type").text(), string(api.ReachPrimary))); {
		case reach != api.ReachPrimary:
			to = reach
			from.drop(Lost, "pgkeel pools for the primary only, so this Service leads straight to the instances")
		case c.has(spec("pooler")):
			from.drop(Lost, "a cluster has one pooler, so this Service leads to the first")
		default:
			c.pgbouncer(from)
		}
		if name := from.object.id.Name; name != c.id().Pooler() {
			c.service(name, to, from.at("serviceTemplate"), from)
		}
	}
}

func (c *conversion) pgbouncer(from field) {
	at, own, pod := spec("pooler"), from.at("pgbouncer"), from.at("template", "spec")
	c.put(at, admit.Document{}, from)
	c.put(below(at, "mode"), cmp.Or(own.at("poolMode").text(), bouncer.Session), own.at("poolMode"))
	c.put(below(at, "instances"), cmp.Or(from.at("instances").number(), any(1)), from.at("instances"))
	c.carryEach(below(at, "parameters"), own.at("parameters"))
	c.carryEach(below(at, "labels"), from.at("template", "metadata", "labels"))
	c.carryEach(below(at, "annotations"), from.at("template", "metadata", "annotations"))
	c.placement(at, pod)
	if c.PoolerImage != "" {
		c.put(below(at, "image"), c.PoolerImage, from)
	}
	c.carry(below(at, "image"), own.at("image"))
	for _, container := range pod.at("containers").members() {
		if container.at("name").text() != "pgbouncer" {
			container.drop(Lost, "pgkeel's pods take no further containers")
			continue
		}
		c.carry(below(at, "image"), container.at("image"))
		c.resources(below(at, "resources"), container.at("resources"))
	}
	if !c.has(below(at, "image")) {
		from.note(Check, "it leaves its image to the operator; give --pooler-image")
	}
}

// firstData has the new cluster follow the old with the certificate of its standbys, and wait for its Services' names.
func (c *conversion) firstData() {
	old := c.old.id
	if c.ImportSuffix == "" {
		c.old.root().note(Check, "this cluster starts empty, and cannot run beside the old one, whose names it has; to take over the data, give --import")
		return
	}
	certificates := c.spec.at("certificates")
	from := admit.Document{
		"method": string(origin.Physical), "host": old.ReadWrite(), "user": "streaming_replica",
		"certificate": cmp.Or(certificates.at("replicationTLSSecret").text(), old.Name+"-replication"),
		"ca":          admit.Document{"secret": cmp.Or(certificates.at("serverCASecret").text(), old.CASecret())},
	}
	if certificates.at("serverTLSSecret").given() {
		from["sslMode"] = "verify-ca" // a certificate of the user's need not hold the Service's short name
	}
	c.put(spec("import"), from, c.spec)
	for name, to := range map[string]api.Reach{old.ReadWrite(): api.ReachPrimary, old.ReadOnly(): api.ReachStandbys, old.Read(): api.ReachAll} {
		c.set(spec("services", name), admit.Document{"to": string(to)})
	}
}
