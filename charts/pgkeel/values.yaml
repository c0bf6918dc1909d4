git:
  # The repository: https://, http://, ssh:// or user@host:path. Required.
  url: ""
  branch: main
  # The directory that declares the clusters.
  path: .
  # The time between polls, 1s or more. A poll is one listing of the branches.
  interval: 10s
  # A Secret in the release's namespace with credentials that may read the source branch and push the status branch.
  secretName: ""
  statusBranch: pgkeel/status
  # Another repository for the status branch, and its Secret if that is not git.secretName.
  statusURL: ""
  statusSecretName: ""
  # Who makes the status commits. They are signed if the Secret has a signingKey.
  author: pgkeel <pgkeel@localhost>
  # Heed only commits that are signed by one of the Secret's trustedKeys.
  verify: false

webhook:
  # Poll as soon as the Git host announces a push, signed with the Secret's webhookSecret.
  enabled: false
  # The Service pgkeel-webhook speaks plain HTTP.
  service:
    type: ClusterIP
    port: 80
    annotations: {}

# Where databases may be created. Required. Missing namespaces are created, and none is ever deleted.
namespaces: []

# Patterns for what a spec may name. An empty list allows everything.
allow:
  # Of PostgreSQL and PgBouncer, such as "postgres:*".
  images: []
  provisioners: []
  # Of backups: "https://*.example.com", or "s3://acme-*" for a store with no endpoint of its own.
  endpoints: []
  # The servers that a cluster may import from, such as "*.legacy.svc".
  importHosts: []

# The controller's image, which also brings the agent to each database pod.
image:
  repository: pgkeel
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For the controller's pods, as in [{name: registry}]. A database names its own in its spec.
imagePullSecrets: []

# The metrics are always served. These objects tell the Prometheus Operator and Grafana of them.
metrics:
  podMonitor:
    enabled: false
    # Those by which your Prometheus selects PodMonitors.
    labels: {}
    interval: 30s
  rules:
    enabled: false
    labels: {}
    # The names of alerts to leave out.
    except: []
  dashboard:
    enabled: false
    # Those by which Grafana's sidecar finds the ConfigMap.
    labels: {grafana_dashboard: "1"}

crd:
  # Turn off in all but one of several installations in a Kubernetes cluster.
  install: true

resources:
  sync:
    requests: {cpu: 50m, memory: 128Mi}
    # The limit keeps a repository from taking the memory of heal's node.
    limits: {memory: 2Gi}
  heal:
    requests: {cpu: 100m, memory: 64Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
