//go:build linux

// Package loopback owns a real Kubernetes control plane on loopback. It needs no root, and has no nodes, so pods are
// admitted but never run.
package loopback

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/pgkeel/pgkeel/policy/pki"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Plane is etcd and kube-apiserver, and whatever is spawned beside them.
type Plane struct {
	// Dir holds their files and logs.
	Dir string
	// Kubeconfig and Config are those of an administrator.
	Kubeconfig string
	Config     *rest.Config

	programs []*Program
}

// Start returns once the API server, which gets the further arguments, is ready.
func Start(ctx context.Context, dir string, args ...string) (*Plane, error) {
	p := &Plane{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := p.start(ctx, args); err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

func (p *Plane) start(ctx context.Context, args []string) error {
	addresses, err := FreeAddresses(3)
	if err != nil {
		return err
	}
	etcd, peer, server := "http://"+addresses[0].String(), "http://"+addresses[1].String(), addresses[2]
	if err := p.writeCredentials(server); err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(p.Dir, name) }
	if _, err := p.Spawn(nil, "etcd", "--data-dir", in("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer); err != nil {
		return err
	}
	if _, err := p.Spawn(nil, "kube-apiserver", append(args, "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		fmt.Sprint("--secure-port=", server.Port), "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file", in("tls.crt"), "--tls-private-key-file", in("tls.key"), "--authorization-mode=RBAC", "--token-auth-file", in("tokens.csv"),
		"--service-account-issuer=test", "--service-account-key-file", in("tls.crt"), "--service-account-signing-key-file", in("tls.key"))...); err != nil {
		return err
	}
	if p.Config, err = clientcmd.BuildConfigFromFlags("", p.Kubeconfig); err != nil {
		return err
	}
	p.Config.QPS = -1
	client := kubernetes.NewForConfigOrDie(p.Config).Discovery().RESTClient()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for client.Get().AbsPath("/readyz").Do(ctx).Error() != nil {
		if time.Sleep(50 * time.Millisecond); ctx.Err() != nil {
			return fmt.Errorf("waiting for the API server: %w", ctx.Err())
		}
	}
	return nil
}

func (p *Plane) writeCredentials(server *net.TCPAddr) error {
	authority, err := pki.NewAuthority("test", time.Now())
	if err != nil {
		return err
	}
	serving, err := authority.Issue("apiserver", []string{"localhost"}, time.Now())
	if err != nil {
		return err
	}
	token := rand.Text()
	write := func(name string, content []byte) error {
		return os.WriteFile(filepath.Join(p.Dir, name), content, 0o600)
	}
	return errors.Join(
		write("tls.crt", serving.Cert), write("tls.key", serving.Key), write("tokens.csv", []byte(token+",admin,admin,system:masters\n")),
		clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters: map[string]*clientcmdapi.Cluster{"test": {
				Server: "https://" + server.String(), TLSServerName: "localhost", CertificateAuthorityData: authority.Cert,
			}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
			CurrentContext: "test",
		}, p.Kubeconfig))
}

// Program is a process that runs beside the plane.
type Program struct {
	*exec.Cmd
	// Log is the file of its output.
	Log string
}

// Spawn starts a program with the plane's KUBECONFIG and more variables. It dies with this process at the latest.
func (p *Plane) Spawn(env []string, name string, args ...string) (*Program, error) {
	log, err := os.CreateTemp(p.Dir, filepath.Base(name)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	path, _ := tools.Find(name)
	program := &Program{exec.Command(path, args...), log.Name()}
	program.Env = append(append(os.Environ(), "KUBECONFIG="+p.Kubeconfig), env...)
	program.Stdout, program.Stderr, program.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := program.Start(); err != nil {
		return nil, err
	}
	p.programs = append(p.programs, program)
	return program, nil
}

// Stop ends the program. It fails, with the log, if that had ended by itself.
func (p *Program) Stop() error {
	if p.ProcessState != nil {
		return nil
	}
	_ = p.Process.Kill() // the state tells the rest
	if _ = p.Wait(); p.ProcessState.Exited() {
		log, err := os.ReadFile(p.Log)
		return errors.Join(fmt.Errorf("%s ended by itself:\n%s", p.Path, log), err)
	}
	return nil
}

// Stop ends every program.
func (p *Plane) Stop() (err error) {
	for _, program := range p.programs {
		err = errors.Join(err, program.Stop())
	}
	return err
}

// FreeAddresses finds different ports on loopback.
func FreeAddresses(n int) (addresses []*net.TCPAddr, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().(*net.TCPAddr))
	}
	return addresses, nil
}
