# It waits for two Secrets. Keep both outside Kubernetes too: with them and this file, the data returns after any loss.
#   kubectl -n prod create secret generic s3 --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   age-keygen -o age.key && kubectl -n prod create secret generic backup-key --from-file=age.key
apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
  namespace: prod
spec:
  postgres:
    image: postgres:18
  storage:
    size: 20Gi
  backup:
    url: s3://backups/postgres
    endpoint: https://s3.example.com
    credentials: {secret: s3}
    encryption: {secret: backup-key}
    schedule: "30 1 * * *"
    verify: "0 5 * * 0"
    timeZone: Europe/Berlin
    keep: 4w
