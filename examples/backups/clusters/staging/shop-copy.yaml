# A throwaway copy of prod/shop, as of its archive's end; add restore.time for an earlier moment.
# It needs the same two Secrets in its own namespace, and keys that can only read will do.
apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop-copy
  namespace: staging
spec:
  instances: 1
  whenRemoved: destroy
  postgres:
    image: postgres:18
  storage:
    size: 20Gi
  restore:
    cluster: shop
    namespace: prod
    store:
      url: s3://backups/postgres
      endpoint: https://s3.example.com
      credentials: {secret: s3}
      encryption: {secret: backup-key}
