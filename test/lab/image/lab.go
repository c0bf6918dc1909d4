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

// Postgres is the archive of the image postgres:<major>: conda-forge's build, laid out like the official image.
func Postgres(ctx context.Context, major int) (string, error) {
	prefix := fmt.Sprintf("/usr/lib/postgresql/%d", major)
	config := v1.Config{
		Env:        []string{"PATH=" + prefix + "/bin:/usr/bin:/bin", "LANG=C.UTF-8", "PGDATA=/var/lib/postgresql/data"},
		Cmd:        []string{"postgres"},
		StopSignal: "SIGINT",
	}
	recipe := debianRecipe("libstdc++6,tzdata,procps")
	return cached(fmt.Sprintf("postgres:%d", major), config, slices.Concat(recipe, unusedByPostgres), func() ([][]byte, error) {
		stage, err := os.MkdirTemp(cacheDir(), ".postgres-*")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(stage)
		if err := tools.StagePostgres(ctx, major, stage+prefix, prefix); err != nil {
			return nil, err
		}
		base, err := debian(ctx, "debian", recipe)
		if err != nil {
			return nil, err
		}
		files := NewLayer()
		files.Tree(prefix, os.DirFS(stage+prefix), unusedByPostgres...)
		layer, err := files.Bytes()
		return [][]byte{base, layer}, err
	})
}

// Patroni is the archive of the image patroni:15: Debian's Patroni and PostgreSQL 15, the peer in benchmarks.
func Patroni(ctx context.Context) (string, error) {
	config := v1.Config{User: "999:999", Env: []string{"PATH=/usr/lib/postgresql/15/bin:/usr/bin:/bin", "LANG=C.UTF-8"}}
	recipe := debianRecipe("patroni,python3-kubernetes,postgresql-15,procps")
	return cached("patroni:15", config, recipe, func() ([][]byte, error) {
		layer, err := debian(ctx, "patroni", recipe)
		return [][]byte{layer}, err
	})
}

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
