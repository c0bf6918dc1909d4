package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const apiServer = "apiserver"

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]
`

// AuditLog is the file in which the API server lists what service accounts have asked of it, as lines of JSON.
// The lab's own daemons use none.
func (l *Lab) AuditLog() string { return l.logFile("audit") }

// writeCredentials makes one key pair, which serves TLS and signs tokens, and one administrator, whom every daemon acts as.
func (l *Lab) writeCredentials() error {
	chain, key, err := cert.GenerateSelfSignedCertKey(HubIP, []net.IP{net.ParseIP(apiServiceIP)}, []string{"kubernetes.default.svc"})
	if err != nil {
		return err
	}
	token := rand.Text()
	return errors.Join(
		os.WriteFile(l.path("audit.yaml"), []byte(auditPolicy), 0o644),
		os.WriteFile(l.path("tls.crt"), chain, 0o644),
		os.WriteFile(l.path("tls.key"), key, 0o600),
		os.WriteFile(l.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: "https://" + HubIP + ":6443", CertificateAuthorityData: chain}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "admin"}},
			CurrentContext: "lab",
		}, l.Kubeconfig),
	)
}

const corefile = `.:53 {
	bind %[1]s
	ready 127.0.0.1:8181
	kubernetes cluster.local {
		kubeconfig %[2]q lab
		ttl 30
	}
}
`

func (l *Lab) startControlPlane(ctx context.Context) error {
	if err := l.Spawn("etcd", "etcd", "--data-dir", l.path("etcd"), "--log-level=warn"); err != nil {
		return err
	}
	if err := l.await(ctx, "etcd", func(ctx context.Context) error { return l.hub().get(ctx, "http://127.0.0.1:2379/health") }); err != nil {
		return err
	}
	if err := l.StartAPI(ctx); err != nil {
		return err
	}
	if err := os.WriteFile(l.path("Corefile"), fmt.Appendf(nil, corefile, HubIP, l.Kubeconfig), 0o644); err != nil {
		return err
	}
	return errors.Join(
		l.Spawn("controllers", "kube-controller-manager", "--kubeconfig", l.Kubeconfig, "--leader-elect=false", "--secure-port=0",
			"--service-account-private-key-file", l.path("tls.key"), "--root-ca-file", l.path("tls.crt"),
			"--flex-volume-plugin-dir", l.path("flex")),
		l.Spawn("scheduler", "kube-scheduler", "--kubeconfig", l.Kubeconfig, "--leader-elect=false", "--secure-port=0"),
		l.Spawn("dns", "coredns", "-conf", l.path("Corefile")),
		l.Spawn("provisioner", l.role(roleProvisioner)...),
		l.createDefaultClass(ctx),
	)
}

// createDefaultClass binds at once, before any pod is placed, as the default class of many real clusters does.
func (l *Lab) createDefaultClass(ctx context.Context) error {
	_, err := l.Client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "standard",
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner:          Provisioner,
		VolumeBindingMode:    new(storagev1.VolumeBindingImmediate),
		ReclaimPolicy:        new(corev1.PersistentVolumeReclaimDelete),
		AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	return err
}

// awaitControlPlane waits for the things without which a first pod would fail or stall.
func (l *Lab) awaitControlPlane(ctx context.Context) error {
	err := l.await(ctx, "controllers", func(ctx context.Context) error {
		_, noAccount := l.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		_, noRoots := l.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(noAccount, noRoots)
	})
	if err != nil {
		return err
	}
	return l.await(ctx, "dns", func(ctx context.Context) error { return l.hub().get(ctx, "http://127.0.0.1:8181/ready") })
}

// StopAPI kills the API server. Pods and their networks keep running.
func (l *Lab) StopAPI() error { return l.cgroup.child(apiServer).destroy(nil) }

func (l *Lab) apiRunning() bool { return l.cgroup.child(apiServer).populated() }

// StartAPI starts the API server, unless it is running, and waits until it is ready.
func (l *Lab) StartAPI(ctx context.Context) error {
	if !l.apiRunning() {
		crt, key := l.path("tls.crt"), l.path("tls.key")
		err := l.Spawn(apiServer, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--advertise-address", HubIP,
			"--tls-cert-file", crt, "--tls-private-key-file", key, "--token-auth-file", l.path("tokens.csv"),
			"--authorization-mode=RBAC", "--service-cluster-ip-range", serviceNetwork, "--enable-aggregator-routing",
			"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file", key,
			"--service-account-signing-key-file", key, "--kubelet-preferred-address-types=InternalIP",
			"--audit-policy-file", l.path("audit.yaml"), "--audit-log-path", l.AuditLog(), "--audit-log-maxsize=1000")
		if err != nil {
			return err
		}
	}
	return l.await(ctx, apiServer, func(ctx context.Context) error {
		return l.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}
