{{- define "pgkeel.selector" -}}
app.kubernetes.io/name: pgkeel
{{- end }}

{{- define "pgkeel.labels" -}}
{{ include "pgkeel.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "pgkeel.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* What both containers have in common. */}}
{{- define "pgkeel.container" -}}
image: {{ include "pgkeel.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/usr/local/bin/pgkeel]
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Binds a role to the controller. Takes the root context, the role's kind and name, and a namespace or "". */}}
{{- define "pgkeel.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "pgkeel.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: pgkeel, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}

{{/* The metadata of an object that others select by label. Takes the root context, a name and those labels. */}}
{{- define "pgkeel.metadata" -}}
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- toYaml (merge (dict) (.labels | default dict) (include "pgkeel.labels" .root | fromYaml)) | nindent 4 }}
{{- end }}
