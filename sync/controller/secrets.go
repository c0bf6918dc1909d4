package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

// vetSecrets refuses a spec that would write a connection Secret over someone else's.
func (p *pass) vetSecrets(next *accept.State) error {
	roles := next.Objects().Connections()
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		if p.kube.SecretTaken(p.id, name) {
			return taken(name, roles[name])
		}
	}
	return nil
}

func taken(secret, role string) error {
	return fmt.Errorf("%w; name it as the password of role %q, or give the role another connectionSecret", kube.Clash{Kind: "Secret", Name: secret}, role)
}

// applyPrivateSecrets renews the credentials, and writes the Secrets that no instance can start without.
func (p *pass) applyPrivateSecrets(ctx context.Context, live *live) error {
	cluster := p.state.Objects()
	if err := p.findSecrets(ctx, live, cluster.Connections()); err != nil {
		return err
	}
	var followed []string
	var unread error
	live.secrets.Named = func(name string) *corev1.Secret {
		secret, err := p.kube.Named(ctx, p.id, name)
		followed, unread = append(followed, name), cmp.Or(unread, err)
		return secret
	}
	credentials, err := cluster.Renew(p.memory.credentials, live.secrets, p.now)
	if p.kube.Follow(p.id, followed); cmp.Or(unread, err) != nil {
		return cmp.Or(unread, err)
	}
	p.memory.credentials = credentials
	p.queue.AddAfter(p.id, credentials.Due.Sub(p.now))

	for _, secret := range cluster.PrivateSecrets(credentials) {
		stored := live.secrets.Own[secret.Name]
		if err := kube.Secrets.Apply(ctx, p.kube, secret, stored); err != nil {
			return err
		}
		p.kube.RefreshMounts(p.id, stored, secret)
	}
	return nil
}

// findSecrets reads the rest of the cluster's Secrets: those that the spec asks for, and those left of earlier ones.
func (p *pass) findSecrets(ctx context.Context, live *live, roles map[string]string) error {
	for _, secret := range kube.Secrets.Owned(p.kube, p.id) {
		if _, read := live.secrets.Own[secret.Name]; !read {
			live.secrets.Own[secret.Name] = secret
		}
	}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		secret, err := kube.Secrets.Own(ctx, p.kube, p.id, name)
		if _, clash := errors.AsType[kube.Clash](err); clash {
			live.secrets.Taken[name] = true
			p.awaitName(taken(name, roles[name]))
		} else if err != nil {
			return err
		} else if secret != nil {
			live.secrets.Own[name] = secret
		}
	}
	return nil
}

func (p *pass) applyConnectionSecrets(ctx context.Context, live *live) (err error) {
	write, remove := p.state.Objects().ConnectionSecrets(p.memory.credentials, live.secrets)
	for _, secret := range write {
		err = cmp.Or(err, kube.Secrets.Apply(ctx, p.kube, secret, live.secrets.Own[secret.Name]))
	}
	for _, secret := range remove {
		err = cmp.Or(err, kube.Secrets.Delete(ctx, p.kube, secret))
	}
	return err
}
