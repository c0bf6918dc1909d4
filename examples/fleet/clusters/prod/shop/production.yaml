apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
spec:
  postgres:
    parameters:
      max_connections: 200
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {memory: 8Gi}
  storage:
    size: 100Gi
  maintenance:
    sunday: {schedule: "0 3 * * 0", timeZone: Europe/Berlin, length: 2h}
