package api

import (
	"time"

	"github.com/pgkeel/pgkeel/policy/bucket"
)

// DefaultBackupSchedule applies where a spec names none.
const DefaultBackupSchedule = "0 2 * * *"

// ReasonBackedUp is that of the Event which tells of a complete backup.
const ReasonBackedUp = "BackedUp"

// Backup turns on WAL archiving and base backups.
type Backup struct {
	bucket.Store `json:",inline"`
	// Schedule is when to take a base backup: the five fields of cron, minutes first. The default is daily at 02:00.
	Schedule string `json:"schedule,omitempty"`
	// Verify is when to restore the latest backup into a scratch pod and check it. The default is never.
	Verify string `json:"verify,omitempty"`
	// TimeZone is that of both schedules, such as Europe/Berlin. The default is UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// Keep is how far back a restore must reach, such as 36h, 14d or 4w. The default is 14d.
	Keep bucket.Keep `json:"keep,omitempty"`
}

// Archive is what the bucket holds of a cluster. Its end moves all the time, so it is given only while it stands still.
type Archive struct {
	// Life names the cluster's folder in the archive.
	Life string `json:"life,omitempty"`
	// RestorableFrom is the earliest time that can be restored. It is absent until the first backup is complete.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +optional
	RestorableFrom time.Time `json:"restorableFrom,omitzero"`
	// RestorableUntil is the latest, while archiving fails. Otherwise that is within a minute of now.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +optional
	RestorableUntil time.Time `json:"restorableUntil,omitzero"`
	// LastBackup is when the latest complete backup ended.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +optional
	LastBackup time.Time `json:"lastBackup,omitzero"`
	// Failing says why WAL is not reaching the bucket.
	Failing string `json:"failing,omitempty"`
}

// Verification is how the restore of a backup into a scratch pod went.
type Verification struct {
	// Time is when it ended.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Time      time.Time `json:"time"`
	Succeeded bool      `json:"succeeded"`
	// Message says what was checked, or what is wrong.
	Message string `json:"message,omitempty"`
}
