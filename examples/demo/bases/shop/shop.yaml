apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
spec:
  instances: 3
  postgres:
    image: postgres:18
  storage:
    size: 1Gi
