package routine

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/status"
	"github.com/pgkeel/pgkeel/test/rig"
)

// releasedSpec uses much of what the first release knew, because its stored forms become the fixtures.
const releasedSpec = `
postgres: {parameters: {work_mem: 6MB}, hba: {office: "hostssl all all 192.0.2.0/24 reject"}}
storage: {size: 512Mi, maxSize: 2Gi}
resources: {limits: {memory: 512Mi}}
failureTimeout: 2s
`

var _ = register([]Scenario{
	{Name: "upgrade", Alone: true, spec: releasedSpec, prepare: (*scene).installReleased, play: (*scene).upgrade},
})

func (s *scene) installReleased() {
	s.OnLift(func() { s.install() })
	s.Do(func() error {
		build, err := s.Rig.Released(s.Ctx, cmp.Or(s.suite.From, rig.LastRelease))
		if err != nil {
			return err
		}
		return errors.Join(s.Rig.UninstallRelease(s.Ctx), s.Rig.Install(s.Ctx, build))
	})
	s.Do(func() error { return s.Rig.AwaitRelease(s.Ctx) })
}

func (s *scene) upgrade() {
	current := func(p *corev1.Pod) bool { return p.Spec.InitContainers[0].Image == "pgkeel:"+s.Rig.Tag }
	opens := s.closeWindow()
	s.operate(api.Switchover, "instance: "+s.Standbys[0].Name)
	s.Settle()
	s.saveFixtures()

	started := s.started()
	s.mark()
	s.install()
	s.said("waiting: ", opens)
	s.Hold(temptation)
	s.expectKept(len(s.Pods()))
	s.expectNoRestartSince(started)
	s.expectCurrentCRD()

	s.failOverWhileWaiting()
	s.expectPods("the old agent", func(p *corev1.Pod) bool { return !current(p) })

	s.openWindow()
	s.awaitEachInTurn()
	s.Settle()
	s.said("switchover")
	s.expectPods("the new agent", current)
	s.awaitValue(s.Pods(), "SHOW work_mem", "6MB")
}

// expectCurrentCRD compares the live definition's schema with the chart's. A named site's release does not own it.
func (s *scene) expectCurrentCRD() {
	if rig.Site != "" {
		return
	}
	s.Do(func() error {
		const schema = "--output=jsonpath={.spec.versions[0].schema}"
		live, unread := s.Rig.Kubectl(s.Ctx, "get", "--filename", s.Rig.CRD(), schema)
		want, err := s.Rig.Kubectl(s.Ctx, "create", "--dry-run=client", "--filename", s.Rig.CRD(), schema)
		return errors.Join(unread, err, unless(live == want, "the CRD is not that of the new chart"))
	})
}

// saveFixtures writes each stored format, if the suite is to. The cluster is paused meanwhile, so that they hold that too.
func (s *scene) saveFixtures() {
	if s.suite.Fixtures == "" {
		return
	}
	annotate := func(change string) {
		s.Kubectl("annotate", "postgrescluster", s.Cluster.Name, "--namespace", rig.Namespace, names.AnnotationPaused+change)
	}
	save := func(name string, content []byte) error {
		path := filepath.Join(s.suite.Fixtures, name)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
	}
	annotate("=an audit")
	s.said("paused")
	for _, name := range []string{s.Cluster.Record(), s.Cluster.Accepted()} {
		s.Do(func() error {
			stored, err := s.Rig.Kube.CoreV1().ConfigMaps(rig.Namespace).Get(s.Ctx, name, metav1.GetOptions{})
			for key, text := range stored.Data {
				err = errors.Join(err, save(key, []byte(text)))
			}
			return err
		})
	}
	for _, name := range []string{status.File(s.Cluster.Cluster), pause.File(s.Cluster.Cluster)} {
		s.Do(func() error {
			text, err := s.Rig.Git.StatusFile(s.Ctx, name)
			return errors.Join(err, save(filepath.Join("status", name), []byte(strings.TrimSpace(text)+"\n")))
		})
	}
	disk := s.Disk(s.Standbys[0])
	s.Do(func() error {
		var packed bytes.Buffer // it is a megabyte, nearly all zeros
		packer := gzip.NewWriter(&packed)
		member, unread := os.ReadFile(filepath.Join(disk.Path(), "member"))
		_, err := packer.Write(member)
		return errors.Join(unread, err, packer.Close(), save("member.gz", packed.Bytes()))
	})
	annotate("-")
	s.said("resumed")
}
