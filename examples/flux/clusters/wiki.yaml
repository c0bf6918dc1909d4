# pgkeel reads this directory, and Flux does not. The application is under ../apps, which pgkeel does not read.
apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: wiki-db
  namespace: prod
spec:
  instances: 2
  postgres:
    image: postgres:18
  storage:
    size: 5Gi
  databases:
    wiki:
      extensions:
        pg_trgm: {}
  roles:
    wiki:
      connectionSecret: wiki-database
