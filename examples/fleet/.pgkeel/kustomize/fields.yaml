# Written by pgkeel init: the fields of a PostgresCluster that name an image or another object.
images:
- group: pgkeel.dev
  kind: PostgresCluster
  path: spec/postgres/image
- group: pgkeel.dev
  kind: PostgresCluster
  path: spec/pooler/image
nameReference:
- fieldSpecs:
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/priorityClassName
  kind: PriorityClass
- fieldSpecs:
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/backup/ca/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/backup/credentials/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/backup/encryption/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/import/ca/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/import/certificate
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/import/password/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/restore/store/ca/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/restore/store/credentials/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/restore/store/encryption/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/superuser/password/secret
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/tls/secret
  kind: Secret
- fieldSpecs:
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/serviceAccountName
  kind: ServiceAccount
- fieldSpecs:
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/storage/class
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/storage/wal/class
  kind: StorageClass
