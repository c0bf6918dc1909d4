# For promtool. Each test asks for all that fires at a time, so an alert that fires twice or out of turn fails it.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: health, as both replicas tell it
    interval: 1m
    input_series:
      - &heal {series: 'pgkeel_heal_leading{installation="pgkeel-system", pod="a"}', values: 1x500}
      - &sync {series: 'pgkeel_sync_leading{installation="pgkeel-system", pod="a"}', values: 1x500}
      - {series: 'pgkeel_cluster_phase{namespace="prod", pg_cluster="shop", phase="Unavailable", pod="a"}', values: 1 1 1 stale}
      - {series: 'pgkeel_cluster_phase{namespace="prod", pg_cluster="shop", phase="Unavailable", pod="b"}', values: 1 1 1 stale}
      - {series: 'pgkeel_cluster_phase{namespace="prod", pg_cluster="shop", phase="Degraded", pod="a"}', values: _ _ _ 1 1 1 stale}
      - {series: 'pgkeel_cluster_phase{namespace="prod", pg_cluster="shop", phase="Degraded", pod="b"}', values: _ _ _ 1x20}
      - {series: 'pgkeel_cluster_phase{namespace="another-installations", pg_cluster="shop", phase="Unavailable"}', values: 1x20}
      - {series: 'pgkeel_cluster_failovers_total{namespace="staging", pg_cluster="shop", kind="failover", pod="a"}', values: 0x15 1x30}
      - {series: 'pgkeel_cluster_failovers_total{namespace="staging", pg_cluster="shop", kind="failover", pod="b"}', values: 0x15 1x30}
      - {series: 'pgkeel_cluster_failovers_total{namespace="prod", pg_cluster="shop", kind="switchover", pod="a"}', values: 0+1x45}
    promql_expr_test:
      - {expr: &firing 'count without (alertstate, severity) (ALERTS{alertstate="firing"})', eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelClusterUnavailable", namespace="prod", pg_cluster="shop"}'}
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelClusterDegraded", namespace="prod", pg_cluster="shop"}'}
          - {value: 1, labels: '{alertname="PgkeelFailedOver", namespace="staging", pg_cluster="shop"}'}
      - {expr: *firing, eval_time: 35m, exp_samples: []}
    alert_rule_test:
      - alertname: PgkeelClusterUnavailable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: prod, pg_cluster: shop}
            exp_annotations: {summary: prod/shop cannot commit.}

  - name: shop-0 is past each threshold, and shop-1 just short of it
    interval: 1m
    input_series:
      - *heal
      - *sync
      - {series: 'pgkeel_volume_size_bytes{namespace="prod", pg_cluster="shop", pod="shop-0", volume="data"}', values: 100x40}
      - {series: 'pgkeel_volume_free_bytes{namespace="prod", pg_cluster="shop", pod="shop-0", volume="data"}', values: 19x20 4x20}
      - {series: 'pgkeel_volume_size_bytes{namespace="prod", pg_cluster="shop", pod="shop-1", volume="data"}', values: 100x40}
      - {series: 'pgkeel_volume_free_bytes{namespace="prod", pg_cluster="shop", pod="shop-1", volume="data"}', values: 21x40}
      - {series: 'pgkeel_volume_fsync_p99_seconds{namespace="prod", pg_cluster="shop", pod="shop-0", volume="data"}', values: 0.11x40}
      - {series: 'pgkeel_volume_fsync_p99_seconds{namespace="prod", pg_cluster="shop", pod="shop-1", volume="data"}', values: 0.09x40}
      - {series: 'pgkeel_pg_standby_lag_seconds{namespace="prod", pg_cluster="shop", pod="shop-2", standby="shop-0"}', values: 61x10 0x30}
      - {series: 'pgkeel_pg_standby_lag_seconds{namespace="prod", pg_cluster="shop", pod="shop-2", standby="shop-1"}', values: 59x40}
      - {series: 'pgkeel_pg_max_connections{namespace="prod", pg_cluster="shop", pod="shop-0"}', values: 100x40}
      - {series: 'pgkeel_pg_connections{namespace="prod", pg_cluster="shop", pod="shop-0", state="idle"}', values: 50x10 0x30}
      - {series: 'pgkeel_pg_connections{namespace="prod", pg_cluster="shop", pod="shop-0", state="active"}', values: 41x40}
      - {series: 'pgkeel_pg_max_connections{namespace="prod", pg_cluster="shop", pod="shop-1"}', values: 100x40}
      - {series: 'pgkeel_pg_connections{namespace="prod", pg_cluster="shop", pod="shop-1", state="idle"}', values: 89x40}
      - {series: 'pgkeel_pg_transaction_id_age{namespace="prod", pg_cluster="shop", pod="shop-0"}', values: 1100000000x40}
      - {series: 'pgkeel_pg_transaction_id_age{namespace="prod", pg_cluster="cart", pod="cart-0"}', values: 900000000x40}
      - {series: 'pgkeel_pg_multixact_id_age{namespace="prod", pg_cluster="blog", pod="blog-0"}', values: 1100000000x40}
      - {series: 'pgkeel_pg_checksum_failures_total{namespace="prod", pg_cluster="shop", pod="shop-0", database="app"}', values: 0x20 1x20}
      - {series: 'pgkeel_pg_checksum_failures_total{namespace="prod", pg_cluster="shop", pod="shop-1", database="app"}', values: 3x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelStandbyLags", namespace="prod", pg_cluster="shop", standby="shop-0"}'}
          - {value: 1, labels: '{alertname="PgkeelConnectionsRunOut", namespace="prod", pg_cluster="shop", pod="shop-0"}'}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelVolumeFilling", namespace="prod", pg_cluster="shop", pod="shop-0", volume="data"}'}
          - {value: 1, labels: '{alertname="PgkeelVolumeAlmostFull", namespace="prod", pg_cluster="shop", pod="shop-0", volume="data"}'}
          - {value: 1, labels: '{alertname="PgkeelSlowFsync", namespace="prod", pg_cluster="shop", pod="shop-0", volume="data"}'}
          - {value: 1, labels: '{alertname="PgkeelWraparoundNear", namespace="prod", pg_cluster="shop"}'}
          - {value: 1, labels: '{alertname="PgkeelWraparoundNear", namespace="prod", pg_cluster="blog"}'}
          - {value: 1, labels: '{alertname="PgkeelChecksumFailure", namespace="prod", pg_cluster="shop", pod="shop-0"}'}

  - name: backups that are late, never made, on time, hibernated and not declared
    interval: 1m
    input_series:
      - *heal
      - *sync
      - {series: 'pgkeel_cluster_archive_failing{namespace="prod", pg_cluster="late"}', values: 1x9 0x490}
      - {series: 'pgkeel_cluster_backup_declared{namespace="prod", pg_cluster="late"}', values: 1x500}
      - {series: 'pgkeel_cluster_instances_wanted{namespace="prod", pg_cluster="late"}', values: 3x500}
      - {series: 'pgkeel_cluster_next_backup_timestamp_seconds{namespace="prod", pg_cluster="late"}', values: 3600x500}
      - {series: 'pgkeel_cluster_backup_declared{namespace="prod", pg_cluster="never"}', values: 1x500}
      - {series: 'pgkeel_cluster_instances_wanted{namespace="prod", pg_cluster="never"}', values: 3x500}
      - {series: 'pgkeel_cluster_backup_declared{namespace="prod", pg_cluster="weekly"}', values: 1x500}
      - {series: 'pgkeel_cluster_instances_wanted{namespace="prod", pg_cluster="weekly"}', values: 3x500}
      - {series: 'pgkeel_cluster_next_backup_timestamp_seconds{namespace="prod", pg_cluster="weekly"}', values: 604800x500}
      - {series: 'pgkeel_cluster_backup_declared{namespace="prod", pg_cluster="asleep"}', values: 1x500}
      - {series: 'pgkeel_cluster_instances_wanted{namespace="prod", pg_cluster="asleep"}', values: 0x500}
      - {series: 'pgkeel_cluster_backup_declared{namespace="prod", pg_cluster="none"}', values: 0x500}
      - {series: 'pgkeel_cluster_instances_wanted{namespace="prod", pg_cluster="none"}', values: 3x500}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelArchivingFails", namespace="prod", pg_cluster="late"}'}
      - expr: *firing
        eval_time: 6h30m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelBackupOverdue", namespace="prod", pg_cluster="never"}'}
      - expr: *firing
        eval_time: 7h30m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelBackupOverdue", namespace="prod", pg_cluster="never"}'}
          - {value: 1, labels: '{alertname="PgkeelBackupOverdue", namespace="prod", pg_cluster="late"}'}

  - name: specs and pauses
    interval: 1m
    input_series:
      - *heal
      - *sync
      - {series: 'pgkeel_cluster_spec{namespace="prod", pg_cluster="shop", state="refused"}', values: 1x20 stale}
      - {series: 'pgkeel_cluster_spec{namespace="prod", pg_cluster="cart", state="accepted"}', values: 1x90}
      - {series: 'pgkeel_cluster_warnings{namespace="prod", pg_cluster="shop"}', values: 2x90}
      - {series: 'pgkeel_cluster_warnings{namespace="prod", pg_cluster="cart"}', values: 0x90}
      - {series: 'pgkeel_cluster_paused_since_timestamp_seconds{namespace="prod", pg_cluster="shop", scope="all"}', values: 0x90}
      - {series: 'pgkeel_cluster_paused_since_timestamp_seconds{namespace="prod", pg_cluster="cart", scope="changes"}', values: 0x90}
      - {series: 'pgkeel_cluster_paused_since_timestamp_seconds{namespace="prod", pg_cluster="blog", scope="changes"}', values: -84600x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelSpecNotApplied", namespace="prod", pg_cluster="shop", state="refused"}'}
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelClusterWarns", namespace="prod", pg_cluster="shop"}'}
          - {value: 1, labels: '{alertname="PgkeelPausedLong", namespace="prod", pg_cluster="shop", scope="all"}'}
          - {value: 1, labels: '{alertname="PgkeelPausedLong", namespace="prod", pg_cluster="blog", scope="changes"}'}

  - name: Git goes down, and then the controller, while another installation is well
    interval: 1m
    input_series:
      - {series: 'pgkeel_heal_leading{installation="pgkeel-system", pod="a"}', values: 1x30 0x30}
      - {series: 'pgkeel_heal_leading{installation="pgkeel-system", pod="b"}', values: 0x60}
      - {series: 'pgkeel_sync_leading{installation="pgkeel-system"}', values: 1x30 stale}
      - {series: 'pgkeel_heal_leading{installation="other"}', values: 1x60}
      - {series: 'pgkeel_sync_leading{installation="other"}', values: 1x60}
      - {series: 'pgkeel_git_read_timestamp_seconds{installation="pgkeel-system"}', values: 0+60x5 300x24 stale}
      - {series: 'pgkeel_git_status_backlog_seconds{installation="pgkeel-system"}', values: 0x5 60+60x24 stale}
      - {series: 'pgkeel_git_problems{installation="pgkeel-system"}', values: 0x5 1x24 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelGitUnread", installation="pgkeel-system"}'}
          - {value: 1, labels: '{alertname="PgkeelStatusUnpushed", installation="pgkeel-system"}'}
          - {value: 1, labels: '{alertname="PgkeelRepositoryProblems", installation="pgkeel-system"}'}
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {value: 1, labels: '{alertname="PgkeelHealDown"}'}
          - {value: 1, labels: '{alertname="PgkeelSyncDown", installation="pgkeel-system"}'}
