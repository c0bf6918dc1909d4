package plan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/setting"
	"github.com/pgkeel/pgkeel/policy/window"
	"github.com/pgkeel/pgkeel/render/objects"
)

// causes are the differences between two specs, sorted by what each takes.
type causes struct{ restart, reload, move, grow, update []string }

// change adds the steps from one good spec to another.
func (s *steps) change(was, is *api.PostgresCluster, now time.Time) {
	from, to := was.Spec, is.Spec
	var c causes
	c.postgres(from.Postgres, to.Postgres)
	c.storage(from.Storage, to.Storage)
	c.others(from, to)
	if !maps.Equal(was.Labels, is.Labels) || !maps.Equal(was.Annotations, is.Annotations) {
		c.update = append(c.update, "metadata")
	}
	if *from.Instances == 0 || *to.Instances == 0 {
		// Instances that do not run pick these up as they start.
		c.update, c.restart, c.reload = slices.Concat(c.update, c.restart, c.reload), nil, nil
	}
	if len(c.move) > 0 && min(*from.Instances, *to.Instances) < 2 {
		s.add(Refused, "%s: a move to new volumes needs a second instance; raise instances first", strings.Join(c.move, "; "))
		return
	}
	s.scale(is.ID(), *from.Instances, *to.Instances)
	s.list(Grow, c.grow)
	s.list(Reload, c.reload)
	s.disrupt(c, to, now)
	s.list(Update, c.update)
	s.contents(is.ID(), from.Contents, to.Contents)
	s.backup(from.Backup, to.Backup, now)
	s.connections(is.ID(), from, to)
	if !reflect.DeepEqual(from.Origin, to.Origin) {
		s.add(Update, "restore and import, which matter only until the cluster has data")
	}
	if len(*s) == 0 {
		s.add(Update, "only the spelling changes")
	}
	if from.WhenRemoved != api.FateDestroy && to.WhenRemoved == api.FateDestroy {
		s.add(Warning, "from now on, removing the spec deletes the data")
	}
}

func (s *steps) list(kind Kind, causes []string) {
	for _, cause := range causes {
		s.add(kind, "%s", cause)
	}
}

func (s *steps) scale(id names.Cluster, from, to int32) {
	switch {
	case from == to:
	case to == 0:
		s.add(Hibernate, "every instance stops, and the data is kept")
	case from == 0:
		s.add(Scale, "wakes with %s", instances(to))
	default:
		s.add(Scale, "from %d to %s", from, instances(to))
	}
	if to > 0 && to < from {
		s.add(Switchover, "only if the primary is %s or higher", id.Pod(int(to)))
	}
	if to == 1 && from > 1 {
		s.add(Warning, "one instance has no standby to fail over to")
	}
}

// connections adds the steps that change how clients get in.
func (s *steps) connections(id names.Cluster, from, to api.Spec) {
	for _, name := range keys(from.Services, to.Services) {
		was, had := from.Services[name]
		switch is, has := to.Services[name]; {
		case !has:
			s.add(Warning, "the Service %s is deleted", name)
		case !had || !reflect.DeepEqual(was, is):
			s.add(Update, "the Service %s", name)
		}
	}
	switch {
	case equality.Semantic.DeepEqual(from.Pooler, to.Pooler):
	case to.Pooler == nil:
		s.add(Warning, "the pooler is deleted, with its Service %s", id.Pooler())
	case from.Pooler == nil:
		s.add(Update, "a pooler starts behind the Service %s", id.Pooler())
	default:
		s.add(Update, "the pooler; if its pods are replaced, their clients reconnect")
	}
	if from.NetworkPolicy == nil && to.NetworkPolicy != nil {
		s.add(Warning, "from now on, only the clients that networkPolicy admits can connect")
	}
}

// disrupt adds the steps that take instances down.
func (s *steps) disrupt(c causes, to api.Spec, now time.Time) {
	if len(c.move) > 0 {
		s.add(Move, "%s; one instance at a time, and refused if the data would not fit", strings.Join(c.move, "; "))
	}
	switch {
	case len(c.restart)+len(c.move) == 0:
		return
	case *to.Instances == 1:
		s.add(Restart, "%s; the only instance is down meanwhile", strings.Join(c.restart, "; "))
	default:
		s.list(RollingRestart, c.restart)
		*s = slices.DeleteFunc(*s, func(step Step) bool { return step.Kind == Switchover })
		s.add(Switchover, "clients reconnect when the primary's turn comes")
	}
	if len(to.Maintenance) > 0 {
		when := "one is open now"
		if opens := window.Opens(to.Maintenance, now); opens.After(now) {
			when = "the next opens at " + opens.UTC().Format(time.RFC3339)
		}
		s.add(Held, "restarts and switchovers wait for a maintenance window; %s", when)
	}
}

func (c *causes) postgres(from, to api.Postgres) {
	if from.Image != to.Image {
		c.restart = append(c.restart, fmt.Sprintf("image %s -> %s", from.Image, to.Image))
	}
	if !maps.Equal(from.HBA, to.HBA) {
		c.reload = append(c.reload, "pg_hba.conf")
	}
	major, _ := admit.MajorVersion(to.Image)
	was, is := from.Settings(), to.Settings()
	for _, name := range keys(was, is) {
		if spell(was, name) == spell(is, name) {
			continue
		}
		cause := fmt.Sprintf("%s %s -> %s", name, spell(was, name), spell(is, name))
		switch effect := setting.EffectOf(name, major); {
		case effect == setting.Restart:
			c.restart = append(c.restart, cause)
		case effect == setting.Unknown && strings.Contains(name, "."):
			c.reload = append(c.reload, cause+" (a restart, if its extension says so)")
		default:
			c.reload = append(c.reload, cause)
		}
	}
}

func spell(parameters map[string]string, name string) string {
	switch value, set := parameters[name]; {
	case !set:
		return "(default)"
	case value == "":
		return "''"
	default:
		return value
	}
}

func (c *causes) storage(from, to api.Storage) {
	before, after := from.Volumes(), to.Volumes()
	for _, volume := range slices.Sorted(maps.Keys(after)) {
		was, existed := before[volume]
		is := after[volume]
		sizes := fmt.Sprintf("%s volumes %s -> %s", volume, &was.Size, &is.Size)
		switch {
		case !existed:
			c.move = append(c.move, fmt.Sprintf("new %s volumes of %s", volume, &is.Size))
		case !was.SameClass(is):
			c.move = append(c.move, fmt.Sprintf("%s volumes to %s", volume, classOf(is)))
		case is.Size.Cmp(was.Size) < 0:
			c.move = append(c.move, sizes)
		case is.Size.Cmp(was.Size) > 0:
			c.grow = append(c.grow, sizes)
		}
		if existed && !equality.Semantic.DeepEqual(was.MaxSize, is.MaxSize) {
			c.update = append(c.update, "maxSize of the "+volume+" volumes")
		}
	}
}

func classOf(storage api.Storage) string {
	switch {
	case storage.Class != "":
		return "class " + storage.Class
	case storage.Provisioner != "":
		return "a new class of " + storage.Provisioner
	}
	return "the default class"
}

// others sorts every other field by whether it alone changes the rendered pod, so a new field needs no rule here.
func (c *causes) others(from, to api.Spec) {
	to.Instances, to.Postgres, to.Storage = from.Instances, from.Postgres, from.Storage
	to.Contents, to.Origin, to.Backup, to.Services, to.Pooler = from.Contents, from.Origin, from.Backup, from.Services, from.Pooler
	for field, value := range reflect.ValueOf(to).Fields() {
		only := from
		reflect.ValueOf(&only).Elem().FieldByIndex(field.Index).Set(value)
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case equality.Semantic.DeepEqual(from, only):
		case equality.Semantic.DeepEqual(pod(from), pod(only)):
			c.update = append(c.update, name)
		default:
			c.restart = append(c.restart, name)
		}
	}
}

func pod(spec api.Spec) corev1.PodTemplateSpec {
	return objects.Cluster{Spec: spec}.PodTemplate()
}
