apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: staging
resources:
  - ../../../bases/shop
images:
  - name: postgres
    newTag: "18.1"
patches:
  - target: {kind: PostgresCluster}
    patch: |
      - {op: add, path: /spec/instances, value: 1}
