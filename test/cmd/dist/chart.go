package main

import (
	"context"
	"os"
	"os/exec"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// preamble opens the plain manifest, whose values are those of its comment.
const preamble = `# pgkeel without Helm. Before you apply this, replace these three wherever they occur:
#   https://git.example.com/team/databases.git   the repository, with its specs under clusters/
#   registry.example.com/pgkeel                  where you have pushed the image
#   my-databases                                 the namespace in which Git may create databases
# The controller waits for the Secret git in pgkeel-system, which holds the repository's credentials.
---
apiVersion: v1
kind: Namespace
metadata:
  name: pgkeel-system
`

func (r *release) chart(ctx context.Context) error {
	if _, ok := tools.Find("helm"); !ok {
		if err := tools.InstallConda(ctx, os.Stdout); err != nil {
			return err
		}
	}
	packaged := r.add(".tgz") // as Helm names it
	if err := tools.Run(ctx, "helm", "package", chartDir, "--version", r.version, "--app-version", r.version, "--destination", r.out); err != nil {
		return err
	}
	helm, _ := tools.Find("helm")
	manifest, err := output(exec.CommandContext(ctx, helm, "template", "pgkeel", packaged, "--namespace=pgkeel-system",
		"--set=git.url=https://git.example.com/team/databases.git,git.path=clusters,git.secretName=git",
		"--set=image.repository=registry.example.com/pgkeel,namespaces={my-databases}"))
	if err != nil {
		return err
	}
	return os.WriteFile(r.add(".yaml"), append([]byte(preamble), manifest...), 0o644)
}
