//go:build linux

package gittest

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/pgkeel/pgkeel/test/need"
)

// ServeSSH runs OpenSSH's server on loopback until the test ends, and returns its address. It lets the holder
// of the client's key in as the user git, with the rights of the test.
func ServeSSH(t testing.TB, client Key, hostKeys ...Key) string {
	root, dir := need.SSHServer(t), t.TempDir()
	file := func(name, content string) string {
		save(t, filepath.Join(dir, name), content)
		return filepath.Join(dir, name)
	}
	config := "StrictModes no\nPasswordAuthentication no\nAuthorizedKeysFile " + file("authorized_keys", client.Public) + "\n"
	for i, key := range hostKeys {
		config += "HostKey " + file(fmt.Sprint("host", i), key.Private) + "\n"
	}
	// As root, sshd would need a user and a directory of the host. So root appears to it as someone else.
	uid, gid, attributes := cmp.Or(os.Getuid(), 1000), cmp.Or(os.Getgid(), 1000), &syscall.SysProcAttr{}
	if os.Getuid() == 0 {
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: 0, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getgid(), Size: 1}}
	}
	libraries, _ := filepath.Glob(filepath.Join(root, "usr/lib/*-linux-*")) // the pattern is well formed
	args := []string{"-i", "-E", file("log", ""), "-f", file("sshd_config", config)}
	env := []string{
		"LD_LIBRARY_PATH=" + libraries[0], "LD_PRELOAD=libnss_wrapper.so",
		"NSS_WRAPPER_PASSWD=" + file("passwd", fmt.Sprintf("git:x:%d:%d::%s:/bin/sh\n", uid, gid, dir)),
		"NSS_WRAPPER_GROUP=" + file("group", fmt.Sprintf("git:x:%d:\n", gid)),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("sshd's log:\n%s", read(t, filepath.Join(dir, "log")))
		}
	})
	return Listen(t, func(conn *net.TCPConn) {
		socket, err := conn.File()
		if err != nil {
			t.Error(err)
			return
		}
		defer socket.Close()
		sshd := exec.CommandContext(t.Context(), filepath.Join(root, "usr/sbin/sshd"), args...)
		sshd.Env, sshd.Stdin, sshd.Stdout, sshd.SysProcAttr = env, socket, socket, attributes
		if err := sshd.Run(); sshd.Process == nil && t.Context().Err() == nil {
			t.Error(err)
		}
	})
}

// Listen serves connections on loopback until the test ends, and returns the address.
func Listen(t testing.TB, serve func(*net.TCPConn)) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			serving.Go(func() { serve(conn); conn.Close() })
		}
	})
	return listener.Addr().String()
}
