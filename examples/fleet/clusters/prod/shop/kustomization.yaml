apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: prod
resources:
  - ../../../bases/shop
# Production gets a minor version after staging has run it.
images:
  - name: postgres
    newTag: "18.0"
patches:
  - path: production.yaml
