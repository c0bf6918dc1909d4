package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
)

// annotationOptional marks an object that is deleted once the spec no longer asks for it. It holds the object's
// name, so that a copy which someone has made is left alone.
const annotationOptional = "pgkeel.dev/optional"

// ApplyOptional makes a cluster's optional objects exactly those that are wanted. It returns the names that others
// have, and goes on past them and past any failure.
func (c *Client) ApplyOptional(ctx context.Context, id names.Cluster, want []metav1.Object) (clashes []Clash, err error) {
	for _, converge := range []func(context.Context, *Client, names.Cluster, []metav1.Object) ([]Clash, error){
		NetworkPolicies.converge, Secrets.converge, ConfigMaps.converge, Services.converge, Deployments.converge, Budgets.converge,
	} {
		taken, failure := converge(ctx, c, id, want)
		clashes, err = append(clashes, taken...), cmp.Or(err, failure)
	}
	return clashes, err
}

// converge is ApplyOptional for those of one kind.
func (k Kind[T]) converge(ctx context.Context, c *Client, id names.Cluster, all []metav1.Object) (clashes []Clash, err error) {
	var wanted []string
	for _, want := range all {
		if _, ofKind := any(want).(*T); !ofKind {
			continue
		}
		wanted = append(wanted, want.GetName())
		failure := k.applyOptional(ctx, c, id, want)
		if clash, ok := errors.AsType[Clash](failure); ok {
			clashes = append(clashes, clash)
		} else {
			err = cmp.Or(err, failure)
		}
	}
	for _, live := range k.Owned(c, id) {
		object := any(live).(metav1.Object)
		if name := object.GetName(); object.GetAnnotations()[annotationOptional] == name && !slices.Contains(wanted, name) {
			err = cmp.Or(err, k.Delete(ctx, c, live))
		}
	}
	return clashes, err
}

func (k Kind[T]) applyOptional(ctx context.Context, c *Client, id names.Cluster, want metav1.Object) error {
	live, err := k.Own(ctx, c, id, want.GetName())
	if err != nil {
		return err
	}
	want.GetAnnotations()[annotationOptional] = want.GetName()
	if err := k.Apply(ctx, c, want, live); err != nil {
		return err
	}
	c.RefreshMounts(id, live, want)
	return nil
}
