package convert

import (
	"fmt"
	"slices"

	"github.com/pgkeel/pgkeel/policy/admit"
)

// draft is a PostgresCluster in the making. It remembers where each part came from, so that the rules of what may be
// declared are stated once: admit finds the parts that must go, and the draft tells which inputs are lost with them.
type draft struct {
	doc   admit.Document
	parts []part
}

// part is what goes as a whole if anything in it is refused.
type part struct {
	at   admit.Path
	from field
}

func spec(keys ...string) admit.Path { return slices.Concat(admit.Path{"spec"}, keys) }

func below(at admit.Path, keys ...string) admit.Path { return slices.Concat(at, keys) }

func (d *draft) set(at admit.Path, value any) {
	parent := d.doc
	for _, key := range at[:len(at)-1] {
		if _, ok := parent[key].(admit.Document); !ok {
			parent[key] = admit.Document{}
		}
		parent = parent[key].(admit.Document)
	}
	parent[at[len(at)-1]] = value
}

func (d *draft) has(at admit.Path) bool {
	_, ok := at.Find(d.doc)
	return ok
}

func (d *draft) remove(at admit.Path) {
	found, _ := at[:len(at)-1].Find(d.doc)
	parent, _ := found.(admit.Document)
	delete(parent, at[len(at)-1])
}

// put adds a part, unless a variable is left in it.
func (d *draft) put(at admit.Path, value any, from field) bool {
	if name := unresolved(at, value); name != "" {
		from.drop(Lost, needsVariable(name))
		return false
	}
	d.set(at, value)
	d.parts = append(d.parts, part{at, from})
	return true
}

// carry copies a field, if it is given.
func (d *draft) carry(at admit.Path, from field) {
	if from.given() {
		d.put(at, from.take(), from)
	}
}

// carryEach copies the entries of a map, each as a part of its own.
func (d *draft) carryEach(at admit.Path, from field) {
	for _, entry := range from.members() {
		d.put(below(at, entry.name()), entry.take(), entry)
	}
}

// standIns take the place of what a spec cannot do without.
var standIns = map[string]string{
	"spec.postgres.image": "postgres:18", "spec.storage.size": "10Gi", "spec.pooler.image": "pgbouncer:latest",
}

// mend takes out what admit refuses, until it refuses nothing.
func (d *draft) mend(whole field) error {
	for {
		_, errs := admit.Cluster(d.doc)
		if errs == nil {
			return nil
		}
		// One fault may cause others, so only the first is heeded.
		fault := errs[0]
		guilty, found := d.partAt(fault.Field)
		standIn, needed := standIns[fault.Field.String()]
		switch {
		case needed && !d.has(fault.Field):
			d.set(fault.Field, standIn)
			whole.note(Lost, fmt.Sprintf("%s is a stand-in, %s; put in the right one", fault.Field, standIn))
		case found:
			d.remove(guilty.at)
			guilty.from.note(Lost, fmt.Sprintf("pgkeel refuses it (%s)", fault))
		default:
			return fault
		}
	}
}

// partAt finds the smallest part that holds a field.
func (d *draft) partAt(at admit.Path) (smallest part, found bool) {
	for _, p := range d.parts {
		if len(p.at) <= len(at) && len(p.at) >= len(smallest.at) && slices.Equal(p.at, at[:len(p.at)]) && d.has(p.at) {
			smallest, found = p, true
		}
	}
	return smallest, found
}

// pick takes the fields that are given, by the names that they get.
func pick(fields map[string]field) admit.Document {
	doc := admit.Document{}
	for name, f := range fields {
		if f.given() {
			doc[name] = f.take()
		}
	}
	return doc
}

// setOf turns a list of names into the map that a spec has for it.
func setOf(list field) admit.Document {
	set := admit.Document{}
	for _, item := range list.members() {
		set[item.text()] = true
	}
	return set
}
