{{/* The hub's chart and the agent's each have this file, and the two are the same. */}}

{{- define "gitmada.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gitmada.labels" -}}
{{ include "gitmada.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A map of variables as a list, without the empty ones. Kubernetes would expand $(NAME), and reads $$ as $. */}}
{{- define "gitmada.env" -}}
{{- range $name, $value := . }}
{{- if $value }}
- name: {{ $name }}
  value: {{ $value | toString | replace "$" "$$" | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- define "gitmada.commonEnv" -}}
{{- $git := .Values.git }}
{{- $env := dict "HOME" "/tmp" "GITMADA_REPO" .Values.repo }}
{{- $_ := set $env "GITMADA_SIGNING_KEY" "/etc/gitmada/keys/signing-key" }}
{{- $_ = set $env "GITMADA_AGE_KEY_FILE" "/etc/gitmada/keys/age-key" }}
{{- $_ = set $env "GITMADA_HUB_KEYS" (and .Values.hubKeys "/etc/gitmada/trust/hub-keys") }}
{{- $_ = set $env "GITMADA_LISTEN" (printf "%s:%d" .Values.listen.host (int .Values.listen.port)) }}
{{- $_ = set $env "GITMADA_INTERVAL" .Values.interval }}
{{- $_ = set $env "GITMADA_LOG_LEVEL" .Values.logLevel }}
{{- $committer := .Values.committer | default dict }}
{{- $_ = set $env "GITMADA_COMMITTER_NAME" $committer.name }}
{{- $_ = set $env "GITMADA_COMMITTER_EMAIL" $committer.email }}
{{- $_ = set $env "GITMADA_USERNAME" $git.username }}
{{- $_ = set $env "GITMADA_CREDENTIAL_PREFIX" $git.credentialPrefix }}
{{- $_ = set $env "GITMADA_CREDENTIALS_FILE" (and $git.credentialsKey (print "/etc/gitmada/git/" $git.credentialsKey)) }}
{{- $_ = set $env "GITMADA_CA_FILE" (and $git.caConfigMap "/etc/gitmada/ca/ca.crt") }}
{{- if eq $git.auth "token" }}
{{- $_ = set $env "GITMADA_TOKEN_FILE" "/etc/gitmada/git/token" }}
{{- else if eq $git.auth "ssh" }}
{{- $_ = set $env "GITMADA_SSH_KEY_FILE" "/etc/gitmada/git/ssh-key" }}
{{- $_ = set $env "GITMADA_KNOWN_HOSTS_FILE" "/etc/gitmada/git/known-hosts" }}
{{- else if eq $git.auth "githubApp" }}
{{- $_ = set $env "GITMADA_GITHUB_APP_KEY_FILE" "/etc/gitmada/git/github-app-key" }}
{{- $_ = set $env "GITMADA_GITHUB_APP_ID" (required "git.auth is githubApp, so set git.githubApp.id" $git.githubApp.id) }}
{{- $_ = set $env "GITMADA_GITHUB_APP_INSTALLATION_ID" $git.githubApp.installationId }}
{{- $_ = set $env "GITMADA_GITHUB_APP_API" $git.githubApp.api }}
{{- end }}
{{- include "gitmada.env" $env }}
{{- end }}

{{/* Whole volumes: the kubelet does not update a file that is mounted by subPath. */}}
{{- define "gitmada.mounts" -}}
- { name: tmp, mountPath: /tmp }
- { name: keys, mountPath: /etc/gitmada/keys, readOnly: true }
- { name: trust, mountPath: /etc/gitmada/trust, readOnly: true }
{{- if or (ne .Values.git.auth "none") .Values.git.credentialsKey }}
- { name: git, mountPath: /etc/gitmada/git, readOnly: true }
{{- end }}
{{- if .Values.git.caConfigMap }}
- { name: ca, mountPath: /etc/gitmada/ca, readOnly: true }
{{- end }}
{{- end }}

{{- define "gitmada.volumes" -}}
- name: tmp
  emptyDir: { sizeLimit: 1Gi }
- name: keys
  secret: { secretName: {{ .Values.keys.secret | quote }}, defaultMode: 288 } # 0440
- name: trust
  configMap: { name: {{ include "gitmada.trust" . }} }
{{- if or (ne .Values.git.auth "none") .Values.git.credentialsKey }}
- name: git
  secret: { secretName: {{ .Values.git.secret | quote }}, defaultMode: 288 }
{{- end }}
{{- with .Values.git.caConfigMap }}
- name: ca
  configMap: { name: {{ quote . }} }
{{- end }}
{{- end }}

{{- define "gitmada.pod" -}}
# A Service's variables could start with GITMADA_, and be taken for flags.
enableServiceLinks: false
{{- $context := .Values.podSecurityContext | default dict }}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- /* OpenShift gives each namespace a range of ids, refuses a pod that names others, and fills in those left out. */}}
{{- range $field := list "runAsUser" "runAsGroup" "fsGroup" }}
{{- if eq (int (get $context $field)) 1000 }}
{{- $context = omit $context $field }}
{{- end }}
{{- end }}
{{- end }}
securityContext: {{ toJson $context }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "gitmada.container" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* An old pod is stopped only when a new one has been ready for minReadySeconds. */}}
{{- define "gitmada.strategy" -}}
strategy:
  type: RollingUpdate
  rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
{{- /* "helm upgrade --reuse-values" leaves out a default that the installed chart lacked. */}}
minReadySeconds: {{ int (dig "minReadySeconds" 30 .Values.AsMap) }}
{{- end }}

{{- define "gitmada.probes" -}}
startupProbe:
  httpGet: { path: /healthz, port: http }
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 90
# Generous, since one large decision or list can keep the process busy.
livenessProbe:
  httpGet: { path: /healthz, port: http }
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: http }
  periodSeconds: 10
  timeoutSeconds: 10
{{- end }}
