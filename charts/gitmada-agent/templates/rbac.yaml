{{- $name := .Release.Name }}
{{- $agent := dict "root" . "name" $name "account" $name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
{{- if eq .Values.rbac.scope "cluster" }}
{{- if .Values.rbac.namespaces }}
{{- fail "rbac.namespaces has no effect unless rbac.scope is namespaces" }}
{{- end }}
{{ include "gitmada.grant" (merge (dict "rules" (include "gitmada.rules.everything" .)) $agent) }}
{{- else }}
{{- if has .Release.Namespace .Values.rbac.namespaces }}
{{- fail "rbac.namespaces must not list the agent's own namespace, which holds its keys" }}
{{- end }}
{{ include "gitmada.grant" (merge (dict "rules" (include "gitmada.rules.reading" .)) $agent) }}
{{ include "gitmada.grant" (merge (dict "rules" (include "gitmada.rules.books" .) "namespace" .Release.Namespace) $agent) }}
---
# The agent fills this in, and so needs no right to create Secrets beside its keys.
apiVersion: v1
kind: Secret
metadata:
  name: gitmada-restart-key
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
{{- range .Values.rbac.namespaces }}
{{ include "gitmada.grant" (merge (dict "rules" (include "gitmada.rules.managing" $) "namespace" .) $agent) }}
{{- end }}
{{- end }}
