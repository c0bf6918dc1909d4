# Bootstrap Flux with --path=flux. It follows the source branch only, so pgkeel's status commits do not wake it.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: wiki
  namespace: flux-system
spec:
  interval: 10m
  path: ./apps/wiki
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
