{{- $namespaces := join "," .Values.namespaces | required "namespaces is required: list where Git may create databases" -}}
{{- $git := .Values.git -}}
{{- if and (eq $git.branch $git.statusBranch) (eq $git.url (default $git.url $git.statusURL)) }}{{ fail "git.statusBranch must differ from git.branch" }}{{ end -}}
{{- if and (or $git.verify .Values.webhook.enabled) (not $git.secretName) }}{{ fail "git.verify and webhook.enabled need git.secretName" }}{{ end -}}
{{- if and $git.statusSecretName (not $git.statusURL) }}{{ fail "git.statusSecretName needs git.statusURL" }}{{ end -}}
{{- $secrets := dict -}}
{{- with $git.secretName }}{{ $_ := set $secrets "git" . }}{{ end -}}
{{- with $git.statusSecretName }}{{ $_ := set $secrets "status" . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pgkeel
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{- include "pgkeel.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pgkeel.labels" . | nindent 8 }}
      annotations:
        {{- toYaml (merge (dict "kubectl.kubernetes.io/default-container" "sync") (.Values.podAnnotations | default dict)) | nindent 8 }}
    spec:
      serviceAccountName: pgkeel
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # This forces the replicas onto different nodes, yet lets both run where there is only one.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- include "pgkeel.selector" . | nindent 14 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {{- include "pgkeel.selector" . | nindent 20 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      containers:
        - name: sync
          {{- include "pgkeel.container" . | nindent 10 }}
          args:
            - sync
            - --namespaces={{ $namespaces }}
            - {{ print "--git-url=" (required "git.url is required" $git.url) | quote }}
            - {{ print "--git-branch=" $git.branch | quote }}
            - {{ print "--git-path=" $git.path | quote }}
            - {{ print "--git-status-branch=" $git.statusBranch | quote }}
            - --git-interval={{ $git.interval }}
            - {{ print "--image=" (include "pgkeel.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.allow.images }}
            - {{ print "--allow-images=" . | quote }}
            {{- end }}
            {{- range .Values.allow.provisioners }}
            - {{ print "--allow-provisioners=" . | quote }}
            {{- end }}
            {{- range .Values.allow.endpoints }}
            - {{ print "--allow-endpoints=" . | quote }}
            {{- end }}
            {{- range .Values.allow.importHosts }}
            - {{ print "--allow-import-hosts=" . | quote }}
            {{- end }}
            - {{ print "--git-author=" $git.author | quote }}
            - --git-verify={{ $git.verify }}
            {{- with $git.statusURL }}
            - {{ print "--git-status-url=" . | quote }}
            {{- end }}
            {{- if $git.secretName }}
            - --git-credentials=/etc/pgkeel/git
            {{- end }}
            {{- if $git.statusSecretName }}
            - --git-status-credentials=/etc/pgkeel/status
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-address=:8080
            {{- end }}
            - --metrics-address=:9188
          ports:
            - {name: sync-metrics, containerPort: 9188}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 8080}
            {{- end }}
          {{- with $secrets }}
          volumeMounts:
            {{- range $volume, $_ := . }}
            - {name: {{ $volume }}, mountPath: /etc/pgkeel/{{ $volume }}, readOnly: true}
            {{- end }}
          {{- end }}
          resources: {{- toYaml .Values.resources.sync | nindent 12 }}
        - name: heal
          {{- include "pgkeel.container" . | nindent 10 }}
          args: [heal, --namespaces, {{ $namespaces | quote }}, "--metrics-address=:9189"]
          ports:
            - {name: heal-metrics, containerPort: 9189}
          resources: {{- toYaml .Values.resources.heal | nindent 12 }}
      {{- with $secrets }}
      volumes:
        # Optional, because a missing Secret would keep heal from starting too.
        {{- range $volume, $secret := . }}
        - name: {{ $volume }}
          secret: {secretName: {{ $secret | quote }}, optional: true, defaultMode: 288}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pgkeel
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "pgkeel.selector" . | nindent 6 }}
