package rig

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

// OperationFile holds the cluster's latest Operation.
func (c *Cluster) OperationFile() string { return Path + "/operations/" + c.Name + ".yaml" }

// Operate pushes an Operation, and returns its name without waiting. Fields are further lines of its spec.
func (c *Cluster) Operate(ctx context.Context, action api.Action, fields ...string) (string, error) {
	name := fmt.Sprintf("%s-%s-%s", c.Name, action, strconv.FormatInt(time.Now().UnixMilli(), 36))
	file := fmt.Appendf(nil, `apiVersion: pgkeel.dev/v1
kind: Operation
metadata: {name: %s, namespace: %s}
spec:
  cluster: %s
  action: %s
  expires: %q
`, name, c.Namespace, c.Name, action, time.Now().Add(Long).UTC().Format(time.RFC3339))
	for _, field := range fields {
		file = fmt.Appendf(file, "  %s\n", field)
	}
	_, err := c.rig.Git.Push(ctx, fmt.Sprintf("Ask %s for a %s", c.Name, action), Files{c.OperationFile(): file})
	return name, err
}

// Switchover pushes an Operation that moves the primary to an instance, and returns its name without waiting.
func (c *Cluster) Switchover(ctx context.Context, instance string) (string, error) {
	return c.Operate(ctx, api.Switchover, "instance: "+instance)
}
