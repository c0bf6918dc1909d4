package image

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// PauseTag names the image that holds a pod's namespaces. It has /bin/busybox and nothing else.
const PauseTag = "lab-pause:1"

// Pause is the archive of the image PauseTag. It needs tools.Install.
func Pause() (string, error) {
	config := v1.Config{User: "65535:65535", Entrypoint: []string{"/bin/busybox", "sleep", "2147483647"}}
	return cached(PauseTag, config, nil, func() ([][]byte, error) {
		files := NewLayer()
		files.Program("/bin/busybox", tools.Unpacked("bin/busybox"))
		layer, err := files.Bytes()
		return [][]byte{layer}, err
	})
}

// unusedByPostgres is what conda-forge's packages bring that a running server and its tools never read.
var unusedByPostgres = []string{
	"conda-meta", "include", "man", "sbin", "lib/*.a", "lib/cmake", "lib/pkgconfig", "lib/pgxs",
	"share/doc", "share/info", "share/man", "share/locale", "share/terminfo", "lib/terminfo",
}

// layout is how an image holds conda-forge's PostgreSQL.
type layout struct {
	major, uid          int
	prefix              string
	config              v1.Config
	base                func(context.Context) ([]byte, error)
	extensions, without []string
}

const officialUID = 999

// official is the layout of the official image.
func official(major int) layout {
	prefix := fmt.Sprintf("/usr/lib/postgresql/%d", major)
	return layout{major: major, uid: officialUID, prefix: prefix, base: smallDebian, without: unusedByPostgres, config: v1.Config{
		Env:        []string{"PATH=" + prefix + "/bin:/usr/bin:/bin", "LANG=C.UTF-8", "PGDATA=/var/lib/postgresql/data"},
		Cmd:        []string{"postgres"},
		StopSignal: "SIGINT",
	}}
}

func (l layout) archive(ctx context.Context, tag string) (string, error) {
	return cached(tag, l.config, slices.Concat(smallRecipe, l.without, l.extensions), func() ([][]byte, error) {
		stage, err := os.MkdirTemp(cacheDir(), ".postgres-*")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(stage)
		if err := tools.StagePostgres(ctx, l.major, stage+l.prefix, l.prefix, l.extensions...); err != nil {
			return nil, err
		}
		base, err := l.base(ctx)
		if err != nil {
			return nil, err
		}
		files := NewLayer()
		files.Tree(l.prefix, os.DirFS(stage+l.prefix), l.without...)
		if l.uid != officialUID {
			files.File("/etc/passwd", 0o644, fmt.Appendf(nil, "root:x:0:0::/root:/bin/sh\npostgres:x:%d:%[1]d::/var/lib/postgresql:/bin/sh\n", l.uid))
			files.File("/etc/group", 0o644, fmt.Appendf(nil, "root:x:0:\npostgres:x:%d:\n", l.uid))
		}
		layer, err := files.Bytes()
		return [][]byte{base, layer}, err
	})
}

var smallRecipe = debianRecipe("libstdc++6,tzdata,procps")

func smallDebian(ctx context.Context) ([]byte, error) { return debian(ctx, "debian", smallRecipe) }

func cacheDir() string { return filepath.Join(tools.Home(), "images") }

func cached(tag string, config v1.Config, recipe []string, build func() ([][]byte, error)) (string, error) {
	archive := filepath.Join(cacheDir(), strings.ReplaceAll(tag, ":", "-")+".tar")
	recipe = slices.Concat(recipe, config.Env, config.Entrypoint, config.Cmd, []string{config.User, config.StopSignal})
	return archive, tools.Cache(archive, recipe, func() error {
		layers, err := build()
		if err != nil {
			return fmt.Errorf("building the image %s: %w", tag, err)
		}
		return Pack(archive, tag, config, layers...)
	})
}

// debianRecipe is mmdebstrap's arguments for a small Debian with these packages and the official image's user.
func debianRecipe(packages string) []string {
	const addUser = `echo postgres:x:999:999::/var/lib/postgresql:/bin/bash >>"$1/etc/passwd"; ` +
		`echo postgres:x:999: >>"$1/etc/group"; install -d -o 999 -g 999 "$1/var/lib/postgresql" "$1/run/postgresql"`
	return []string{
		"--quiet", "--variant=essential", "--format=tar",
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--dpkgopt=path-exclude=/usr/share/man/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*",
		"--essential-hook=" + addUser, "--include=" + packages, "bookworm",
	}
}

// debian is a root file system as a layer. It is cached apart, so that all PostgreSQL images share it in a node's store.
func debian(ctx context.Context, name string, recipe []string) ([]byte, error) {
	file := filepath.Join(cacheDir(), name+".layer")
	err := tools.Cache(file, recipe, func() error {
		// Killing mmdebstrap would leave its mounts behind. Ctrl-C reaches it by itself, and it tidies up.
		return tools.Run(context.WithoutCancel(ctx), "mmdebstrap", append(slices.Clone(recipe), file)...)
	})
	if err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}
