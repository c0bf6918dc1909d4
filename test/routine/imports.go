package routine

import (
	"fmt"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// In these the scene's cluster is the source of another, which keeps its password.
var _ = register([]Scenario{
	{
		Name: "import-physical", Quick: true, play: (*scene).moveByCutover,
		spec: `{instances: 1, roles: {mover: {replication: true}}, postgres: {hba: {mover: "hostssl replication mover all scram-sha-256"}}}`,
	},
	{Name: "import-logical", Quick: true, spec: `{instances: 1, superuser: {}, postgres: {image: "postgres:17"}}`, play: (*scene).moveToNewVersion},
})

// successor is a cluster, not yet declared, that imports the scene's as that role.
func (s *scene) successor(method origin.Method, role string) *scene {
	c := s.suite.scene(s.Ctx, s.Cluster.Name+"-new", s.dice)
	c.Err = s.Err
	c.amend(fmt.Sprintf(`instances: 2
storage: {wal: {size: 512Mi}}
roles: {app: {password: {secret: %[1]s}}}
import: {method: %[2]s, host: %[3]s, user: %[4]s, password: {secret: %[5]s-%[4]s}, ca: {secret: %[1]s}}
`, s.Cluster.AppSecret(), method, s.Cluster.ReadWrite(), role, s.Cluster.Name))
	return c
}

// expectMoved finds the rows and the password in the successor, whose instances must be able to rewind.
func (s *scene) expectMoved(c *scene, rows []int64) {
	c.Do(func() (err error) {
		c.Clients, err = c.Cluster.Clients(c.Ctx)
		return err
	})
	c.Settle()
	if s.Err = c.Err; s.Err == nil {
		s.expect(c.Clients.Login.Password == s.Clients.Login.Password, "the password has changed")
		s.ExpectRows(c.Clients, c.Primary, rows)
		c.Err = s.Err
	}
	c.write(c.Primary)
	c.Settle()
	c.commit("{import: null, roles: null}")
	c.expectUndisturbed()
	c.expect(c.as(names.App).Password == s.as(names.App).Password, "the password has gone with the reference to it")
	old := c.Primary
	c.mark()
	c.diverge()
	c.said(old.Name, "rejoined", "rewind")
	c.end()
	s.Err = c.Err
}

func (s *scene) awaitMessage(words ...string) {
	s.AwaitHealth(fmt.Sprintf("to say %q", words), func(h api.Health) bool { return hasAll(h.Message, words...) })
}

func (s *scene) moveByCutover() {
	c := s.successor(origin.Physical, "mover")
	c.push("Declare")
	c.awaitMessage("following", "caught up")

	// A new pod carries on with the clone that it finds.
	for _, pod := range []string{c.Cluster.Pod(0), c.Cluster.Pod(1)} {
		c.Kubectl("delete", "pod", pod, "--namespace", c.Cluster.Namespace)
	}
	c.kills = maxKills // an agent that is away while the source stops rightly refuses the cutover
	cutover := c.request(api.Cutover)
	c.awaitMessage("the cutover waits for the source to shut down")
	s.Err = c.Err
	s.AwaitCommit()

	s.commit("instances: 0")
	stopped := time.Now()
	c.Err = s.Err
	result := c.AwaitResult(cutover)
	c.expect(result.Succeeded, "the cutover failed: %s", result.Message)
	c.AwaitHealth("to have the source's system", func(h api.Health) bool { return h.SystemID == s.Health.SystemID && h.Phase == api.Ready })
	s.Err = c.Err
	s.note("the successor was Ready %.1f s after the source was told to stop", time.Since(stopped).Seconds())
	s.expectMoved(c, s.acknowledged())
	s.commit("instances: 1")
}

func (s *scene) moveToNewVersion() {
	rows := s.acknowledged()
	c := s.successor(origin.Logical, "postgres")
	c.push("Declare")
	c.said("imported", "the source was written to during the copy")
	s.expectMoved(c, rows)
}
