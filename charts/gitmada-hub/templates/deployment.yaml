{{- /* "helm upgrade --reuse-values" leaves out a default that the installed chart lacked. */ -}}
{{- $notifiers := dig "notifiers" "secret" "" .Values.AsMap -}}
{{- $gateway := include "gitmada.gateway" . | fromJson -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- include "gitmada.strategy" . | nindent 2 }}
  selector:
    matchLabels: {{- include "gitmada.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gitmada.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- if $gateway.url }}
      # The token is for the Lease alone.
      automountServiceAccountToken: true
      {{- $account := .Values.serviceAccountName | default .Release.Name | quote }}
      serviceAccountName: {{ $account }}
      # The API server copies the name to this older field, and back. Unless Helm removes both when the gateway is
      # turned off or rolled back, new pods keep asking for a ServiceAccount that is gone.
      serviceAccount: {{ $account }}
      {{- else }}
      # The hub talks to no cluster, not even this one.
      automountServiceAccountToken: false
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- end }}
      {{- include "gitmada.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gitmada.selector" . | nindent 14 }}
      containers:
        - name: hub
          command: [gitmada, hub]
          {{- include "gitmada.container" . | nindent 10 }}
          ports:
            - { name: http, containerPort: {{ int .Values.listen.port }} }
            {{- if $gateway.url }}
            - { name: gateway, containerPort: {{ int $gateway.port }} }
            {{- end }}
          {{- include "gitmada.probes" . | nindent 10 }}
          {{- if $gateway.url }}
          # Keeps serving until proxies have heard that the pod is going.
          lifecycle: { preStop: { exec: { command: [sleep, '5'] } } }
          {{- end }}
          env:
            {{- include "gitmada.commonEnv" . | trim | nindent 12 }}
            {{- $own := dict "GITMADA_BRANCH" .Values.branch "GITMADA_PATH" .Values.path "GITMADA_FORGE" .Values.forge }}
            {{- $_ := set $own "GITMADA_SOURCE_SIGNERS" (and .Values.sourceSigners "/etc/gitmada/trust/source-signers") }}
            {{- $_ = set $own "GITMADA_WEBHOOK_SECRET_FILE" (and .Values.webhook.secret "/etc/gitmada/webhook/secret") }}
            {{- $_ = set $own "GITMADA_NOTIFIER_DIR" (and $notifiers "/etc/gitmada/notifiers") }}
            {{- include "gitmada.env" $own | trim | nindent 12 }}
            {{- if $gateway.url }}
            {{- include "gitmada.gatewayEnv" . | trim | nindent 12 }}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            {{- include "gitmada.mounts" . | nindent 12 }}
            {{- if .Values.webhook.secret }}
            - { name: webhook, mountPath: /etc/gitmada/webhook, readOnly: true }
            {{- end }}
            {{- if $notifiers }}
            - { name: notifiers, mountPath: /etc/gitmada/notifiers, readOnly: true }
            {{- end }}
            {{- if $gateway.tlsSecret }}
            - { name: tls, mountPath: /etc/gitmada/tls, readOnly: true }
            {{- end }}
      volumes:
        {{- include "gitmada.volumes" . | nindent 8 }}
        {{- with .Values.webhook.secret }}
        - name: webhook
          secret: { secretName: {{ quote . }}, defaultMode: 288 }
        {{- end }}
        {{- with $notifiers }}
        # Optional, so that a missing Secret fails the Notifiers, and does not stop the hub.
        - name: notifiers
          secret: { secretName: {{ quote . }}, defaultMode: 288, optional: true }
        {{- end }}
        {{- with $gateway.tlsSecret }}
        - name: tls
          secret: { secretName: {{ quote . }}, defaultMode: 288 }
        {{- end }}
