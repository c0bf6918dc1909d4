# A cluster with one of each companion, and other kinds beside it.
---
apiVersion: v1
kind: Secret
metadata: {name: s3}
stringData: {secret: hunter2}
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: &name shop
  namespace: prod
  labels: {team: retail}
  annotations: {cnpg.io/skipEmptyWalArchiveCheck: enabled}
spec:
  instances: ${INSTANCES:=2}
  imageName: registry.example.com/postgresql:17.4
  primaryUpdateStrategy: unsupervised
  enableSuperuserAccess: true
  inheritedMetadata:
    labels: {tier: data}
  storage: {size: 20Gi, storageClass: fast}
  walStorage:
    pvcTemplate: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 4Gi}}}
  resources:
    limits: {memory: 2Gi, hugepages-2Mi: 1Gi}
  env:
    - {name: TZ, value: Europe/Berlin}
    - {name: LICENCE, valueFrom: {secretKeyRef: {name: vendor, key: licence}}}
  affinity:
    podAntiAffinityType: required
    topologyKey: topology.kubernetes.io/zone
    nodeSelector: {disk: ssd}
    tolerations: [{key: databases, operator: Exists}]
  postgresql:
    parameters:
      max_connections: "200"
      pg_stat_statements.track: all
      synchronous_commit: "off"
      timezone: ${TIMEZONE}
    shared_preload_libraries: [timescaledb, pg_cron]
    pg_hba:
      - hostssl shop  shop 10.0.0.0/8 scram-sha-256 # the office
      - host all all all ldap ldapserver=ldap.example.com ldapbindpasswd=hunter2
  bootstrap:
    initdb:
      database: *name
      localeCollate: en_US.UTF-8
      dataChecksums: true
      postInitTemplateSQL: [CREATE EXTENSION citext]
      postInitApplicationSQL: ["CREATE SCHEMA sales; -- for orders", "ALTER SYSTEM SET jit = off"]
  managed:
    roles:
      - {name: readers, inRoles: [pg_read_all_data]}
      - {name: wiki, login: true, createdb: true, connectionLimit: 20, passwordSecret: {name: wiki-db}, comment: the wiki}
      - {name: intern, ensure: absent}
    services:
      additional:
        - selectorType: ro
          serviceTemplate:
            metadata: {name: reports, annotations: {example.com/internal: "true"}}
            spec: {type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]}
  monitoring: {enablePodMonitor: true}
  tablespaces: [{name: cold, storage: {size: 1Gi}}]
  plugins:
    - name: barman-cloud.cloudnative-pg.io
      isWALArchiver: true
      parameters: {barmanObjectName: store, serverName: shop-v3}
---
apiVersion: v1
kind: List
items:
  - apiVersion: barmancloud.cnpg.io/v1
    kind: ObjectStore
    metadata: {name: store}
    spec:
      retentionPolicy: 2m
      configuration:
        destinationPath: s3://backups/pg/
        endpointURL: https://s3.example.com
        endpointCA: {name: store-ca, key: ca.crt}
        s3Credentials:
          accessKeyId: {name: s3, key: id}
          secretAccessKey: {name: s3, key: secret}
        wal: {compression: gzip}
  - apiVersion: postgresql.cnpg.io/v1
    kind: ScheduledBackup
    metadata: {name: nightly}
    spec: {schedule: "0 30 3 * * *", cluster: {name: shop}, method: plugin}
  - apiVersion: postgresql.cnpg.io/v1
    kind: Database
    metadata: {name: wiki}
    spec: {name: wiki, owner: wiki, cluster: {name: shop}, extensions: [{name: vector, version: "0.8.0"}]}
  - apiVersion: postgresql.cnpg.io/v1
    kind: Database
    metadata: {name: elsewhere, namespace: test}
    spec: {name: elsewhere, owner: a, cluster: {name: shop}}
  - apiVersion: postgresql.cnpg.io/v1
    kind: Pooler
    metadata: {name: shop-pooler-rw}
    spec:
      cluster: {name: shop}
      type: rw
      pgbouncer:
        parameters: {max_client_conn: "1000", auth_type: md5}
      template:
        spec:
          containers: [{name: pgbouncer, image: "registry.example.com/pgbouncer:1.24"}]
