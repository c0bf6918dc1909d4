//go:build linux

package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/test/need"
)

func TestTheCommandsWorkOverSSH(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	key, stranger, host := gittest.SSHKey(t, "ed25519", ""), gittest.SSHKey(t, "ed25519", ""), gittest.SSHKey(t, "ed25519", "")
	address, port, err := net.SplitHostPort(gittest.ServeSSH(t, key, host))
	check(t, err)
	// The connection that is kept for reuse needs a socket with a short path, and ends once that is idle.
	sockets, err := os.MkdirTemp("", "ssh")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(sockets) })
	config, identity, known := filepath.Join(p.home, "config"), filepath.Join(p.home, "identity"), filepath.Join(p.home, "known_hosts")
	p.write(config, fmt.Sprintf("HostName %s\nPort %s\nHostKeyAlias forge\nIdentityFile %s\nIdentitiesOnly yes\nUserKnownHostsFile %s\nBatchMode yes\n"+
		"ControlMaster auto\nControlPath %s/socket\nControlPersist 2\n", address, port, identity, known, sockets))
	p.git("config", "--global", "core.sshCommand", need.Tool(t, "ssh")+" -F "+config)
	url := "git@localhost:" + p.server.Dir
	p.git("remote", "set-url", "origin", url)
	p.server.Down.Store(true)

	p.write(identity, stranger.Private)
	p.write(known, "forge "+stranger.Public)
	p.want(2, "status", "Host key verification failed")
	p.write(known, "forge "+host.Public)
	p.want(2, "pause shop", "Permission denied")
	p.write(identity, key.Private)

	p.want(0, "status", "prod/shop Ready")
	p.want(0, "wait", "is live")
	p.want(0, "log")
	p.want(0, "pause shop --no-wait --on-status-branch", "pushed")
	contains(t, p.lastChange(answers), "A\t"+shopFlag)

	backup := p.start("backup shop")
	backup.hear("has no result yet")
	op, report := p.operation(), ready(t, p.git("rev-parse", "HEAD"), spec())
	report.Operations = []api.Result{{ID: op.Request().ID, Succeeded: op.Spec.Action == api.TakeBackup}}
	p.server.Down.Store(false)
	p.answer(report)
	backup.end(0, "succeeded")

	p.dir = t.TempDir()
	p.want(0, "status --remote "+url, "prod/shop Ready")
}
