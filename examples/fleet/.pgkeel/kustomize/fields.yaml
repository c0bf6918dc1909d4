# Written by pgkeel init: the fields of a PostgresCluster that name an image or another object.
images:
- group: pgkeel.dev
  kind: PostgresCluster
  path: spec/postgres/image
nameReference:
- fieldSpecs:
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/priorityClassName
  kind: PriorityClass
- fieldSpecs:
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/storage/class
  kind: StorageClass
- fieldSpecs:
  - group: pgkeel.dev
    kind: PostgresCluster
    path: spec/storage/wal/class
  kind: StorageClass
