{{- /* It has an account of its own, so that a narrowed agent cannot change its own Deployment. */}}
{{- $name := print .Release.Name "-detach" }}
{{- $hook := dict "root" . "name" $name "account" $name }}
{{- $isNarrow := eq .Values.rbac.scope "namespaces" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
{{ include "gitmada.grant" (merge (dict "rules" (include "gitmada.rules.stopping" .) "namespace" .Release.Namespace) $hook) }}
{{- $finalizers := include "gitmada.rules.finalizers" (ternary "list" "list, patch" $isNarrow) }}
{{ include "gitmada.grant" (merge (dict "rules" (print $finalizers "\n" (include "gitmada.rules.fallback" .))) $hook) }}
{{- range .Values.rbac.namespaces }}
{{ include "gitmada.grant" (merge (dict "rules" (include "gitmada.rules.finalizers" "patch") "namespace" .) $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gitmada-detach
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "gitmada.pod" . | nindent 6 }}
      containers:
        - name: detach
          command: [gitmada, detach]
          {{- include "gitmada.container" . | nindent 10 }}
          env:
            {{- include "gitmada.env" (dict "GITMADA_DEPLOYMENT" .Release.Name "GITMADA_SYSTEM_NAMESPACE" .Release.Namespace) | trim | nindent 12 }}
