# One PostgreSQL on n1, under the restricted Pod Security level, and a neighbour on the same node.
apiVersion: v1
kind: Namespace
metadata: {name: test, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: late}
provisioner: lab.pgkeel.dev/xfs
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: test}
spec: {clusterIP: 10.79.0.50, selector: {app: db}, ports: [{port: 5432}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: test}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      nodeSelector: {kubernetes.io/hostname: n1}
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: postgres
        image: postgres:18
        env: [{name: PGDATA, value: /data/pg}]
        command: [sh, -ec]
        args:
        - |
          [ -d $PGDATA ] || { initdb -A trust; echo host all all all trust >>$PGDATA/pg_hba.conf; }
          exec postgres -h 0.0.0.0 -k ''
        securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], storageClassName: late, resources: {requests: {storage: 400Mi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: neighbour, namespace: test}
spec:
  selector: {matchLabels: {app: neighbour}}
  template:
    metadata: {labels: {app: neighbour}}
    spec:
      nodeSelector: {kubernetes.io/hostname: n1}
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: idle
        image: postgres:18
        command: [sleep, infinity]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
