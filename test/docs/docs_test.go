// Package docs holds the tests that keep the manual true: its examples are valid, its links lead somewhere, and its
// reference is that of the types.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

var (
	fence   = regexp.MustCompile("(?ms)^ *```([^\n]*)\n(.*?)^ *```$")
	code    = regexp.MustCompile("`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// unspoken is what Git hosts leave out of a heading's anchor.
	unspoken = regexp.MustCompile(`[^\pL\pN _-]`)
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

func glob(t *testing.T, patterns ...string) (all []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		if check(t, err); len(found) == 0 {
			t.Fatalf("there is no %s", pattern)
		}
		all = append(all, found...)
	}
	return all
}

func pages(t *testing.T) []string { return glob(t, "*.md", "docs/*.md", "examples/*.md") }

func prose(t *testing.T, page string) string { return fence.ReplaceAllString(read(t, page), "") }

func anchors(t *testing.T, page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(unspoken.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestLinksLeadSomewhere(t *testing.T) {
	linked := map[string]bool{}
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(prose(t, page), "code"), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			if strings.Contains(file, "://") {
				continue
			}
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
				linked[target] = true
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: %s leads nowhere", page, match[1])
			}
		}
	}
	for _, file := range glob(t, "docs/*.md", "examples/*/clusters") {
		if file = strings.TrimSuffix(file, "/clusters"); !linked[file] {
			t.Errorf("no page leads to %s", file)
		}
	}
}
