git:
  url: ""
  branch: main
  path: .
  interval: 10s
  secretName: ""
  statusBranch: pgkeel/status
  statusURL: ""
  statusSecretName: ""
  author: pgkeel <pgkeel@localhost>
  verify: false
webhook:
  enabled: false
  service:
    type: ClusterIP
    port: 80
    annotations: {}
namespaces: []
allow:
  images: []
  provisioners: []
image:
  repository: pgkeel
  tag: dev
  pullPolicy: IfNotPresent
crd:
  install: true
resources:
  sync:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
  heal:
    requests: {cpu: 100m, memory: 64Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
