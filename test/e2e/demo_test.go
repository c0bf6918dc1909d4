package e2e

import (
	"testing"

	"github.com/pgkeel/pgkeel/test/story"
)

func TestStory(t *testing.T) {
	must(t, story.Tell(t.Context(), installed(t), t.Output()))
}
