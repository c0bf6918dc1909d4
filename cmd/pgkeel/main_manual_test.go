package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// commandLine finds a use of pgkeel at the start of a line of code, or of a span of it.
var commandLine = regexp.MustCompile("(?m)(?:^(?:\\$ )?|\\| |`)pgkeel ((?:[^\n`|#\\\\]|\\\\\n)+)")

func TestTheManualKnowsTheCommands(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	check(t, err)
	root, flags := rootCommand(), 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		check(t, err)
		for _, command := range root.Commands() {
			if filepath.Base(page) == "cli.md" && !command.Hidden && !strings.Contains(string(text), "`"+command.Name()) {
				t.Errorf("%s lacks %s", page, command.Name())
			}
		}
		for _, match := range commandLine.FindAllStringSubmatch(string(text), -1) {
			words := strings.Fields(match[1])
			command, _, _ := root.Find(words[:min(len(words), 1)])
			for _, word := range words {
				name, isFlag := strings.CutPrefix(word, "--")
				if name, _, _ = strings.Cut(name, "="); !isFlag || name == "" || name == "help" || command.Name() == "psql" {
					continue
				}
				if flags++; command.Flags().Lookup(name) == nil {
					t.Errorf("%s: pgkeel %s: there is no such command or flag", page, match[1])
				}
			}
		}
	}
	if flags == 0 {
		t.Error("no flag was found")
	}
}
