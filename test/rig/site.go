package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/test/lab"
)

// A site is one installation with its namespaces and its repository. Several can share a lab.
var (
	// Site is this process's, from PGKEEL_SITE. The default site has no name.
	Site = os.Getenv("PGKEEL_SITE")
	// Namespace holds every cluster.
	Namespace = siteName("prod", "")
	// SystemNamespace holds the controller.
	SystemNamespace = siteName("pgkeel-system", "-system")
	// GitURL is the repository as pods reach it.
	GitURL = "http://" + gitAddress + "/" + repository

	repository = siteName("fleet.git", ".git")
)

func siteName(usual, suffix string) string {
	if Site == "" {
		return usual
	}
	return Site + suffix
}

func checkSite() error {
	taken := regexp.MustCompile(`^(prod|pgkeel|fleet|default|kube)$`)
	if !regexp.MustCompile(`^([a-z][a-z0-9]{0,15})?$`).MatchString(Site) || taken.MatchString(Site) {
		return fmt.Errorf("PGKEEL_SITE is %q: it must be up to 16 small letters and digits, and not prod, pgkeel, fleet, default or kube", Site)
	}
	return nil
}

// CRD is the file of the checkout's custom resource definition.
func (r *Rig) CRD() string {
	return filepath.Join(r.Root, "charts", "pgkeel", "files", "pgkeel.dev_postgresclusters.yaml")
}

// shareCRD applies the checkout's CRD, which a named site's release must not own.
func (r *Rig) shareCRD(ctx context.Context) error {
	_, err := r.Kubectl(ctx, "apply", "--server-side", "--force-conflicts", "--filename", r.CRD())
	return err
}

// Raze removes all that Kubernetes holds of the site: release, namespaces and volumes. Git and the bucket stay.
func (r *Rig) Raze(ctx context.Context) error {
	if err := r.UninstallRelease(ctx); err != nil {
		return err
	}
	if _, err := r.Kubectl(ctx, "delete", "namespace", SystemNamespace, Namespace, "--ignore-not-found", "--timeout", Long.String()); err != nil {
		return err
	}
	volumes := r.Kube.CoreV1().PersistentVolumes()
	return r.Await(ctx, "the site's volumes to go", Long, func(ctx context.Context) error {
		list, err := volumes.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, v := range list.Items {
			if claim := v.Spec.ClaimRef; claim != nil && claim.Namespace == Namespace && v.Annotations["pv.kubernetes.io/provisioned-by"] == lab.Provisioner {
				patch := fmt.Appendf(nil, `{"spec": {"persistentVolumeReclaimPolicy": %q}}`, corev1.PersistentVolumeReclaimDelete)
				_, failure := volumes.Patch(ctx, v.Name, types.MergePatchType, patch, metav1.PatchOptions{})
				err = errors.Join(err, failure, fmt.Errorf("%s is still there", v.Name))
			}
		}
		return err
	})
}

// RemoveSite removes the site from the lab that is up, with its repository.
func RemoveSite(ctx context.Context, o Options) error {
	if _, err := lab.Attach(); err != nil {
		return err
	}
	o.Bare = true
	r, err := Open(ctx, o)
	if err != nil {
		return err
	}
	if err := r.Raze(ctx); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(r.Git.Clone), os.RemoveAll(r.Git.bare))
}
