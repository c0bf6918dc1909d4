{{- if semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}
{{- /* Volumes have no namespace, so a role cannot keep the controller from those of other people's claims. */}}
{{- $name := printf "pgkeel-%s" .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:pgkeel"
  validations:
    - message: pgkeel may change only the volumes of its own namespaces
      expression: >-
        oldObject.spec.?claimRef.?namespace.orValue("") in {{ toJson .Values.namespaces }} ||
        oldObject.metadata.?labels[?"pgkeel.dev/namespace"].orValue("") in {{ toJson .Values.namespaces }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "pgkeel.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
