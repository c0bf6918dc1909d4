package agent

import (
	"context"
	"net"
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/pooler"
	"github.com/pgkeel/pgkeel/policy/names"
)

// attendPoolers takes the links over which poolers learn whether this is the primary.
func (a *agent) attendPoolers(ctx context.Context) error {
	return serve(ctx, names.PoolerPort, func(conn net.Conn) error { return a.poolers.Attend(ctx, conn, a.credentials, a.failureTimeout) })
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
