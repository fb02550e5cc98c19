{{/* New keys get a new ConfigMap, and so a new pod. Changed in place, wrong keys would make the old pod refuse the revert. */}}
{{- define "gitmada.trust" }}{{ .Release.Name }}-trust-{{ join "\n" .Values.hubKeys | sha256sum | trunc 8 }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gitmada.trust" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
  annotations:
    # The old pod cannot restart without its ConfigMap.
    helm.sh/resource-policy: keep
data:
  hub-keys: {{ join "\n" .Values.hubKeys | toJson }}
