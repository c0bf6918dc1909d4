package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/render/plan"
	"github.com/pgkeel/pgkeel/sync/gittest"
)

func TestPlanSaysWhatWillHappen(t *testing.T) {
	t.Parallel()
	const (
		rolls = "rolling restart, switchover"
		tag   = `18"`
		three = "instances: 3"
	)
	with := func(line string) string { return spec(three, three+"\n  "+line) }
	parameter := func(major, text string) string { return spec(tag, major+`", parameters: {`+text+"}") }
	cases := []struct{ before, after, want string }{
		{spec(), "# a comment\r\n" + spec("1Gi", "1024Mi", "  instances: 3\n", ""), ""},
		{"", spec(), "create"},
		{spec(), "", "orphaned"},
		{with("whenRemoved: destroy"), "", "destroy"},
		{with("whenRemoved: destroy"), "# emptied", "orphaned"},
		{spec(), with("whenRemoved: destroy"), "update, warning"},
		{spec(), parameter("18", "work_mem: 8MB"), "reload"},
		{parameter("18", "Work_Mem: 8MB"), parameter("18", "work_mem: 8MB"), "update"},
		{spec(), spec(tag, tag+`, hba: {office: "hostssl app app 10.0.0.0/8 scram-sha-256"}`), "reload"},
		{parameter("18", "shared_buffers: 1GB"), spec(), rolls},
		{spec(tag, `17"`), parameter("17", "autovacuum_max_workers: 5"), rolls},
		{spec(), parameter("18", "autovacuum_max_workers: 5"), "reload"},
		{spec(), parameter("18", "work_mme: 8MB"), "reload, warning"},
		{spec(), spec(tag, `18.1"`), rolls},
		{spec(), with("resources: {limits: {memory: 1Gi}}"), rolls},
		{spec(), with("nodeSelector: {disk: fast}"), rolls},
		{spec(), with("failureTimeout: 3s"), "update"},
		{spec(), spec(tag, tag+", preload: {auto_explain: true}"), rolls},
		{parameter("18", "shared_preload_libraries: a"), spec(tag, tag+", preload: {a: true}"), "update"},
		{spec(), with("serviceAccountName: db"), rolls},
		{spec(), with("roles: {wiki: {}}"), "update, update"},
		{with("roles: {wiki: {}}"), spec(), "update, warning"},
		{with("roles: {wiki: {}}"), with("roles: {wiki: {drop: true}}"), "drop, warning"},
		{spec(), with("databases: {app: {}, old: {drop: true}}"), "drop"},
		{spec(), with("databases: {app: {extensions: {cube: {drop: true}}}}"), "drop"},
		{spec(), with("databases: {app: {locale: C}}"), "warning"},
		{"", with("import: {method: logical, host: old}\n  databases: {old: {drop: true}}"), "create, drop"},
		{spec(), with("backup: {url: s3://b}"), "update"},
		{with("backup: {url: s3://b}"), spec(), "warning"},
		{with("backup: {url: s3://b}"), with("backup: {url: s3://b, keep: 1w}"), "drop"},
		{with("backup: {url: s3://b}"), with("backup: {url: s3://b, keep: 3w}"), "update"},
		{with("backup: {url: s3://b}"), with("backup: {url: s3://c}"), "warning, update"},
		{with("pooler: {image: a}\n  services: {db: {}}"), spec(), "warning, warning"},
		{spec(three, "instances: 1"), spec(three, "instances: 1", tag, `18.1"`), "restart"},
		{spec(three, "instances: 0"), spec(three, "instances: 0", tag, `18.1"`), "update"},
		{spec(), spec(three, `maintenance: {a: {schedule: "0 2 * * *", length: 1h}}`, tag, `18.1"`), rolls + ", held, update"},
		{spec(), spec(three, "instances: 5"), "scale"},
		{spec(), spec(three, "instances: 2"), "scale, switchover"},
		{spec(), spec(three, "instances: 0"), "hibernate"},
		{spec(), spec("1Gi", "2Gi"), "volume growth"},
		{spec(), spec("1Gi", "512Mi"), "volume move, switchover"},
		{spec(), spec("1Gi", "2Gi, class: fast"), "volume move, switchover"},
		{spec(), spec("1Gi", "1Gi, wal: {size: 1Gi}"), "volume move, switchover"},
		{spec(three, "instances: 1"), spec("1Gi", "512Mi"), "refused"},
		{spec("1Gi", "1Gi, wal: {size: 1Gi}"), spec(), "refused"},
		{spec(), spec(tag, `17"`), "refused"},
		{spec(), spec("size", "szie"), "refused"},
		{spec(), "{", "refused"},
		{spec("size", "szie"), spec("size", "szie"), ""},
		{spec("size", "szie"), spec(), "update"},
	}
	p := newPerson(t, t.TempDir())
	p.git("init", "--initial-branch=main")
	// A broken file spares throwaway clusters, so it has a repository to itself.
	broken := slices.IndexFunc(cases, func(c struct{ before, after, want string }) bool { return c.after == "{" })
	dirOf := func(i int) string { return map[bool]string{false: "clusters", true: "broken"}[i == broken] }
	for step := range 2 {
		for i, c := range cases {
			file, text := fmt.Sprintf("%s/c%d.yaml", dirOf(i), i), []string{c.before, c.after}[step]
			if p.write(file, strings.Replace(text, "shop", fmt.Sprint("c", i), 1)); text == "" {
				check(t, os.Remove(p.path(file)))
			}
		}
		p.git("add", "--all")
		p.git("commit", "--message=step")
	}
	got := map[string][]string{}
	for _, dir := range []string{"clusters", "broken"} {
		var forecast plan.Plan
		p.decode("plan HEAD~1 HEAD --path "+dir, &forecast)
		for _, cluster := range forecast.Clusters {
			for _, step := range cluster.Steps {
				got[cluster.Name] = append(got[cluster.Name], string(step.Kind))
			}
		}
		if !forecast.Refused || forecast.Clusters[0].Steps[0].Kind != plan.Refused {
			t.Errorf("the refusals do not come first: %+v", forecast)
		}
	}
	for i, c := range cases {
		if got := strings.Join(got[fmt.Sprint("c", i)], ", "); got != c.want {
			t.Errorf("from\n%s\nto\n%s\ngot %q, want %q", c.before, c.after, got, c.want)
		}
	}
}

func TestPlanComparesAPullRequestWithWhereItBegan(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	p.want(0, "plan", "No changes; 1 cluster unchanged.")
	p.git("switch", "--create", "topic")
	p.server.Commit("main", gittest.Files{"clusters/wiki.yaml": spec("shop", "wiki")})
	p.git("fetch")
	p.server.Down.Store(true)

	p.write(shopFile, spec(`18"`, "18\", parameters: {log_line_prefix: '@all | `x` <b>'}"))
	p.want(0, "plan -o markdown", "| `prod/shop` | reload | `` log_line_prefix (default) -> @all \\| `x` <b> `` |", "!wiki")
	p.want(0, "plan origin/main", "prod/wiki\n orphaned")
	p.want(2, "plan nowhere", "nowhere is not a commit")

	p.write("clusters/pause/prod/shop.yaml", "scope: changes")
	p.want(0, "plan", "pause no changes, but healing goes on", "held the cluster is paused")
	check(t, os.Remove(p.path("clusters/pause/prod/shop.yaml")))

	p.want(2, "restart shop --local", "reading the status branch")
	p.server.Down.Store(false)
	p.want(0, "restart shop --local")
	p.want(0, "plan main HEAD", "operation restart, if merged before", "!reload")
}

func TestAPlanForAFleetFitsInAComment(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	var same, each []string
	for i := range 1000 {
		same = append(same, spec("shop", fmt.Sprint("a", i)))
		each = append(each, spec("shop", fmt.Sprint("b", i), "1Gi", fmt.Sprint(1000+i, "Mi")))
	}
	p.write("clusters/more.yaml", strings.Join(same, "---\n"))
	p.want(0, "plan -o markdown", "1000 clusters affected (create: 1000)", "and 990 more", "!does not fit")
	p.write("clusters/more.yaml", strings.Join(each, "---\n"))
	if comment := p.want(0, "plan -o markdown", "does not fit"); len(comment) > 65536 {
		t.Errorf("the comment has %d bytes", len(comment))
	}
}
