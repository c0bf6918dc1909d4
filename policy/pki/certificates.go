package pki

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	// Overlap is how long clients and standbys have an authority before PostgreSQL shows a certificate of its, and
	// after. Left to itself, a kubelet refreshes a mount within a minute and a half.
	Overlap = 2 * time.Minute
	// lastCall is how long before its end the user's certificate is given up, so that the way back has its overlap.
	lastCall = 2 * Overlap
)

// Certificates are all of one cluster's. The zero value has none yet.
type Certificates struct {
	Authorities Authorities
	Mount       Mount
	Pooler      Pair
	// moved is when Mount.Clients last grew, or the certificate shown went to another of them. It is not stored:
	// a new leader waits afresh.
	moved time.Time
}

// Wish is what the certificates are to be.
type Wish struct {
	Cluster names.Cluster
	// DNSNames are those of the instances, and PoolerNames those of the pooler, if there is one.
	DNSNames, PoolerNames []string
	// Custom is the user's certificate. Awaited says that the spec names one which cannot be had.
	Custom  *Custom
	Awaited bool
}

// Renew makes what is missing, takes the steps that are due, and says when the next is.
func (c *Certificates) Renew(wish Wish, now time.Time) (time.Time, error) {
	due, err := c.Authorities.renew("pgkeel "+wish.Cluster.Name, now)
	if err != nil {
		return due, err
	}
	c.Mount.Authorities = c.Authorities.Bundle()
	if c.Mount.Member, err = c.reissue(c.Mount.Member, names.MemberIdentity, wish.DNSNames, now); err != nil {
		return due, err
	}
	due = earlier(due, c.Mount.Member.end().Add(-Notice))
	if wish.PoolerNames == nil {
		c.Pooler = Pair{}
	} else if c.Pooler, err = c.reissue(c.Pooler, names.PoolerIdentity, wish.PoolerNames, now); err != nil {
		return due, err
	} else {
		due = earlier(due, c.Pooler.end().Add(-Notice))
	}

	want := Custom{Authorities: c.Mount.Authorities}
	if wish.Custom != nil {
		want = *wish.Custom
	} else if wish.Awaited && c.Mount.Server.lasts(now.Add(lastCall)) {
		want = Custom{Pair: c.Mount.Server, Authorities: c.Mount.Clients}
	}
	if want.Cert != nil {
		due = earlier(due, want.end().Add(-lastCall))
	}
	if c.show(want, now) {
		due = earlier(due, c.moved.Add(Overlap))
	}
	return due, nil
}

// reissue keeps a certificate for as long as it has time left, those names and the signer's signature.
func (c *Certificates) reissue(pair Pair, identity string, dnsNames []string, now time.Time) (Pair, error) {
	if chain := parseCerts(pair.Cert); chain != nil && pair.lasts(now.Add(Notice)) && slices.Equal(chain[0].DNSNames, dnsNames) &&
		chain[0].CheckSignatureFrom(parseCerts(c.Authorities.Signer.Cert)[0]) == nil {
		return pair, nil
	}
	signer, err := ParseAuthority(c.Authorities.Signer)
	if err != nil {
		return pair, err
	}
	return signer.Issue(identity, dnsNames, now)
}

// PoolerMount is Mount with the pooler's certificate, which may not replicate, in place of the members'.
func (c *Certificates) PoolerMount() Mount {
	mount := c.Mount
	mount.Member = c.Pooler
	return mount
}

// show moves towards the certificate that is wanted: its authorities join the others, then it is shown, then the
// others go. It says whether a step is left.
func (c *Certificates) show(want Custom, now time.Time) (more bool) {
	m := &c.Mount
	if m.Clients == nil { // nobody has seen another
		m.Server, m.Clients = want.Pair, want.Authorities
	}
	shown, trusted := m.Server.Equal(want.Pair), covers(m.Clients, want.Authorities)
	alone := covers(want.Authorities, m.Clients)
	switch {
	case !trusted:
		m.Clients, c.moved = Join(m.Clients, want.Authorities), now
	case shown && alone:
		if c.moved.IsZero() {
			c.moved = now.Add(-Overlap)
		}
		return false
	case c.moved.IsZero():
		c.moved = now
	case now.Before(c.moved.Add(Overlap)):
	case shown || alone:
		m.Server, m.Clients = want.Pair, want.Authorities
		return false
	default:
		m.Server, c.moved = want.Pair, now
	}
	return true
}
