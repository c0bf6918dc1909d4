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

# Patterns, such as "postgres:*", for what a spec may name. An empty list allows everything.
allow:
  images: []
  provisioners: []

# The controller's image, which also brings the agent to each database pod.
image:
  repository: pgkeel
  tag: dev
  pullPolicy: IfNotPresent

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

nodeSelector: {}
tolerations: []
priorityClassName: ""
