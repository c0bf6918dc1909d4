//go:build linux

package controller_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/pgkeel/pgkeel/policy/pki"
	"github.com/pgkeel/pgkeel/test/need"
)

// plane is a real control plane on loopback. It has no nodes, so pods are admitted but never run.
type plane struct {
	dir, kubeconfig string
	config          *rest.Config
	kube            kubernetes.Interface
	dynamic         dynamic.Interface
}

func startPlane(t *testing.T) *plane {
	p := &plane{dir: t.TempDir()}
	ports := freeAddresses(t, 3)
	etcd, peer := "http://"+ports[0].String(), "http://"+ports[1].String()
	p.spawn(t, "etcd", "--data-dir", filepath.Join(p.dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer)

	token := rand.Text()
	authority := must(pki.NewAuthority("test", time.Now()))
	serving := must(authority.Issue("apiserver", []string{"localhost"}, time.Now()))
	cert, key := p.write("tls.crt", serving.Cert), p.write("tls.key", serving.Key)
	p.spawn(t, "kube-apiserver", "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		fmt.Sprint("--secure-port=", ports[2].Port), "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file", cert, "--tls-private-key-file", key, "--authorization-mode=RBAC",
		"--token-auth-file", p.write("tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		"--service-account-issuer=test", "--service-account-key-file", cert, "--service-account-signing-key-file", key)

	p.kubeconfig = p.write("kubeconfig", must(clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {
			Server: "https://" + ports[2].String(), TLSServerName: "localhost", CertificateAuthorityData: authority.Cert,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	})))
	p.config = must(clientcmd.BuildConfigFromFlags("", p.kubeconfig))
	p.config.QPS = -1
	p.kube, p.dynamic = kubernetes.NewForConfigOrDie(p.config), dynamic.NewForConfigOrDie(p.config)
	await(t, "the API server", func() bool {
		return p.kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	p.spawn(t, "kube-controller-manager", "--kubeconfig", p.kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=500", "--pvclaimbinder-sync-period=1s",
		"--controllers=garbagecollector,statefulset,deployment,replicaset,namespace,serviceaccount,persistentvolume-binder,pvc-protection,pv-protection")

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

func (p *plane) write(name string, content []byte) string {
	name = filepath.Join(p.dir, name)
	check(os.WriteFile(name, content, 0o600))
	return name
}

func (p *plane) spawn(t *testing.T, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), need.Tool(t, program), args...)
	log := must(os.Create(filepath.Join(p.dir, program+".log")))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			t.Errorf("%s ended by itself:\n%s", program, must(os.ReadFile(log.Name())))
		}
		check(log.Close())
	})
}

func freeAddresses(t *testing.T, n int) []*net.TCPAddr {
	var addresses []*net.TCPAddr
	for range n {
		listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		defer listener.Close()
		addresses = append(addresses, listener.Addr().(*net.TCPAddr))
	}
	return addresses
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
