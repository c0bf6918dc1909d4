{{- if .Values.webhook.enabled }}
{{- /* It selects both replicas: the one that does not lead passes a webhook on. */}}
apiVersion: v1
kind: Service
metadata:
  name: pgkeel-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
  {{- with .Values.webhook.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.webhook.service.type }}
  selector: {{- include "pgkeel.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.webhook.service.port }}, targetPort: webhook}
{{- end }}
