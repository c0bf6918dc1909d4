// Demo tells the story of package story, on a lab that it brings up and takes down.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgkeel/pgkeel/test/rig"
	"github.com/pgkeel/pgkeel/test/story"
)

const directions = `
The lab is still running. As root, from this folder:

  push      edit under %[1]s, then
            git -C %[1]s commit -am "Change shop" && git -C %[1]s push
  follow    git -C %[1]s fetch && git -C %[1]s log --oneline origin/%[2]s
  look      go run ./test/cmd/lab exec kubectl get pgc,pods -n %[3]s
  connect   go run ./test/cmd/lab exec kubectl exec -it -n %[3]s svc/shop-rw -c postgres -- psql app
  stop      go run ./test/cmd/lab down
`

func main() { rig.Main(run) }

func run(ctx context.Context, o rig.Options) error {
	r, err := story.Open(ctx, o)
	if err != nil {
		return err
	}
	err = story.Tell(ctx, r, o.Progress)
	if r.Kept() {
		fmt.Printf(directions, r.Git.Clone, rig.StatusBranch, rig.Namespace)
	}
	return errors.Join(err, r.Close())
}
