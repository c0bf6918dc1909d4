package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Programs that only some tests run are fetched one by one, each with the package that has it.
var (
	condaExtras  = map[string]string{"weed": "seaweedfs"}
	debianExtras = map[string]string{"pgbouncer": "usr/sbin/pgbouncer", "pgbackrest": "usr/bin/pgbackrest"}
)

// Fetch is the path of a program, which the first call fetches if it can.
func Fetch(ctx context.Context, name string) (string, error) {
	if pkg, ok := condaExtras[name]; ok {
		dir := filepath.Join(Home(), "tools", pkg)
		return filepath.Join(dir, "bin", name), Cache(dir, []string{pkg}, func() error { return conda(ctx, dir, pkg) })
	}
	if program, ok := debianExtras[name]; ok {
		dir := filepath.Join(Home(), "tools", name)
		return filepath.Join(dir, name), Cache(dir, []string{program}, func() error { return unpackProgram(ctx, dir, name, program) })
	}
	if path, ok := Find(name); ok {
		return path, nil
	}
	if err := InstallConda(ctx, os.Stderr); err != nil {
		return "", fmt.Errorf("%s is not installed: %w", name, err)
	}
	if path, ok := Find(name); ok {
		return path, nil
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// unpackProgram unpacks a Debian package with the libraries that the host lacks, and a script of the package's name
// that runs the program with them. Installing it would start a service.
func unpackProgram(ctx context.Context, dir, pkg, program string) error {
	if os.Geteuid() == 0 {
		_ = Run(ctx, "apt-get", "update", "-qq") // the download reports what matters
	}
	plan, err := exec.CommandContext(ctx, "apt-get", "install", "--simulate", "--no-install-recommends", pkg).Output()
	if err != nil {
		return fmt.Errorf("asking apt-get what %s needs: %w", pkg, err)
	}
	packages := []string{pkg}
	for line := range strings.Lines(string(plan)) {
		if strings.HasPrefix(line, "Inst lib") {
			packages = append(packages, strings.Fields(line)[1])
		}
	}
	if err := unpack(ctx, dir, packages); err != nil {
		return err
	}
	const script = "#!/bin/sh\nhere=$(dirname \"$0\")\nLD_LIBRARY_PATH=$(echo \"$here\"/usr/lib/*-linux-gnu) exec \"$here/%s\" \"$@\"\n"
	return os.WriteFile(filepath.Join(dir, pkg), fmt.Appendf(nil, script, program), 0o755)
}
