# Three instances on the default StorageClass. Applications connect with the Secret shop-app.
apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
  namespace: prod
spec:
  postgres:
    image: postgres:18
  storage:
    size: 10Gi
