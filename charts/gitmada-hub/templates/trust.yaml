{{- define "gitmada.trust" }}{{ .Release.Name }}-trust{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gitmada.trust" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
data:
  hub-keys: {{ join "\n" .Values.hubKeys | toJson }}
  source-signers: {{ join "\n" .Values.sourceSigners | toJson }}
