# A throwaway database needs no kustomization. Deleting this file deletes its data.
apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: preview
  namespace: staging
spec:
  instances: 1
  whenRemoved: destroy
  postgres:
    image: postgres:18
  storage:
    size: 1Gi
