# Written by pgkeel init. List this directory under components, in a base or in an overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - fields.yaml
