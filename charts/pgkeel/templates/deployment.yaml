{{- $namespaces := join "," .Values.namespaces | required "namespaces is required: list where Git may create databases" -}}
{{- if eq .Values.git.branch .Values.git.statusBranch }}{{ fail "git.statusBranch must differ from git.branch" }}{{ end -}}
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
        kubectl.kubernetes.io/default-container: sync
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
            - {{ print "--git-url=" (required "git.url is required" .Values.git.url) | quote }}
            - {{ print "--git-branch=" .Values.git.branch | quote }}
            - {{ print "--git-path=" .Values.git.path | quote }}
            - {{ print "--git-status-branch=" .Values.git.statusBranch | quote }}
            - --git-interval={{ .Values.git.interval }}
            - {{ print "--image=" (include "pgkeel.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.allow.images }}
            - {{ print "--allow-images=" . | quote }}
            {{- end }}
            {{- range .Values.allow.provisioners }}
            - {{ print "--allow-provisioners=" . | quote }}
            {{- end }}
          {{- if .Values.git.secretName }}
            - --git-credentials=/etc/pgkeel/git
          volumeMounts:
            - {name: git, mountPath: /etc/pgkeel/git, readOnly: true}
          {{- end }}
          resources: {{- toYaml .Values.resources.sync | nindent 12 }}
        - name: heal
          {{- include "pgkeel.container" . | nindent 10 }}
          args: [heal, --namespaces, {{ $namespaces | quote }}]
          resources: {{- toYaml .Values.resources.heal | nindent 12 }}
      {{- with .Values.git.secretName }}
      volumes:
        # Optional, because a missing Secret would keep heal from starting too.
        - name: git
          secret: {secretName: {{ . | quote }}, optional: true, defaultMode: 288}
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
