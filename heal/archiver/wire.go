package archiver

import "github.com/pgkeel/pgkeel/policy/bucket"

// ServeCommand is the program's only argument. It then reads one Request from its standard input, and for Ship any
// number of Feeds, and writes Replies, all as JSON. It gives up when its input ends. Both sides come from one image,
// so this has no version.
const ServeCommand = "serve"

// Request is one job. With none set it asks for a Survey.
type Request struct {
	Client  Client      `json:"client"`
	Ship    *Source     `json:"ship,omitempty"`
	Drain   *DrainJob   `json:"drain,omitempty"`
	Backup  *BackupJob  `json:"backup,omitempty"`
	Prune   *PruneJob   `json:"prune,omitempty"`
	Restore *RestoreJob `json:"restore,omitempty"`
}

// DrainJob holds the arguments of Client.Drain.
type DrainJob struct {
	Source Source `json:"source"`
	Feed   Feed   `json:"feed"`
}

// PruneJob holds the arguments of Client.Prune.
type PruneJob struct {
	Life bucket.Life `json:"life"`
	Keep bucket.Keep `json:"keep"`
}

// Reply is news of a job, or with Done its outcome.
type Reply struct {
	Progress *Progress `json:"progress,omitempty"`
	Status   *Status   `json:"status,omitempty"`

	Done     bool     `json:"done,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
	Survey   Survey   `json:"survey,omitzero"`
	Life     Life     `json:"life,omitzero"`
	Backup   Backup   `json:"backup,omitzero"`
	Restored Restored `json:"restored,omitzero"`
}
