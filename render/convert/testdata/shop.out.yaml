---
apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  labels:
    team: retail
  name: shop
  namespace: prod
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchLabels:
            pgkeel.dev/cluster: shop
        topologyKey: topology.kubernetes.io/zone
  backup:
    ca:
      key: ca.crt
      secret: store-ca
    credentials:
      idKey: id
      secret: s3
      secretKey: secret
    endpoint: https://s3.example.com
    keep: 62d
    schedule: 30 3 * * *
    url: s3://backups/pg/
  databases:
    shop:
      collate: en_US.UTF-8
      extensions:
        pg_stat_statements: {}
      initSQL: |
        CREATE EXTENSION citext;
        CREATE SCHEMA sales; -- for orders
        ;
      locale: C
      owner: shop
    wiki:
      collate: en_US.UTF-8
      extensions:
        pg_stat_statements: {}
        vector:
          version: 0.8.0
      initSQL: |
        CREATE EXTENSION citext;
      locale: C
      owner: wiki
  env:
    LICENCE:
      key: licence
      secret: vendor
    TZ:
      value: Europe/Berlin
  instances: 2
  labels:
    tier: data
  nodeSelector:
    disk: ssd
  pooler:
    image: registry.example.com/pgbouncer:1.24
    instances: 1
    mode: session
    parameters:
      max_client_conn: "1000"
  postgres:
    hba:
      line-001: hostssl shop shop 10.0.0.0/8 scram-sha-256
      without-tls: host all all all scram-sha-256
    image: registry.example.com/postgresql:17.4
    parameters:
      archive_timeout: 5min
      max_connections: "200"
      max_parallel_workers: "32"
      max_replication_slots: "32"
      max_worker_processes: "32"
      pg_stat_statements.track: all
      shared_preload_libraries: timescaledb,pg_cron
      ssl_min_protocol_version: TLSv1.3
      wal_level: logical
    preload:
      pg_stat_statements: true
  resources:
    limits:
      memory: 2Gi
  roles:
    intern:
      drop: true
    readers:
      memberOf:
        pg_read_all_data: true
      noLogin: true
    shop:
      connectionSecret: shop-app
      password:
        secret: shop-app
    wiki:
      connectionLimit: 20
      createDB: true
      password:
        secret: wiki-db
  secretLabels:
    tier: data
  services:
    reports:
      annotations:
        example.com/internal: "true"
      sourceRanges:
        10.0.0.0/8: true
      to: ro
      type: LoadBalancer
    shop-pooler-rw:
      to: pooler
  storage:
    class: fast
    size: 20Gi
    wal:
      size: 4Gi
  superuser:
    connectionSecret: shop-superuser
    password:
      secret: shop-superuser
  tolerations:
    databases:
      key: databases
      operator: Exists
# lost: shop.yaml: Cluster shop: spec.postgresql.parameters.timezone: holds ${TIMEZONE}, and pgkeel fills in no variables when it reads Git; give --var TIMEZONE=VALUE
# lost: shop.yaml: Cluster shop: spec.bootstrap.initdb.postInitApplicationSQL.1: initSQL runs in one transaction, which this statement cannot
# lost: shop.yaml: Cluster shop: spec.postgresql.pg_hba.1: pgkeel refuses it (spec.postgres.hba.line-002: must have five fields, as in: hostssl app app 10.0.0.0/8 scram-sha-256)
# lost: shop.yaml: Cluster shop: spec.postgresql.parameters.synchronous_commit: pgkeel refuses it (spec.postgres.parameters.synchronous_commit: cannot be set: the safety of commits rests on it)
# lost: shop.yaml: Cluster shop: spec.resources.limits.hugepages-2Mi: pgkeel refuses it (spec.resources.limits.hugepages-2Mi: unknown resource; use cpu, memory or ephemeral-storage)
# lost: shop.yaml: Cluster shop: spec.tablespaces: an instance has one volume for data
# lost: shop.yaml: Database elsewhere: its Cluster is not in the input
# lost: shop.yaml: Pooler shop-pooler-rw: spec.pgbouncer.parameters.auth_type: pgkeel refuses it (spec.pooler.parameters.auth_type: is not among the PgBouncer settings that pgkeel leaves to you)
# check: shop.yaml: Cluster shop: spec.postgresql.parameters: CloudNativePG's defaults are written out: max_parallel_workers, max_replication_slots, max_worker_processes, ssl_min_protocol_version, wal_level
# check: shop.yaml: Cluster shop: spec.resources.limits.memory: shared_buffers and the other memory settings that you do not set now follow this limit
# check: shop.yaml: Cluster shop: spec.postgresql.pg_hba: the line without-tls admits clients that use no TLS, as CloudNativePG does; delete it if all of yours do
# check: shop.yaml: Cluster shop: the password stays that of the Secret shop-app, which Kubernetes deletes with the old Cluster unless you remove its ownerReferences; where there is no such Secret, give --new-passwords
# check: shop.yaml: Cluster shop: the password stays that of the Secret shop-superuser, which Kubernetes deletes with the old Cluster unless you remove its ownerReferences; where there is no such Secret, give --new-passwords
# check: shop.yaml: Cluster shop: this cluster starts empty, and cannot run beside the old one, whose names it has; to take over the data, give --import
# check: shop.yaml: ObjectStore store: spec.configuration: archive_timeout is CloudNativePG's 5min; delete it, and WAL reaches the bucket sooner
# dropped: shop.yaml: Secret s3: is not CloudNativePG's; keep it where it is
# dropped: shop.yaml: Cluster shop: metadata.annotations.cnpg.io/skipEmptyWalArchiveCheck: it is meant for CloudNativePG or kubectl
# dropped: shop.yaml: Cluster shop: spec.bootstrap.initdb.dataChecksums: pgkeel chooses this for a new cluster, and an import keeps what it finds
# dropped: shop.yaml: Cluster shop: spec.managed.roles.1.comment: pgkeel has no place for it; keep it as a comment
# dropped: shop.yaml: Cluster shop: spec.monitoring: every pod serves metrics, and the chart makes one PodMonitor for all; its queries and relabelings are pgkeel's own
# dropped: shop.yaml: Cluster shop: spec.plugins.0.isWALArchiver: one backup.url turns on archiving and a first backup at once
# dropped: shop.yaml: Cluster shop: spec.plugins.0.parameters.serverName: each life of a cluster gets a folder of its own
# dropped: shop.yaml: Cluster shop: spec.primaryUpdateStrategy: standbys restart first, then the primary switches over; spec.maintenance says when
# dropped: shop.yaml: Cluster shop: spec.walStorage.pvcTemplate.accessModes: pgkeel makes its own claims, and grows them where the class allows
# dropped: shop.yaml: ObjectStore store: spec.configuration.wal.compression: pgkeel compresses with zstd, uploads in parallel, and backs up from a standby
# dropped: shop.yaml: ScheduledBackup nightly: spec.method: one backup.url turns on archiving and a first backup at once
