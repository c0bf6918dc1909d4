// Command dist builds a release: the command line for each platform, the image for Linux's, the packaged chart, a plain
// manifest, and the checksums of them all.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"
)

const chartDir = "charts/pgkeel"

// versionForm is a semantic version that is also an image's tag, which can hold no plus.
var versionForm = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

type platform struct{ os, arch string }

type release struct {
	version   string
	platforms []platform
	// out gets the files, and work all that leads to them.
	out, work string
	files     []string
}

func main() {
	version := flag.String("version", "", "the version (default HEAD's tag, or else the chart's version and the commit)")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "what to build for")
	out := flag.String("o", "dist", "the directory to write to")
	flag.Parse()
	if err := run(context.Background(), *version, *platforms, *out); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, version, platforms, out string) (err error) {
	if version == "" {
		if version, err = describe(ctx); err != nil {
			return fmt.Errorf("finding the version, which -version can give: %w", err)
		}
	}
	r := &release{version: strings.TrimPrefix(version, "v"), out: out}
	if !versionForm.MatchString(r.version) {
		return fmt.Errorf("%q is not a version such as 1.2.3 or 1.2.3-rc.1", version)
	}
	for name := range strings.SplitSeq(platforms, ",") {
		system, arch, _ := strings.Cut(name, "/")
		if system == "" || arch == "" {
			return fmt.Errorf("%q is not a platform such as linux/amd64", name)
		}
		r.platforms = append(r.platforms, platform{system, arch})
	}
	if r.work, err = os.MkdirTemp("", "pgkeel-dist"); err != nil {
		return err
	}
	defer os.RemoveAll(r.work)
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	// The chart comes first: it takes a second, and a missing Helm should not waste the builds.
	for _, step := range []func(context.Context) error{r.chart, r.programs, r.image} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return r.checksums()
}

func describe(ctx context.Context) (string, error) {
	if tag, err := output(exec.CommandContext(ctx, "git", "describe", "--tags", "--exact-match", "--match=v*", "--dirty")); err == nil {
		return strings.TrimSpace(string(tag)), nil
	}
	var chart struct{ Version string }
	commit, gitErr := output(exec.CommandContext(ctx, "git", "describe", "--always", "--exclude=*", "--dirty"))
	text, err := os.ReadFile(filepath.Join(chartDir, "Chart.yaml"))
	err = errors.Join(gitErr, err, yaml.Unmarshal(text, &chart))
	return chart.Version + "-g" + strings.TrimSpace(string(commit)), err
}

// output is what a program prints. An error quotes its complaint.
func output(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, failed.Stderr)
	}
	return out, err
}

// add names a file of the release, and returns where it goes.
func (r *release) add(suffix string) string {
	name := "pgkeel-" + r.version + suffix
	r.files = append(r.files, name)
	return filepath.Join(r.out, name)
}

func (r *release) checksums() error {
	var list []byte
	for _, name := range r.files {
		content, err := fs.ReadFile(os.DirFS(r.out), name)
		if err != nil {
			return err
		}
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(content), name)
	}
	fmt.Printf("%s holds, with these sums in SHA256SUMS:\n%s", r.out, list)
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), list, 0o644)
}
