package routine

import (
	"fmt"

	"github.com/pgkeel/pgkeel/test/lab/image"
)

// These run images other than the official one.
var _ = register([]Scenario{
	{Name: "image-cloudnative", images: []string{image.CloudNative}, spec: onImage(image.CloudNative), prepare: (*scene).useStore, play: (*scene).useEveryProgram},
	{Name: "image-alpine", images: []string{image.Alpine}, spec: onImage(image.Alpine), prepare: (*scene).useStore, play: (*scene).useEveryProgram},
	{Name: "image-vector", images: []string{image.Vector}, spec: onImage(image.Vector), play: func(s *scene) {
		s.change("databases: {app: {extensions: {vector: {}}}}")
		s.awaitValue(s.Pods(), "SELECT '[3,0]'::vector <-> '[0,4]'", "5")
	}},
	// The data and its owner stay the same, whichever user an image has.
	{Name: "image-changed", images: []string{image.CloudNative}, spec: "instances: 2", play: func(s *scene) {
		s.roll(onImage(image.CloudNative))
	}},
	{Name: "image-unusable", images: []string{image.Unusable}, spec: "instances: 2", play: func(s *scene) {
		s.breakRollout(onImage(image.Unusable), "lacks pg_rewind")
		s.carryOn(onImage("postgres:18"))
		s.expectNoFailover()
	}},
	{Name: "image-unusable-alone", images: []string{image.Unusable}, spec: "instances: 1", play: func(s *scene) {
		s.breakRollout(fmt.Sprintf("postgres: {image: %q}", image.Unusable), "lacks pg_rewind")
		s.carryOn(`postgres: {image: "postgres:18"}`)
		s.expectUndisturbed()
	}},
})

func onImage(tag string) string { return fmt.Sprintf("{instances: 2, postgres: {image: %q}}", tag) }

// useEveryProgram follows the creation, the first clone and the first backup with a rewind and a restore.
func (s *scene) useEveryProgram() {
	s.AwaitArchived()
	old, m := s.Primary, s.now("time")
	s.diverge()
	s.said(old.Name, "rejoined", "rewind")
	s.Settle()
	s.restore(m)
}
