// Package e2e runs pgkeel from its image and chart on the lab. Each test stands alone. With -keep the lab stays up and
// later runs attach to it; -reload then puts a new image in.
package e2e

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/pgkeel/pgkeel/test/need"
	"github.com/pgkeel/pgkeel/test/rig"
	"github.com/pgkeel/pgkeel/test/story"
)

var (
	options = rig.Options{Progress: os.Stdout}
	opened  *rig.Rig
	open    = sync.OnceValue(func() (err error) {
		opened, err = story.Open(context.Background(), options)
		return err
	})
)

func TestMain(m *testing.M) {
	rig.Init()
	options.Flags()
	code := m.Run()
	if opened != nil {
		if err := opened.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// installed is the rig that all tests share.
func installed(t *testing.T) *rig.Rig {
	t.Helper()
	need.Lab(t)
	must(t, open())
	return opened
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
