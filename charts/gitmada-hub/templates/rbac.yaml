{{- if (include "gitmada.gateway" . | fromJson).url }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" (include "gitmada.labels" . | fromYaml) }}
{{- if not .Values.serviceAccountName }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
automountServiceAccountToken: false
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  # The hub creates its Lease by server-side apply, which is what lets "create" be limited to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .Release.Name }}]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote .Release.Name }} }
subjects:
  - kind: ServiceAccount
    name: {{ .Values.serviceAccountName | default .Release.Name | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
