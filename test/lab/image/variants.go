package image

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Images other than postgres:<major>.
const (
	// CloudNative is laid out like CloudNativePG's: the user is 26, and nobody else has a passwd entry.
	CloudNative = "cloudnative:18"
	// Alpine is laid out like the official Alpine image: the user is 70, the programs are in /usr/local/bin, and
	// BusyBox is the only shell.
	Alpine = "postgres:18-alpine"
	// Vector is the official layout with the extension pgvector.
	Vector = "pgvector:pg18"
	// Unusable has a server but no pg_rewind.
	Unusable = "unusable:18"
	// PgBouncer holds Debian's build.
	PgBouncer = "pgbouncer:debian"
	// Patroni holds Debian's Patroni and PostgreSQL 15, the peer in benchmarks.
	Patroni = "patroni:15"

	variantMajor = 18
)

// Named is the archive of one of the lab's images, which the first call builds. It needs tools.Install.
func Named(ctx context.Context, tag string) (string, error) {
	variant := official(variantMajor)
	switch tag {
	case Patroni:
		return fromDebian(ctx, tag, "patroni,python3-kubernetes,postgresql-15,procps", "/usr/lib/postgresql/15/bin:/usr/bin:/bin")
	case PgBouncer:
		return fromDebian(ctx, tag, "pgbouncer", "/usr/sbin:/usr/bin:/bin")
	case CloudNative:
		variant.uid, variant.config = 26, v1.Config{User: "26", Env: variant.config.Env[:1], Cmd: []string{"bash"}}
	case Alpine:
		variant.uid, variant.prefix, variant.base = 70, "/usr/local", busyBox
		variant.config.Env[0] = "PATH=/usr/local/bin:/bin"
	case Vector:
		variant.extensions = []string{"pgvector"}
	case Unusable:
		variant.without = append(slices.Clone(variant.without), "bin/pg_rewind")
	default:
		major, err := strconv.Atoi(strings.TrimPrefix(tag, "postgres:"))
		if err != nil {
			return "", fmt.Errorf("%s is not one of the lab's images", tag)
		}
		variant = official(major)
	}
	return variant.archive(ctx, tag)
}

func fromDebian(ctx context.Context, tag, packages, path string) (string, error) {
	recipe := debianRecipe(packages)
	return cached(tag, v1.Config{User: "999:999", Env: []string{"PATH=" + path, "LANG=C.UTF-8"}}, recipe, func() ([][]byte, error) {
		name, _, _ := strings.Cut(tag, ":")
		layer, err := debian(ctx, name, recipe)
		return [][]byte{layer}, err
	})
}

// busyBox is a root file system with BusyBox and, as conda-forge builds for glibc and not for musl, Debian's libraries.
func busyBox(ctx context.Context) ([]byte, error) {
	full, err := smallDebian(ctx)
	if err != nil {
		return nil, err
	}
	files := NewLayer()
	files.Extract(full, "lib", "lib64", "usr/lib", "usr/lib64", "usr/share/zoneinfo", "etc/ld.so.cache")
	files.Dir("/tmp", 0o1777)
	files.Program("/bin/busybox", tools.Unpacked("bin/busybox"))
	for applet := range strings.FieldsSeq("sh cat cp ls mkdir mv ps rm sleep test") {
		files.Link("/bin/"+applet, "busybox")
	}
	return files.Bytes()
}
