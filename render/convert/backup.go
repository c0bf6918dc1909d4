package convert

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/admit"
)

const barmanPlugin = "barman-cloud.cloudnative-pg.io"

func (c *conversion) backup() {
	from, retention := c.store()
	schedules := c.companions("ScheduledBackup")
	if !from.given() || !c.put(spec("backup"), storeOf(from), from) {
		for _, schedule := range schedules {
			schedule.drop(Lost, "there is no bucket to back up to; set spec.backup")
		}
		return
	}
	if keep := retention.text(); keep == "" {
		c.set(spec("backup", "keep"), "3650d")
		from.note(Check, "it had no retentionPolicy, which keeps backups for ever, so keep is ten years")
	} else {
		c.put(spec("backup", "keep"), keepOf(keep), retention)
	}
	if at := spec("postgres", "parameters", "archive_timeout"); !c.has(at) {
		c.set(at, "5min")
		from.note(Check, "archive_timeout is CloudNativePG's 5min; delete it, and WAL reaches the bucket sooner")
	}
	c.schedule(from, schedules)
}

// store finds the bucket and its retention, in the plugin's ObjectStore or in the Cluster.
func (c *conversion) store() (store, retention field) {
	store, retention = c.spec.at("backup", "barmanObjectStore"), c.spec.at("backup", "retentionPolicy")
	for _, plugin := range c.spec.at("plugins").members() {
		if plugin.at("name").text() != barmanPlugin {
			plugin.drop(Lost, "pgkeel has no plugins")
			continue
		}
		if plugin.at("enabled").is(false) {
			plugin.drop(Dropped, "it is switched off")
			continue
		}
		name := plugin.at("parameters", "barmanObjectName")
		found, ok := c.named("ObjectStore", name)
		if !ok {
			name.note(Lost, "that ObjectStore is not in the input, and without it there are no backups; give its file too")
			continue
		}
		store.drop(Dropped, "the plugin's ObjectStore counts")
		store = found.root().at("spec", "configuration")
		if own := found.root().at("spec", "retentionPolicy"); own.given() {
			retention = own
		}
	}
	return store, retention
}

// storeOf is one part, since a bucket without its endpoint is another bucket.
func storeOf(from field) admit.Document {
	store := pick(map[string]field{"url": from.at("destinationPath"), "endpoint": from.at("endpointURL")})
	if ca := from.at("endpointCA"); ca.given() {
		store["ca"] = pick(map[string]field{"secret": ca.at("name"), "key": ca.at("key")})
	}
	from.at("wal").members() // these two are accounted for field by field, since one may ask for encryption
	from.at("data").members()
	s3, azure, google := from.at("s3Credentials"), from.at("azureCredentials"), from.at("googleCredentials")
	for _, identity := range []field{s3.at("inheritFromIAMRole"), azure.at("inheritFromAzureAD"), google.at("gkeEnvironment")} {
		identity.take() // which is what no credentials mean
	}
	id, secret := s3.at("accessKeyId"), s3.at("secretAccessKey")
	switch {
	case azure.given():
		id, secret = azure.at("storageAccount"), azure.at("storageKey")
		splitContainer(store)
	case google.given():
		secret = google.at("applicationCredentials")
	}
	if secret.given() {
		store["credentials"] = pick(map[string]field{"secret": secret.at("name"), "idKey": id.at("key"), "secretKey": secret.at("key")})
		if holder := id.at("name"); holder.given() && holder.text() != secret.at("name").text() {
			holder.note(Lost, "both keys must be in one Secret; copy this one to the other")
		}
	}
	return store
}

// splitContainer turns Azure's https://account.host/container/path into an endpoint and a URL.
func splitContainer(store admit.Document) {
	address, err := url.Parse(fmt.Sprint(store["url"]))
	if err != nil || address.Host == "" {
		return
	}
	account, path := "", strings.TrimPrefix(address.Path, "/")
	if !strings.Contains(address.Host, ".blob.") { // an emulator has the account in the path
		account, path, _ = strings.Cut(path, "/")
	}
	store["url"] = "azblob://" + path
	store["endpoint"] = strings.TrimSuffix(address.Scheme+"://"+address.Host+"/"+account, "/")
}

// keepOf turns months into days. Days and weeks are spelled alike.
func keepOf(retention string) string {
	if count, isMonths := strings.CutSuffix(retention, "m"); isMonths {
		if months, err := strconv.Atoi(count); err == nil {
			return fmt.Sprint(months*31, "d")
		}
	}
	return retention
}

func (c *conversion) schedule(store field, schedules []field) {
	snapshots := func(f field) bool { return admit.Path{"spec", "method"}.Text(f.object.doc) == "volumeSnapshot" }
	chosen := slices.IndexFunc(schedules, func(f field) bool { return !f.at("suspend").is(true) && !snapshots(f) })
	for i, from := range schedules {
		switch {
		case from.at("suspend").is(true):
			from.drop(Dropped, "it is suspended")
		case snapshots(from):
			from.drop(Lost, "pgkeel backs up to a bucket, not to snapshots")
		case i != chosen:
			from.drop(Lost, "a cluster has one schedule, and an earlier ScheduledBackup gave it")
		default:
			text := from.at("schedule")
			schedule, remark := scheduleOf(text.text())
			if c.put(spec("backup", "schedule"), schedule, text) && remark != "" {
				text.note(Check, remark)
			}
		}
	}
	if chosen < 0 {
		store.note(Check, "no ScheduledBackup in the input is for this bucket, and pgkeel takes a backup each day")
	}
}

// scheduleOf translates a schedule whose first field is seconds, and whose last may be left out.
func scheduleOf(theirs string) (ours, remark string) {
	switch fields := strings.Fields(strings.ReplaceAll(theirs, "?", "*")); {
	case len(fields) == 2 && fields[0] == "@every":
		ours = every(fields[1])
		return ours, fmt.Sprintf("backups now follow the clock: %q", ours)
	case len(fields) == 5:
		ours = strings.Join(append(fields[1:], "*"), " ")
		return ours, fmt.Sprintf("CloudNativePG reads seconds first even in five fields, so it ran at %q; if you meant minutes first, write %q", ours, theirs)
	case len(fields) == 6:
		return strings.Join(fields[1:], " "), ""
	}
	return theirs, ""
}

// every is the schedule that comes closest to an interval without being rarer.
func every(interval string) string {
	const day = 24 * time.Hour
	switch d, err := time.ParseDuration(interval); {
	case err != nil:
		return "@every " + interval
	case d >= 7*day:
		return "0 0 * * 0"
	case d >= day:
		return "0 0 * * *"
	case d >= time.Hour:
		return fmt.Sprintf("0 */%d * * *", int(d.Hours()))
	default:
		return fmt.Sprintf("*/%d * * * *", max(int(d.Minutes()), 1))
	}
}
