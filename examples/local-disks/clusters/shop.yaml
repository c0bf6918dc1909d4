# A local volume is lost with its node. The other instances hold every commit, and the lost one is rebuilt on a spare.
apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
  namespace: prod
spec:
  instances: 3
  postgres:
    image: postgres:18
  storage:
    size: 400Gi
    class: local-nvme
  # Long enough for a node to reboot, since a rebuild copies all the data.
  rebuildAfter: 20m
  tolerations:
    dedicated: {key: databases, operator: Exists, effect: NoSchedule}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {pgkeel.dev/cluster: shop}
