package objects

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// Credentials are a cluster's certificates and keyring. The zero value has none yet.
type Credentials struct {
	certificates pki.Certificates
	ring         keyring.Ring
	// authority and mount are the data of those two Secrets as last seen. Only a change in them is news: a cache
	// that is behind must not undo a step.
	authority, mount map[string][]byte

	// Awaited says what waits for a Secret of the user's. Due is when the certificates take their next step.
	Awaited []string
	Due     time.Time
}

// Found is what exists of the Secrets that matter to a cluster.
type Found struct {
	// Own are those that pgkeel made for it, by name. Taken are the names that it wants and others have.
	Own   map[string]*corev1.Secret
	Taken map[string]bool
	// Named looks up a Secret that the spec names, in the cluster's namespace. It is nil for none.
	Named func(name string) *corev1.Secret
}

// Renew works out the credentials that follow the last ones. It generates only what neither they nor a Secret have.
func (c Cluster) Renew(last Credentials, found Found, now time.Time) (next Credentials, err error) {
	next = last
	next.keep(c.Cluster, found.Own)
	g := &gathering{Cluster: c, Found: found}
	next.ring = g.ring(next.ring)

	wish := c.wish()
	var unusable error
	if own := c.Spec.TLS; own != nil {
		var data map[string][]byte
		if data, unusable = g.open(own.Secret); unusable == nil {
			wish.Custom, unusable = pki.ParseCustom(data, pki.Host(c.Cluster), now)
		}
		wish.Awaited = unusable != nil
	}
	next.Due, err = next.certificates.Renew(wish, now)
	if unusable != nil {
		g.await("the server certificate", c.Spec.TLS.Secret, unusable, next.certificates.Mount.Server.Cert != nil)
	}
	if early, ok := errors.AsType[pki.Early](unusable); ok && early.From.Before(next.Due) {
		next.Due = early.From
	}
	next.Awaited = g.awaited
	return next, err
}

// keep takes over what is usable of the cluster's own Secrets.
func (c *Credentials) keep(id names.Cluster, own map[string]*corev1.Secret) {
	isNews := func(name string, seen *map[string][]byte) bool {
		if own[name] == nil {
			return false
		}
		same := maps.EqualFunc(own[name].Data, *seen, bytes.Equal)
		*seen = own[name].Data
		return !same
	}
	if isNews(id.CASecret(), &c.authority) {
		if authorities, err := pki.ReadAuthorities(c.authority); err == nil {
			c.certificates.Authorities = authorities
		}
	}
	if isNews(id.TLSSecret(), &c.mount) {
		if mount, err := pki.ParseMount(c.mount); err == nil {
			c.certificates.Mount = mount
		}
	}
	if stored := own[id.PoolerSecret()]; stored != nil && c.certificates.Pooler.Cert == nil {
		mount, _ := pki.ParseMount(stored.Data) // one that is damaged is issued anew
		c.certificates.Pooler = mount.Member
	}
	if stored := own[id.Keyring()]; stored != nil && c.ring.Format == 0 {
		c.ring, _ = keyring.Parse(stored.Data[names.KeyRing]) // one that is damaged is gathered anew
	}
}

// wish has all the names by which a client may know the instances, and the pooler.
func (c Cluster) wish() pki.Wish {
	instances, pooler := []string{c.ReadWrite(), c.ReadOnly(), c.Read(), c.Headless(), "*." + c.Headless()}, []string{c.Pooler()}
	for _, name := range slices.Sorted(maps.Keys(c.Spec.Services)) {
		if c.Spec.Services[name].To == api.ReachPooler {
			pooler = append(pooler, name)
		} else {
			instances = append(instances, name)
		}
	}
	wish := pki.Wish{Cluster: c.Cluster, DNSNames: c.dnsNames(instances)}
	if c.Spec.Pooler != nil {
		wish.PoolerNames = c.dnsNames(pooler)
	}
	return wish
}

func (c Cluster) dnsNames(services []string) []string {
	var all, hosts []string
	for _, service := range services {
		qualified := service + "." + c.Namespace
		all = append(all, service, qualified, qualified+".svc", qualified+".svc.cluster.local")
		for host, wanted := range c.Spec.Services[service].Hosts {
			if wanted {
				hosts = append(hosts, host)
			}
		}
	}
	slices.Sort(hosts)
	return append(all, slices.Compact(hosts)...)
}
