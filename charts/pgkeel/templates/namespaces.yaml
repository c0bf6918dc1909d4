{{- /* The roles need their namespaces. One that exists is left alone, unless this release created it. */}}
{{- range without .Values.namespaces .Release.Namespace }}
{{- $live := lookup "v1" "Namespace" "" . }}
{{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live }}
{{- $home := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $live }}
{{- if or (not $live) (and (eq $release $.Release.Name) (eq $home $.Release.Namespace)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . | quote }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
{{- end }}
