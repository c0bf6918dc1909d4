{{- /* helm upgrade --reuse-values brings no defaults for values that the installed chart did not have. */}}
{{- $metrics := .Values.metrics | default dict }}
{{- $monitor := $metrics.podMonitor | default dict }}
{{- $rules := $metrics.rules | default dict }}
{{- $dashboard := $metrics.dashboard | default dict }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "pgkeel.metadata" (dict "root" . "name" "pgkeel" "labels" $monitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "pgkeel.selector" . | nindent 6 }}
  podMetricsEndpoints:
    {{- range list "sync-metrics" "heal-metrics" }}
    - port: {{ . }}
      # A series about a database keeps that database's namespace.
      honorLabels: true
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
    {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "pgkeel.metadata" (dict "root" . "name" "pgkeel-instances" "labels" $monitor.labels) }}
spec:
  namespaceSelector:
    matchNames: {{- toYaml .Values.namespaces | nindent 6 }}
  selector:
    matchExpressions:
      - {key: pgkeel.dev/cluster, operator: Exists}
  podMetricsEndpoints:
    - port: metrics
      # Kubernetes says which pod it is, so that no database can speak for another namespace.
      metricRelabelings:
        - {action: labeldrop, regex: "exported_(namespace|pod)"}
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- if $rules.enabled }}
{{- $file := .Files.Get "files/alerts.yaml" }}
{{- range $rules.except }}
{{- if not (contains (printf "- alert: %s\n" .) $file) }}{{ fail (printf "metrics.rules.except: there is no alert %s" .) }}{{ end }}
{{- end }}
{{- $file = replace `namespace=~".+"` (printf `namespace=~"%s"` (join "|" .Values.namespaces)) $file }}
{{- $file = replace `installation=~".+"` (printf `installation="%s"` .Release.Namespace) $file }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "pgkeel.metadata" (dict "root" . "name" "pgkeel" "labels" $rules.labels) }}
spec:
  groups:
    {{- range (fromYaml $file).groups }}
    {{- $kept := list }}
    {{- range .rules }}{{ if not (has .alert ($rules.except | default list)) }}{{ $kept = append $kept . }}{{ end }}{{ end }}
    - name: {{ .name }}
      rules: {{- toYaml $kept | nindent 8 }}
    {{- end }}
{{- end }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "pgkeel.metadata" (dict "root" . "name" "pgkeel-dashboard" "labels" ($dashboard.labels | default (dict "grafana_dashboard" "1"))) }}
data:
  pgkeel.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
