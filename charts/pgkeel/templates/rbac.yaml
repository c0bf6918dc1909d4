{{- $name := printf "pgkeel-%s" .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pgkeel
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch, create]}
---
{{ include "pgkeel.binding" (dict "root" . "kind" "ClusterRole" "name" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pgkeel-leases
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pgkeel-sync, pgkeel-heal], verbs: [get, update]}
---
{{ include "pgkeel.binding" (dict "root" . "kind" "Role" "name" "pgkeel-leases" "namespace" .Release.Namespace) }}
{{- range .Values.namespaces }}
---
{{- /* The name is the same in every installation, so Helm refuses to give a namespace to two of them. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pgkeel
  namespace: {{ . | quote }}
  labels: {{- include "pgkeel.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [pgkeel.dev], resources: [postgresclusters], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [pgkeel.dev], resources: [postgresclusters/status], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
  - {apiGroups: [apps], resources: [statefulsets, deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
---
{{ include "pgkeel.binding" (dict "root" $ "kind" "Role" "name" "pgkeel" "namespace" .) }}
{{- end }}
