apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gitmada.labels" . | nindent 4 }}
    gitmada.io/cluster: {{ .Values.cluster | quote }}
spec:
  replicas: 1
  {{- include "gitmada.strategy" . | nindent 2 }}
  selector:
    matchLabels: {{- include "gitmada.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gitmada.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      {{- $values := merge (dict "affinity" (include "gitmada.affinity" . | fromJson)) (omit .Values.AsMap "affinity") }}
      {{- include "gitmada.pod" (dict "Values" $values "Capabilities" .Capabilities) | nindent 6 }}
      containers:
        - name: agent
          command: [gitmada, agent]
          {{- include "gitmada.container" . | nindent 10 }}
          ports:
            - { name: http, containerPort: {{ int .Values.listen.port }} }
          {{- include "gitmada.probes" . | nindent 10 }}
          env:
            {{- /* GITMADA_CLUSTER comes first, so that an override policy can address it. */}}
            {{- $own := dict "GITMADA_CLUSTER" .Values.cluster "GITMADA_SYSTEM_NAMESPACE" .Release.Namespace "GITMADA_STATE_DIR" "/var/lib/gitmada" }}
            {{- include "gitmada.env" $own | trim | nindent 12 }}
            {{- include "gitmada.commonEnv" . | trim | nindent 12 }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            {{- include "gitmada.mounts" . | nindent 12 }}
            - { name: state, mountPath: /var/lib/gitmada }
      volumes:
        {{- include "gitmada.volumes" . | nindent 8 }}
        - name: state
          {{- with include "gitmada.claim" . }}
          persistentVolumeClaim: { claimName: {{ quote . }} }
          {{- else }}
          emptyDir: { sizeLimit: {{ .Values.persistence.size | quote }} }
          {{- end }}
