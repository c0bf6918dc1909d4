package rig

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
)

const (
	// Namespace holds every cluster.
	Namespace = "prod"
	// SystemNamespace holds the controller.
	SystemNamespace = "pgkeel-system"
	// Release names the Helm release and its Deployment.
	Release = "pgkeel"
	// Replicas is how many controller pods there are.
	Replicas = 2
	// Tag is that of the image pgkeel.
	Tag = "dev"

	controllerSelector = "app.kubernetes.io/name=pgkeel"
)

const restrictedNamespace = `apiVersion: v1
kind: Namespace
metadata:
  name: ` + Namespace + `
  labels: {pod-security.kubernetes.io/enforce: restricted}
`

func (r *Rig) image() string { return filepath.Join(r.Root, "dist", "pgkeel-image.tar") }

func (r *Rig) install(ctx context.Context, reload bool) error {
	_, err := r.Kube.AppsV1().Deployments(SystemNamespace).Get(ctx, Release, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = r.installChart(ctx)
	case err == nil && reload:
		err = r.reinstall(ctx)
	}
	if err != nil {
		return err
	}
	return r.AwaitControllers(ctx)
}

func (r *Rig) installChart(ctx context.Context) error {
	r.say("loading the image pgkeel:dev")
	if err := r.Lab.Load(ctx, r.image()); err != nil {
		return err
	}
	r.say("installing charts/pgkeel with Helm")
	return r.InstallRelease(ctx, Tag)
}

// InstallRelease installs or upgrades the chart with that tag of the image, and does not wait.
func (r *Rig) InstallRelease(ctx context.Context, tag string) error {
	if err := r.Apply(ctx, restrictedNamespace); err != nil {
		return err
	}
	_, err := Output(r.Lab.Command(ctx, lab.Tool("helm"), "upgrade", "--install", Release, filepath.Join(r.Root, "charts", "pgkeel"),
		"--namespace", SystemNamespace, "--create-namespace",
		"--set", "git.url="+GitURL+",git.branch="+sourceBranch+",git.path="+Path+",git.interval=1s",
		"--set", "namespaces={"+Namespace+"},image.repository=pgkeel,image.tag="+tag))
	return err
}

// UninstallRelease uninstalls the chart, and does not wait.
func (r *Rig) UninstallRelease(ctx context.Context) error {
	_, err := Output(r.Lab.Command(ctx, lab.Tool("helm"), "uninstall", Release, "--namespace", SystemNamespace))
	return err
}

// reinstall replaces the pods itself, because the image's name stays the same and nothing else would.
func (r *Rig) reinstall(ctx context.Context) error {
	if err := r.installChart(ctx); err != nil {
		return err
	}
	r.say("restarting the controllers and the databases")
	_, err := r.Kubectl(ctx, "delete", "pods", "--namespace", SystemNamespace, "--selector", controllerSelector, "--grace-period=1")
	if err != nil {
		return err
	}
	_, err = r.Kubectl(ctx, "delete", "pods", "--namespace", Namespace, "--selector", names.LabelCluster, "--grace-period=2")
	return err
}

// Controllers lists the controller's pods, each with its heal container.
func (r *Rig) Controllers(ctx context.Context) ([]Pod, error) {
	return r.Pods(ctx, SystemNamespace, controllerSelector, "heal")
}

// Leader is the controller that holds the lease of heal.
func (r *Rig) Leader(ctx context.Context) (Pod, error) { return r.LeaderOf(ctx, "heal") }

// LeaderOf is the controller whose container of that name, sync or heal, holds its lease.
func (r *Rig) LeaderOf(ctx context.Context, part string) (Pod, error) {
	lease, err := r.Kube.CoordinationV1().Leases(SystemNamespace).Get(ctx, "pgkeel-"+part, metav1.GetOptions{})
	if err != nil {
		return Pod{}, err
	}
	pods, err := r.Pods(ctx, SystemNamespace, controllerSelector, part)
	if err != nil {
		return Pod{}, err
	}
	for _, pod := range pods {
		if holder := lease.Spec.HolderIdentity; holder != nil && strings.HasPrefix(*holder, pod.Name) {
			return pod, nil
		}
	}
	return Pod{}, errors.New("no controller holds the lease " + lease.Name)
}

// AwaitControllers waits until every controller is ready and one leads.
func (r *Rig) AwaitControllers(ctx context.Context) error {
	return r.Await(ctx, "ready controllers", Long, func(ctx context.Context) error {
		pods, err := r.Controllers(ctx)
		if err != nil {
			return err
		}
		if err := AllReady(pods, Replicas); err != nil {
			return fmt.Errorf("controllers: %w", err)
		}
		_, err = r.Leader(ctx)
		return err
	})
}
