# The peer: Patroni with strictly synchronous commits, failing over at once on a crash, on its shortest timers.
apiVersion: v1
kind: Namespace
metadata: {name: patroni}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: patroni}
provisioner: PROVISIONER
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: patroni, namespace: patroni}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: patroni, namespace: patroni}
rules:
  - apiGroups: [""]
    resources: [endpoints, endpoints/restricted, pods, services]
    verbs: [create, delete, get, list, patch, update, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: patroni, namespace: patroni}
subjects:
  - {kind: ServiceAccount, name: patroni}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: patroni}
---
# It has no selector: the leader writes its own address into the Endpoints.
apiVersion: v1
kind: Service
metadata: {name: peer, namespace: patroni}
spec:
  ports:
    - {name: postgresql, port: 5432}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: peer, namespace: patroni}
data:
  patroni.yaml: |
    scope: peer
    kubernetes:
      namespace: patroni
      labels: {app: peer}
      use_endpoints: true
      ports:
        - {name: postgresql, port: 5432}
    restapi:
      listen: 0.0.0.0:8008
    bootstrap:
      dcs:
        loop_wait: 1
        retry_timeout: 3
        ttl: 20
        primary_start_timeout: 0
        synchronous_mode: true
        synchronous_mode_strict: true
        postgresql:
          use_pg_rewind: true
          parameters:
            wal_retrieve_retry_interval: 100ms
    postgresql:
      listen: 0.0.0.0:5432
      data_dir: /volume/pgdata
      pgpass: /tmp/pgpass
      parameters:
        unix_socket_directories: /tmp
      authentication:
        superuser: {username: postgres, password: bench}
        replication: {username: replicator, password: bench}
      pg_hba:
        - local all all trust
        - host all all all scram-sha-256
        - host replication replicator all scram-sha-256
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: peer, namespace: patroni}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: peer
  selector:
    matchLabels: {app: peer}
  template:
    metadata:
      labels: {app: peer, cluster-name: peer}
    spec:
      serviceAccountName: patroni
      securityContext: {fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: peer}
      containers:
        - name: patroni
          image: patroni:15
          command: [patroni, /etc/peer/patroni.yaml]
          env:
            - name: PATRONI_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: PATRONI_KUBERNETES_POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: PATRONI_RESTAPI_CONNECT_ADDRESS, value: "$(PATRONI_KUBERNETES_POD_IP):8008"}
            - {name: PATRONI_POSTGRESQL_CONNECT_ADDRESS, value: "$(PATRONI_KUBERNETES_POD_IP):5432"}
          volumeMounts:
            - {name: data, mountPath: /volume}
            - {name: config, mountPath: /etc/peer}
      volumes:
        - name: config
          configMap: {name: peer}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: patroni
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
