# pgkeel applies only its own kinds, so apply this with kubectl.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-nvme
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
# Make one of these on each of four nodes: three for the instances, and a spare for rebuilds.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: nvme-node-1
spec:
  storageClassName: local-nvme
  capacity: {storage: 400Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/nvme0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/hostname, operator: In, values: [node-1]}
