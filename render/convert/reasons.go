package convert

import (
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/admit"
)

// reasons say why fields are not carried over. Each is known by its last key, or its last two.
var reasons = []struct {
	level  Level
	fields string
	text   string
}{
	{Dropped, "status uid resourceVersion generation creationTimestamp managedFields finalizers ownerReferences selfLink", "it was written by Kubernetes"},
	{Dropped, "metadata.labels metadata.annotations", "the object becomes part of the cluster's spec"},
	{Dropped, "description comment", "pgkeel has no place for it; keep it as a comment"},
	{Dropped, "monitoring", "every pod serves metrics, and the chart makes one PodMonitor for all; its queries and relabelings are pgkeel's own"},
	{Dropped, "primaryUpdateStrategy primaryUpdateMethod", "standbys restart first, then the primary switches over; spec.maintenance says when"},
	{Dropped, "minSyncReplicas maxSyncReplicas synchronous syncReplicaElectionConstraint", "with two or more instances, commits always wait for a standby"},
	{Dropped, "failoverDelay switchoverDelay startDelay stopDelay smartShutdownTimeout promotionTimeout probes livenessProbeTimeout",
		"pgkeel has one timer for this, spec.failureTimeout"},
	{Dropped, "replicationSlots", "pgkeel keeps the standbys' slots on every instance"},
	{Dropped, "nodeMaintenanceWindow enablePDB", "a drain moves the primary, and an instance that stays away is rebuilt"},
	{Dropped, "postgresUID postgresGID seccompProfile podSecurityContext securityContext", "pgkeel's pods meet the restricted Pod Security level in any image"},
	{Dropped, "logLevel imagePullPolicy ephemeralVolumesSizeLimit ephemeralVolumeSource deploymentStrategy updateStrategy", "pgkeel chooses this itself"},
	{Dropped, "resizeInUseVolumes accessModes volumeMode", "pgkeel makes its own claims, and grows them where the class allows"},
	{Dropped, "dataChecksums walSegmentSize localeProvider", "pgkeel chooses this for a new cluster, and an import keeps what it finds"},
	{Dropped, "topologySpreadConstraints", "instances prefer separate nodes and zones; spec.affinity can require that"},
	{Dropped, "databaseReclaimPolicy databaseRoleReclaimPolicy", "removing an entry never drops anything"},
	{Dropped, "disabledDefaultServices", "every cluster has -rw, -ro and -r"},
	{Dropped, "ports", "a Service listens on 5432, and Kubernetes picks its node port"},
	{Dropped, "compression jobs maxParallel immediateCheckpoint backup.target spec.target instanceSidecarConfiguration tags historyTags " +
		"additionalCommandArgs archiveAdditionalCommandArgs restoreAdditionalCommandArgs",
		"pgkeel compresses with zstd, uploads in parallel, and backs up from a standby"},
	{Dropped, "serverName", "each life of a cluster gets a folder of its own"},
	{Dropped, "immediate backupOwnerReference method pluginConfiguration online onlineConfiguration isWALArchiver",
		"one backup.url turns on archiving and a first backup at once"},
	{Dropped, "superuserSecret", "enableSuperuserAccess is not on"},
	{Dropped, "retentionPolicy", "there is no store to keep backups in"},
	{Dropped, "replicationTLSSecret clientCASecret serverCASecret", "instances trust pgkeel's own authority, and clients log in with passwords"},
	{Dropped, "externalClusters recovery.source recovery.backup recovery.recoveryTarget recovery.volumeSnapshots pg_basebackup.source initdb.import",
		"it told where the first data came from, and pgkeel reads no Barman archive; import the running cluster"},

	{Lost, "encryption", "ask the bucket to encrypt by default, or set backup.encryption to encrypt with age"},
	{Lost, "region", "pgkeel reads no region from a Secret; write it in backup.region"},
	{Lost, "sessionToken storageSasToken connectionString", "pgkeel takes an account's name and key, or the pod's cloud identity"},
	{Lost, "volumeSnapshot", "pgkeel backs up to a bucket, not to snapshots"},
	{Lost, "postgresql.extensions", "pgkeel mounts no extension images; use a PostgreSQL image that holds them"},
	{Lost, "enableAlterSystem", "ALTER SYSTEM is refused; settings come from Git"},
	{Lost, "ldap pg_ident", "clients log in with passwords that PostgreSQL holds"},
	{Lost, "serverAltDNSNames", "list the names in the hosts of an entry of spec.services"},
	{Lost, "tablespaces tablespace", "an instance has one volume for data"},
	{Lost, "replica", "pgkeel follows another server only during a physical import, until the cutover"},
	{Lost, "envFrom", "name each variable in spec.env"},
	{Lost, "postInitApplicationSQLRefs postInitTemplateSQLRefs postInitSQLRefs", "write the SQL into a database's initSQL; imported data has had it already"},
	{Lost, "schemas", "create them in initSQL; imported data has them already"},
}

func reasonForField(at admit.Path) (Level, string) {
	last, lastTwo := at[len(at)-1], at[max(len(at)-2, 0):].String()
	for _, reason := range reasons {
		if fields := strings.Fields(reason.fields); slices.Contains(fields, last) || slices.Contains(fields, lastTwo) {
			return reason.level, reason.text
		}
	}
	return Lost, "pgkeel has nothing like it"
}

// reasonForKind is for an object of CloudNativePG's that no cluster has used.
func reasonForKind(kind string) (Level, string) {
	switch kind {
	case "ScheduledBackup", "Pooler", "Database", "DatabaseRole":
		return Lost, "its Cluster is not in the input"
	case "ObjectStore", "ImageCatalog", "ClusterImageCatalog":
		return Dropped, "no Cluster in the input uses it for its image or its own backups"
	case "Backup":
		return Dropped, "take one with pgkeel backup"
	}
	return Lost, "pgkeel has nothing like it"
}
