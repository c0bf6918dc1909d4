apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
spec:
  postgres:
    image: postgres:18
    parameters:
      log_min_duration_statement: 500ms
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 1Gi}
  storage:
    size: 10Gi
