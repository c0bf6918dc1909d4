# A rule file for Prometheus. The chart narrows each matcher =~".+" to its own namespaces.
# Both replicas of heal give the same series, so every rule aggregates. docs/runbooks.md has a section for each alert.
groups:
  - name: pgkeel-clusters
    rules:
      - alert: PgkeelClusterUnavailable
        expr: max by (namespace, pg_cluster) (pgkeel_cluster_phase{namespace=~".+", phase="Unavailable"})
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pg_cluster }} cannot commit."}
      - alert: PgkeelClusterDegraded
        expr: max by (namespace, pg_cluster) (pgkeel_cluster_phase{namespace=~".+", phase="Degraded"})
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pg_cluster }} lacks an instance."}
      - alert: PgkeelFailedOver
        expr: max by (namespace, pg_cluster) (increase(pgkeel_cluster_failovers_total{namespace=~".+", kind="failover"}[15m])) > 0
        labels: {severity: info}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pg_cluster }} has failed over."}
      - alert: PgkeelStandbyLags
        expr: max by (namespace, pg_cluster, standby) (pgkeel_pg_standby_lag_seconds{namespace=~".+"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.standby }} is more than a minute behind."}
      - alert: PgkeelVolumeFilling
        expr: max by (namespace, pg_cluster, pod, volume) (1 - pgkeel_volume_free_bytes{namespace=~".+"} / pgkeel_volume_size_bytes) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.volume }} volume of {{ $labels.namespace }}/{{ $labels.pod }} is more than 80% full."}
      - alert: PgkeelVolumeAlmostFull
        expr: max by (namespace, pg_cluster, pod, volume) (1 - pgkeel_volume_free_bytes{namespace=~".+"} / pgkeel_volume_size_bytes) > 0.95
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.volume }} volume of {{ $labels.namespace }}/{{ $labels.pod }} is more than 95% full."}
      - alert: PgkeelSlowFsync
        expr: max by (namespace, pg_cluster, pod, volume) (pgkeel_volume_fsync_p99_seconds{namespace=~".+"}) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.volume }} volume of {{ $labels.namespace }}/{{ $labels.pod }} takes more than 100 ms to fsync."}
      - alert: PgkeelArchivingFails
        expr: max by (namespace, pg_cluster) (pgkeel_cluster_archive_failing{namespace=~".+"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The WAL of {{ $labels.namespace }}/{{ $labels.pg_cluster }} is not reaching the bucket."}
      - alert: PgkeelBackupOverdue
        expr: |
          max by (namespace, pg_cluster) (pgkeel_cluster_backup_declared{namespace=~".+"} == 1 and pgkeel_cluster_instances_wanted > 0)
          unless max by (namespace, pg_cluster) (pgkeel_cluster_next_backup_timestamp_seconds) > time()
        for: 6h
        labels: {severity: warning}
        annotations: {summary: "A backup of {{ $labels.namespace }}/{{ $labels.pg_cluster }} has been due for six hours."}
      - alert: PgkeelConnectionsRunOut
        expr: |
          max by (namespace, pg_cluster, pod) (sum without (state) (pgkeel_pg_connections{namespace=~".+"}) / pgkeel_pg_max_connections) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pod }} uses more than 90% of max_connections."}
      - alert: PgkeelWraparoundNear
        expr: |
          max by (namespace, pg_cluster) (pgkeel_pg_transaction_id_age{namespace=~".+"}) > 1e9
          or max by (namespace, pg_cluster) (pgkeel_pg_multixact_id_age{namespace=~".+"}) > 1e9
        for: 15m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pg_cluster }} is halfway to transaction ID wraparound."}
      - alert: PgkeelChecksumFailure
        expr: max by (namespace, pg_cluster, pod) (increase(pgkeel_pg_checksum_failures_total{namespace=~".+"}[1h])) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pod }} has read a damaged page."}
      - alert: PgkeelSpecNotApplied
        expr: max by (namespace, pg_cluster, state) (pgkeel_cluster_spec{namespace=~".+", state=~"refused|failing|held"})
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The spec of {{ $labels.namespace }}/{{ $labels.pg_cluster }} is {{ $labels.state }}."}
      - alert: PgkeelPausedLong
        expr: |
          time() - min by (namespace, pg_cluster, scope) (pgkeel_cluster_paused_since_timestamp_seconds{namespace=~".+", scope="all"}) > 3600
          or time() - min by (namespace, pg_cluster, scope) (pgkeel_cluster_paused_since_timestamp_seconds{namespace=~".+"}) > 24 * 3600
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.namespace }}/{{ $labels.pg_cluster }} is still paused, with scope {{ $labels.scope }}."}
      - alert: PgkeelClusterWarns
        expr: max by (namespace, pg_cluster) (pgkeel_cluster_warnings{namespace=~".+"}) > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "The status of {{ $labels.namespace }}/{{ $labels.pg_cluster }} has a warning."}
  - name: pgkeel-controller
    rules:
      - alert: PgkeelHealDown
        expr: absent(pgkeel_heal_leading{installation=~".+"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica of heal leads, so nothing fails over."}
      - alert: PgkeelSyncDown
        expr: absent(pgkeel_sync_leading{installation=~".+"})
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "No replica of sync leads, so no commit is applied."}
      - alert: PgkeelGitUnread
        expr: time() - max by (installation) (pgkeel_git_read_timestamp_seconds{installation=~".+"}) > 15 * 60
        labels: {severity: warning}
        annotations: {summary: "pgkeel in {{ $labels.installation }} has not read the source branch for 15 minutes."}
      - alert: PgkeelStatusUnpushed
        expr: max by (installation) (pgkeel_git_status_backlog_seconds{installation=~".+"}) > 15 * 60
        labels: {severity: warning}
        annotations: {summary: "pgkeel in {{ $labels.installation }} has been unable to push its status for 15 minutes."}
      - alert: PgkeelRepositoryProblems
        expr: max by (installation) (pgkeel_git_problems{installation=~".+"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "pgkeel in {{ $labels.installation }} cannot use some files of its repository."}
