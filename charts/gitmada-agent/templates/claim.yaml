{{- with .Values.persistence.existingClaim }}
{{- if has "ReadWriteOncePod" (dig "spec" "accessModes" list (lookup "v1" "PersistentVolumeClaim" $.Release.Namespace .)) }}
{{- fail (printf "The claim %s is ReadWriteOncePod, so a new pod could never start beside the old one. Name a ReadWriteOnce claim, or set persistence.existingClaim to '' and persistence.enabled to true. The new volume fills itself from git" .) }}
{{- end }}
{{- end }}
{{- if and .Values.persistence.enabled (not .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ .Values.persistence.size | quote }} }
{{- end }}
