package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/checkout"
	"github.com/pgkeel/pgkeel/sync/status"
)

const operationsDir = "operations"

// Order is an Operation to ask for.
type Order struct {
	Cluster    string
	Action     api.Action
	Instance   string
	PoweredOff []string
	// Target is the point that a restore goes back to.
	Target  bucket.Target
	Expires time.Time
	// Confirm is asked before an action that can lose data, with what is at stake. An error calls the action off.
	Confirm func(id names.Cluster, stake string) error
}

// Operate commits an Operation. Its Outcome is the Operation's result.
func (f *Fleet) Operate(ctx context.Context, order Order, d Delivery) (Receipt, error) {
	receipt := Receipt{Commits: []Commit{}}
	if err := f.needPath(); err != nil {
		return receipt, err
	}
	a, err := f.prepare(ctx, d)
	if err != nil {
		return receipt, err
	} else if a.tip == "" {
		return receipt, f.noStatus()
	}
	id, err := pickOne(order.Cluster, a.clusters())
	if err != nil {
		return receipt, err
	} else if a.Unreadable[id] {
		return receipt, errors.New(unreadable(id))
	}
	report := a.Reports[id]
	if err := order.check(id, report); err != nil {
		return receipt, err
	}
	op, content, err := order.operation(id, report.Token)
	if err != nil {
		return receipt, err
	}
	if order.Action.NeedsToken() {
		if err := order.Confirm(id, order.stake(id, report)); err != nil {
			return receipt, err
		}
	}
	edit := func(files fs.FS) (checkout.Change, error) {
		dir, err := f.sourcePath(files)
		file := path.Join(dir, operationsDir, id.Namespace+"-"+op.Metadata.Name+".yaml")
		return checkout.Change{Message: order.subject(id), Files: map[string][]byte{file: content}}, err
	}
	if err := f.deliver(ctx, f.source, d, edit, &receipt); err != nil {
		return receipt, err
	}
	return receipt, f.confirm(ctx, d, &receipt, func(a answer) []Verdict {
		report, reported := a.Reports[id]
		state, detail := result(op.Request(), report)
		if !reported && a.tip != "" && !a.Unreadable[id] && order.Action == api.Destroy {
			state, detail = Live, "destroyed" // one that never held data leaves no file
		}
		return []Verdict{{id, state, detail}}
	})
}

// check catches, before anything is committed, what the status already shows to be hopeless.
func (o Order) check(id names.Cluster, report status.Report) error {
	switch {
	case !time.Now().Before(o.Expires):
		return errors.New("the Operation would have expired before it began")
	case !running(report) || report.Phase == api.Refused:
		return fmt.Errorf("%s is %s, so there is nothing to act on", id, report.Phase)
	case o.Action == api.Destroy && !report.Orphaned:
		return fmt.Errorf("%s is still declared; remove its spec, push, and let pgkeel wait say that it is orphaned", id)
	case o.Action.NeedsToken() && report.Token == "":
		return fmt.Errorf("%s has no token yet", status.File(id))
	case o.Action == api.Restore && o.Target.Time.After(time.Now()):
		return fmt.Errorf("%s has not come yet", o.Target.Time.Format(time.RFC3339))
	case o.Action == api.Switchover && o.Instance != "" && o.Instance == report.Primary:
		return fmt.Errorf("%s is the primary already", o.Instance)
	}
	pods := make([]string, len(report.Instances))
	for i, instance := range report.Instances {
		pods[i] = instance.Name
	}
	if o.Instance != "" && len(pods) > 0 && !slices.Contains(pods, o.Instance) {
		return fmt.Errorf("%s has no instance %s; it has %s", id, o.Instance, strings.Join(pods, ", "))
	}
	return nil
}

// operation is the file, and what the controller will read in it.
func (o Order) operation(id names.Cluster, token string) (api.Operation, []byte, error) {
	// The name is new each time, or an order repeated within a second would be taken for the same.
	name := fmt.Sprintf("%s-%s-%s-%s", id.Name, o.Action, time.Now().UTC().Format("20060102-150405"), strings.ToLower(rand.Text()[:4]))
	op := api.Operation{
		APIVersion: api.GroupVersion, Kind: api.KindOperation, Metadata: api.OperationMeta{Name: name, Namespace: id.Namespace},
		Spec: api.OperationSpec{
			Cluster: id.Name, Action: o.Action, Instance: o.Instance, PoweredOff: o.PoweredOff, Target: o.Target,
			Expires: o.Expires.UTC().Truncate(time.Second),
		},
	}
	if o.Action.NeedsToken() {
		op.Spec.Token = token
	}
	content, err := yaml.Marshal(op)
	var doc admit.Document
	if err == nil {
		err = yaml.Unmarshal(content, &doc)
	}
	if err != nil {
		return op, nil, err
	}
	op, errs := admit.Operation(doc)
	if errs != nil {
		return op, nil, errors.New(errs.String())
	}
	return op, content, nil
}

func (o Order) stake(id names.Cluster, report status.Report) string {
	now := fmt.Sprintf("%s is %s.", id, status.OneLine(describe(report)))
	switch o.Action {
	case api.Destroy:
		return now + "\nThis deletes it and its volumes, but not its backups. No revert brings the data back."
	case api.Restore:
		return now + "\nThis takes its data back to " + o.point() + ". Later commits are then in the archive only."
	}
	return fmt.Sprintf("%s\nThis goes on without %s. Commits that no other instance holds are lost for good.\n"+
		"Each of those machines must be powered off, not just out of reach.", now, strings.Join(o.PoweredOff, ", "))
}

func (o Order) subject(id names.Cluster) string {
	subject := fmt.Sprintf("Ask for a %s of %s", o.Action, id)
	switch {
	case o.Action == api.Destroy:
		return "Destroy " + id.String()
	case o.Action == api.Promote:
		return fmt.Sprintf("Promote in %s, without %s", id, strings.Join(o.PoweredOff, ", "))
	case o.Action == api.Restore:
		return fmt.Sprintf("Restore %s to %s", id, o.point())
	case o.Instance != "":
		return subject + ": " + o.Instance
	}
	return subject
}

// point is the target of a restore in words.
func (o Order) point() string {
	point := "the end of the archive"
	switch t := o.Target; {
	case !t.Time.IsZero():
		point = t.Time.Format(time.RFC3339Nano)
	case t.LSN != "":
		point = "LSN " + t.LSN
	case t.Point != "":
		point = fmt.Sprintf("point %q", t.Point)
	}
	if o.Target.Life != "" {
		point += " of life " + o.Target.Life
	}
	return point
}
