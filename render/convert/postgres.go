package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
)

// theirDefaults are the settings of CloudNativePG's that applications can notice, and that differ from pgkeel's.
var theirDefaults = map[string]string{
	"wal_level": "logical", "max_worker_processes": "32", "max_parallel_workers": "32", "max_replication_slots": "32",
	"ssl_min_protocol_version": "TLSv1.3",
}

// selfLoading are the libraries that CloudNativePG loads once a setting of theirs is given, and whether it also
// creates their extension in each database.
var selfLoading = map[string]bool{"auto_explain": false, "pg_failover_slots": false, "pg_stat_statements": true, "pgaudit": true}

// operational are the settings that a manifest read back from Kubernetes holds for the operator's own use.
var operational = strings.Fields(`archive_mode full_page_writes wal_log_hints logging_collector log_destination log_directory
	log_filename log_rotation_age log_rotation_size log_truncate_on_rotation`)

func (c *conversion) postgres() {
	from, at := c.spec.at("postgresql"), spec("postgres", "parameters")
	defaults := maps.Clone(theirDefaults)
	for _, parameter := range from.at("parameters").members() {
		name := strings.ToLower(parameter.name())
		delete(defaults, name)
		if slices.Contains(operational, name) {
			parameter.drop(Dropped, "pgkeel sets it")
		} else {
			c.put(below(at, name), parameter.take(), parameter)
		}
	}
	for name, value := range defaults {
		c.set(below(at, name), value)
	}
	if len(defaults) > 0 {
		from.at("parameters").note(Check, "CloudNativePG's defaults are written out: "+strings.Join(slices.Sorted(maps.Keys(defaults)), ", "))
	}
	if limit := c.spec.at("resources", "limits", "memory"); limit.given() && !c.has(below(at, "shared_buffers")) {
		limit.note(Check, "shared_buffers and the other memory settings that you do not set now follow this limit")
	}
	c.libraries(from.at("shared_preload_libraries"))
	c.hba(from.at("pg_hba"))
}

// tuned are the libraries of selfLoading that have a setting.
func (c *conversion) tuned() []string {
	parameters := c.spec.at("postgresql", "parameters").members()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(selfLoading)), func(library string) bool {
		return !slices.ContainsFunc(parameters, func(p field) bool { return strings.HasPrefix(p.name(), library+".") })
	})
}

func (c *conversion) libraries(list field) {
	var libraries []string
	for _, item := range list.members() {
		libraries = append(libraries, item.text())
	}
	if !slices.IsSorted(libraries) {
		// Only the parameter keeps an order of its own.
		c.put(spec("postgres", "parameters", api.PreloadParameter), strings.Join(libraries, ","), list)
		libraries = nil
	}
	for _, library := range slices.Concat(libraries, c.tuned()) {
		c.put(spec("postgres", "preload", library), true, list)
	}
}

func (c *conversion) hba(lines field) {
	const plain = "host all all all scram-sha-256"
	for i, line := range lines.members() {
		text, _, _ := strings.Cut(line.text(), "#")
		if rule := strings.Join(strings.Fields(text), " "); rule != "" {
			c.put(spec("postgres", "hba", fmt.Sprintf("line-%03d", i+1)), rule, line)
		}
	}
	c.set(spec("postgres", "hba", "without-tls"), plain)
	lines.note(Check, "the line without-tls admits clients that use no TLS, as CloudNativePG does; delete it if all of yours do")
}
