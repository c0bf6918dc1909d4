package agent

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

const (
	certificateInterval = 2 * time.Second
	// expiryMargin is how early a certificate counts as expired, for the sake of clocks that are ahead.
	expiryMargin = time.Minute
)

// certificates keeps the links and PostgreSQL on what is mounted.
type certificates struct {
	*agent
	links link.Renewable
}

// openCertificates reads the certificates, and follows their renewals for as long as the process runs.
func (a *agent) openCertificates(ctx context.Context) error {
	c := &certificates{agent: a}
	if _, err := c.load(); err != nil {
		return err
	}
	a.credentials = c.links.Config()
	go c.follow(context.WithoutCancel(ctx))
	return nil
}

func (c *certificates) load() (changed bool, err error) {
	mount, err := pki.ReadMount(os.DirFS(names.TLSDir))
	if err != nil {
		return false, err
	}
	credentials, err := link.Credentials(c.Cluster, mount.Authorities, mount.Member)
	if err != nil {
		return false, err
	}
	c.links.Set(credentials)
	return c.postgres.Certify(mount, time.Now().Add(expiryMargin))
}

func (c *certificates) follow(ctx context.Context) {
	var renewed, failing bool
	// told is the server that has the latest files. One that was starting as they changed may not.
	var told *postgres.Server
	for sleep(ctx, certificateInterval, nil) {
		changed, err := c.load()
		if err != nil && !failing {
			slog.Warn("keeping the last certificates", "error", err)
		}
		if failing = err != nil; changed && !failing {
			slog.Info("took up new certificates")
			renewed, told = true, nil
		}
		c.mu.Lock()
		server := c.server
		c.mu.Unlock()
		if renewed && server != nil && server != told {
			server.Recertify()
			told = server
		}
	}
}
