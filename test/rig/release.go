package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// LastRelease is the commit that was last released.
const LastRelease = "e6728b1"

// Released is the build of an earlier commit, which the first call makes from Git's history with that commit's own
// Makefile. Its image is tagged with the commit.
func (r *Rig) Released(ctx context.Context, revision string) (Build, error) {
	commit, err := Output(exec.CommandContext(ctx, "git", "-C", r.Root, "rev-parse", "--short=12", "--verify", "--end-of-options", revision+"^{commit}"))
	if err != nil {
		return Build{}, fmt.Errorf("the checkout's history lacks %s: %w", revision, err)
	}
	dir := filepath.Join(tools.Home(), "releases", commit)
	build := Build{Chart: filepath.Join(dir, "charts", "pgkeel"), Image: filepath.Join(dir, "image.tar")}
	return build, tools.Cache(dir, []string{commit}, func() error {
		r.say("building %s", commit)
		const script = `mkdir "$2"; git archive --output "$2/source.tar" "$1"; cd "$2"; tar -xf source.tar; make image`
		cmd := exec.CommandContext(ctx, "sh", "-ec", script, "build", commit, dir)
		cmd.Dir, cmd.Env = r.Root, append(os.Environ(), "MAKEFLAGS=")
		if _, err := Output(cmd); err != nil {
			return err
		}
		return image.Retag(filepath.Join(dir, "dist", "pgkeel-image.tar"), build.Image, "pgkeel:"+commit)
	})
}
