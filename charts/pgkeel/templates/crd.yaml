{{- if .Values.crd.install }}
{{- /* As a template it is upgraded with the chart. Its resource policy keeps it on uninstall. */}}
{{ .Files.Get "files/pgkeel.dev_postgresclusters.yaml" }}
{{- end }}
