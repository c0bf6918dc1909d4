//go:build linux

// Package s3 owns a real S3 server on loopback: SeaweedFS, with one bucket and one pair of static keys.
package s3

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/pki"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// What every server has, so that one that is started again on the same directory is the same store.
const (
	Bucket = "backups"
	ID     = "LABACCESSKEY"
	Secret = "lab-secret-key-0123456789"
)

const identities = `{"identities": [{"name": "lab", "actions": ["Admin", "Read", "Write", "List"],
	"credentials": [{"accessKey": "` + ID + `", "secretKey": "` + Secret + `"}]}]}`

// Server is a running store.
type Server struct {
	// Address takes plain HTTP.
	Address string
	// TLSAddress takes HTTPS, with a certificate for localhost from the private authority CA.
	TLSAddress string
	CA         []byte

	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start returns once the store in dir answers, which may hold a write until it has run for 15 s. It fetches SeaweedFS
// if need be. The server dies with this process at the latest.
func Start(ctx context.Context, dir string) (*Server, error) {
	weed, err := tools.Fetch(ctx, "weed")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, exited: make(chan struct{})}
	if err := s.writeCredentials(); err != nil {
		return nil, err
	}
	ports, err := freePorts("master.port", "master.port.grpc", "volume.port", "volume.port.grpc",
		"filer.port", "filer.port.grpc", "s3.port", "s3.port.grpc", "s3.port.https")
	if err != nil {
		return nil, err
	}
	s.Address, s.TLSAddress = "127.0.0.1:"+ports["s3.port"], "localhost:"+ports["s3.port.https"]
	s.cmd = exec.Command(weed, "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.resumeState=false", "-master.volumeSizeLimitMB=8000", "-volume.max=100", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
		"-s3.config=s3.json", "-s3.cert.file=tls.crt", "-s3.key.file=tls.key")
	// A new master makes its first volume at once, and waits before it makes more.
	s.cmd.Env = append(os.Environ(), "WEED_MASTER_VOLUME_GROWTH_COPY_1=1")
	for flag, port := range ports {
		s.cmd.Args = append(s.cmd.Args, "-"+flag+"="+port)
	}
	if err := s.spawn(); err != nil {
		return nil, err
	}
	if err := s.await(ctx, "127.0.0.1:"+ports["filer.port"]); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) spawn() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = s.dir, log, log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = s.cmd.Wait() // the log tells why
		close(s.exited)
	}()
	return nil
}

func (s *Server) writeCredentials() error {
	authority, err := pki.NewAuthority("store", time.Now())
	if err != nil {
		return err
	}
	serving, err := authority.Issue("localhost", []string{"localhost"}, time.Now())
	if err != nil {
		return err
	}
	s.CA = authority.Cert
	write := func(name string, content []byte) error {
		return os.WriteFile(filepath.Join(s.dir, name), content, 0o600)
	}
	return errors.Join(os.MkdirAll(s.dir, 0o755), write("tls.crt", serving.Cert), write("tls.key", serving.Key), write("s3.json", []byte(identities)))
}

// await makes the bucket by writing a file into it through the filer, which needs no signature.
func (s *Server) await(ctx context.Context, filer string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for !answers(ctx, http.MethodGet, "http://"+s.Address+"/status") || !answers(ctx, http.MethodPut, "http://"+filer+"/buckets/"+Bucket+"/ready") {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-s.exited:
		case <-ctx.Done():
		}
		log, err := os.ReadFile(filepath.Join(s.dir, "log"))
		return errors.Join(fmt.Errorf("SeaweedFS does not start:\n%s", log[max(0, len(log)-2000):]), err, ctx.Err())
	}
	return nil
}

func answers(ctx context.Context, method, url string) bool {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(strings.Repeat("ready", 1000)))
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode < http.StatusMultipleChoices
}

// Stop ends the server at once. What it has acknowledged stays in its directory.
func (s *Server) Stop() {
	_ = s.cmd.Process.Kill() // it may have exited
	<-s.exited
}

// Store leads to a prefix in the bucket over plain HTTP.
func (s *Server) Store(prefix string) bucket.Store {
	return bucket.Store{URL: "s3://" + Bucket + "/" + prefix, Endpoint: "http://" + s.Address}
}

// Keys let a client in, over HTTP or HTTPS.
func (s *Server) Keys() bucket.Keys { return bucket.Keys{ID: ID, Secret: Secret, CA: string(s.CA)} }

func freePorts(names ...string) (map[string]string, error) {
	ports := map[string]string{}
	for _, name := range names {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports[name] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
