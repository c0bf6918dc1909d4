package agent

import (
	"context"
	"log/slog"
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/pooler"
	"github.com/pgkeel/pgkeel/policy/names"
)

// attendPoolers takes the links over which poolers learn whether this is the primary.
func (a *agent) attendPoolers(ctx context.Context) error {
	listener, err := listenUntil(ctx, names.PoolerPort)
	if err != nil {
		return err
	}
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				sleep(ctx, retry, nil)
				continue
			}
			go func() {
				err := a.poolers.Attend(ctx, conn, a.credentials, a.failureTimeout)
				slog.Debug("a pooler's link ended", "from", conn.RemoteAddr(), "error", err)
			}()
		}
	}()
	return nil
}

// notice is the part of a report that poolers get to hear. Another cluster's volume must not depose a primary.
func notice(self *member.Self, report member.Report) pooler.Notice {
	n := pooler.Notice{Patience: self.Settings.HangTimeout()}
	if report.Data != member.Foreign {
		n.Record, n.Leads = report.Record.Version, report.Record.Leads(report.ID)
		n.Serving = report.Gated && report.Serving
	}
	for _, peer := range self.Peers {
		n.Peers = append(n.Peers, peer.Address)
	}
	slices.Sort(n.Peers)
	return n
}
