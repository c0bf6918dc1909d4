//go:build linux

package controller_test

import (
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/restmapper"

	"github.com/pgkeel/pgkeel/test/loopback"
	"github.com/pgkeel/pgkeel/test/need"
)

// plane is a real control plane with its clients.
type plane struct {
	*loopback.Plane
	kube    kubernetes.Interface
	dynamic dynamic.Interface
	// kinds knows the short names. It asks the server at its first use, which is after the CRD is there.
	kinds meta.RESTMapper
}

func startPlane(t *testing.T) *plane {
	need.Tool(t, "kube-apiserver")
	p := &plane{Plane: must(loopback.Start(t.Context(), t.TempDir()))}
	t.Cleanup(func() {
		if err := p.Stop(); err != nil {
			t.Error(err)
		}
	})
	p.kube, p.dynamic = kubernetes.NewForConfigOrDie(p.Config), dynamic.NewForConfigOrDie(p.Config)
	discovery := memory.NewMemCacheClient(p.kube.Discovery())
	p.kinds = restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovery), discovery, nil)
	must(p.Spawn(nil, "kube-controller-manager", "--kubeconfig", p.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=500", "--pvclaimbinder-sync-period=1s",
		"--controllers=garbagecollector,statefulset,deployment,replicaset,namespace,serviceaccount,persistentvolume-binder,pvc-protection,pv-protection,ephemeral-volume"))

	for _, class := range []*storagev1.StorageClass{
		{
			ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
			Provisioner: "disks.example.com", Parameters: map[string]string{"tier": "fast"}, AllowVolumeExpansion: new(true),
		},
		{
			ObjectMeta:  metav1.ObjectMeta{Name: "fixed"},
			Provisioner: "disks.example.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		},
	} {
		must(p.kube.StorageV1().StorageClasses().Create(t.Context(), class, metav1.CreateOptions{}))
	}
	return p
}

// await has a limit only so that a broken test ends. It looks ever less often, since most looks start a program.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(min(50*time.Millisecond+time.Since(start)/4, time.Second)) {
		if time.Since(start) > 2*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// must and check are for the set-up of a test, not for what it tests.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
