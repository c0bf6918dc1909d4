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
	"github.com/pgkeel/pgkeel/test/lab/image"
)

const (
	// Release names the Helm release and its Deployment.
	Release = "pgkeel"
	// Replicas is how many controller pods there are.
	Replicas = 2

	controllerSelector = "app.kubernetes.io/name=pgkeel"
)

const restrictedNamespace = `apiVersion: v1
kind: Namespace
metadata:
  name: %s
  labels: {pod-security.kubernetes.io/enforce: restricted}
`

// Build is a chart and the image that goes with it.
type Build struct {
	// Chart is a folder or a package, and Image an archive.
	Chart, Image string
}

const packageSuffix = ".tgz"

// Packaged is the build of a chart that `make dist` wrote, with the image beside it.
func Packaged(chart string) (Build, error) {
	stem, ok := strings.CutSuffix(chart, packageSuffix)
	if !ok {
		return Build{}, fmt.Errorf("%s is not a packaged chart, whose name ends in %s", chart, packageSuffix)
	}
	return Build{Chart: chart, Image: stem + "-image.tar"}, nil
}

// install leaves an installed default site alone unless it is to reload. A named one always gets the latest build.
func (r *Rig) install(ctx context.Context, reload bool) error {
	_, err := r.Kube.AppsV1().Deployments(SystemNamespace).Get(ctx, Release, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && (reload || Site != ""):
		r.say("installing %s with Helm, and the image pgkeel:%s", filepath.Base(r.Build.Chart), r.Tag)
		replace := err == nil && reload
		if err = r.Install(ctx, r.Build); err == nil && replace {
			err = r.replacePods(ctx)
		}
	}
	if err != nil {
		return err
	}
	return r.AwaitRelease(ctx)
}

// Install installs a build or upgrades to it, and does not wait. Values are further ones for helm's --set.
func (r *Rig) Install(ctx context.Context, b Build, values ...string) error {
	name, _, err := image.Identify(b.Image)
	if err != nil {
		return err
	}
	if err := errors.Join(r.LoadOnce(ctx, b.Image), r.Apply(ctx, fmt.Sprintf(restrictedNamespace, Namespace))); err != nil {
		return err
	}
	args := []string{
		"upgrade", "--install", Release, b.Chart, "--namespace", SystemNamespace, "--create-namespace",
		"--set", "git.url=" + GitURL + ",git.branch=" + sourceBranch + ",git.path=" + Path + ",git.interval=1s",
		"--set", "namespaces={" + Namespace + "}",
	}
	if repository, tag, _ := strings.Cut(name, ":"); !strings.HasSuffix(b.Chart, packageSuffix) { // a package must know its own
		args = append(args, "--set", "image.repository="+repository+",image.tag="+tag)
	}
	if Site == "" {
		args = append(args, "--take-ownership", "--force-conflicts") // a named site may have brought the CRD
	} else {
		values = append([]string{"crd.install=false"}, values...)
		err = r.shareCRD(ctx)
	}
	if err != nil {
		return err
	}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	_, err = Output(r.Lab.Command(ctx, lab.Tool("helm"), args...))
	return err
}

// UninstallRelease uninstalls the chart, and does not wait.
func (r *Rig) UninstallRelease(ctx context.Context) error {
	_, err := Output(r.Lab.Command(ctx, lab.Tool("helm"), "uninstall", Release, "--namespace", SystemNamespace, "--ignore-not-found"))
	return err
}

// replacePods is for an image whose name has stayed the same, so that nothing else would.
func (r *Rig) replacePods(ctx context.Context) error {
	r.say("restarting the controllers and the databases")
	_, err := r.Kubectl(ctx, "delete", "pods", "--namespace", SystemNamespace, "--selector", controllerSelector, "--grace-period=1")
	if err != nil {
		return err
	}
	_, err = r.Kubectl(ctx, "delete", "pods", "--namespace", Namespace, "--selector", names.LabelCluster, "--grace-period=2")
	return err
}

// AwaitRelease waits until the controllers are those of the latest Install, and one leads.
func (r *Rig) AwaitRelease(ctx context.Context) error {
	if _, err := r.Kubectl(ctx, "rollout", "status", "deployment", Release, "--namespace", SystemNamespace, "--timeout", Long.String()); err != nil {
		return r.Explain(ctx, err)
	}
	return r.AwaitControllers(ctx)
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
