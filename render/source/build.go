package source

import "slices"

// build finds the yields of the units. A large kustomization is tried in parts first.
func (l *loader) build(units []*unit) error {
	jobs := map[*unit][]Job{}
	for _, u := range units {
		if isKustomization(u.file) {
			jobs[u] = l.split(u.file)
		} else {
			u.yields = []*yield{l.plain(u.file)}
		}
	}
	if err := l.run(units, jobs); err != nil {
		return err
	}
	whole := map[*unit][]Job{}
	for _, u := range units {
		if len(u.yields) > 1 && !slices.ContainsFunc(u.yields, func(y *yield) bool { return y.pending }) && !addUp(u.yields) {
			whole[u] = []Job{{Kustomization: u.file}}
		}
	}
	return l.run(units, whole)
}

func (l *loader) plain(file string) *yield {
	return ofFile(&l.cache.plains, l.tree, file, func() *yield {
		docs, err := l.documents(file)
		if err != nil {
			return &yield{problem: &Problem{file, err.Error()}}
		}
		return l.admitAll(file, docs, nil)
	})
}

// run gives each unit the yields of its jobs. Those that the cache lacks go to the builder in one batch.
func (l *loader) run(units []*unit, jobs map[*unit][]Job) error {
	var missing []Job
	var places []**yield
	for _, u := range units {
		if jobs[u] == nil {
			continue
		}
		u.yields = make([]*yield, len(jobs[u]))
		for i, job := range jobs[u] {
			var ok bool
			if u.yields[i], ok = l.cache.builds.get(l.tree, job); !ok {
				missing, places = append(missing, job), append(places, &u.yields[i])
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	results, err := l.builder.Build(missing)
	if err != nil {
		return err
	}
	for i, built := range results {
		*places[i] = l.yieldOf(missing[i], built)
		if !built.Pending {
			l.cache.builds.put(l.tree, missing[i], *places[i], built.Looked...)
		}
	}
	return nil
}

func (l *loader) yieldOf(job Job, built Built) *yield {
	var docs []any
	for _, text := range built.Documents {
		parsed, err := parseYAML([]byte(text))
		if docs = append(docs, parsed...); err != nil {
			built.Problem = &Problem{job.Kustomization, err.Error()}
		}
	}
	y := l.admitAll(job.Kustomization, docs, built.Inputs)
	y.problem, y.pending, y.separable, y.configurations = built.Problem, built.Pending, built.Separable, built.Configurations
	return y
}
