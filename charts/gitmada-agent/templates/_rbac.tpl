{{/* A role and its binding. Takes root, name, account, rules as YAML, and a namespace unless it is for the whole cluster. */}}
{{- define "gitmada.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- /* Outside the release's namespace, its name alone may be taken. */}}
{{- $name := ternary .name (print .root.Release.Namespace ":" .name) (eq (default "" .namespace) .root.Release.Namespace) }}
{{- $metadata := dict "name" $name "labels" (include "gitmada.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ .account }}, namespace: {{ .root.Release.Namespace | quote }} }
{{- end }}

{{- define "gitmada.rules.everything" -}}
- { apiGroups: ['*'], resources: ['*'], verbs: ['*'] }
# Kubernetes lets it create only such roles as it could use itself.
- { nonResourceURLs: ['*'], verbs: ['*'] }
{{- end }}

{{/* With rbac.scope: namespaces, what it reads throughout the cluster. */}}
{{- define "gitmada.rules.reading" -}}
# Holds, autoscaled workloads, and the Jobs of CronJobs.
- { apiGroups: [''], resources: [namespaces], verbs: [get, list, watch] }
- { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch] }
- { apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list] }
- { apiGroups: [batch], resources: [jobs], verbs: [list, watch] }
# Capacity.
- { apiGroups: [''], resources: [nodes, pods], verbs: [list] }
# Before a deletion: whether a kind is gone, and whether a role is the agent's own.
- { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get] }
- { apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, clusterrolebindings], verbs: [list] }
# After one: whether a Deployment has left any behind.
- { apiGroups: [apps], resources: [replicasets], verbs: [list] }
# Drift: there is one watch for each kind.
{{- range .Values.rbac.kinds }}
{{- $resources := ternary .resources (without .resources "secrets") $.Values.rbac.watchSecrets }}
{{- if $resources }}
- { apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson $resources }}, verbs: [list, watch] }
{{- end }}
{{- end }}
{{- end }}

{{/* In each of rbac.namespaces. */}}
{{- define "gitmada.rules.managing" -}}
{{- range .Values.rbac.kinds }}
- { apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get, list, watch, create, patch, delete] }
{{- end }}
# Withdrawing a Job, and removing its pods.
- { apiGroups: [''], resources: [pods], verbs: [patch, delete] }
- { apiGroups: [batch], resources: [jobs/status], verbs: [patch] }
# Why a workload is not healthy.
- { apiGroups: [''], resources: [events], verbs: [list] }
- { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get] }
- { apiGroups: ['', events.k8s.io], resources: [events], verbs: [create, patch] }
{{- end }}

{{/* In its own namespace: the inventory, the Lease, and the key for gitmada.io/restart-on-change. */}}
{{- define "gitmada.rules.books" -}}
- { apiGroups: [''], resources: [secrets], resourceNames: [gitmada-restart-key], verbs: [get, patch] }
- { apiGroups: [''], resources: [configmaps], verbs: [get, list, create, patch] }
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, delete] }
- { apiGroups: ['', events.k8s.io], resources: [events], verbs: [create, patch] }
{{- end }}

{{- define "gitmada.rules.stopping" -}}
- { apiGroups: [apps], resources: [deployments], resourceNames: [{{ .Release.Name }}], verbs: [get, patch] }
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
- { apiGroups: [''], resources: [configmaps], verbs: [get, list] }
{{- end }}

{{/* The objects that stand in for the Lease and the ConfigMaps while admission control blocks those. */}}
{{- define "gitmada.rules.fallback" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicybindings, validatingwebhookconfigurations]
  resourceNames: [gitmada-lock.{{ .Release.Namespace }}, gitmada-records.{{ .Release.Namespace }}]
  verbs: [get]
{{- end }}

{{/* Takes the verbs. */}}
{{- define "gitmada.rules.finalizers" -}}
- { apiGroups: [''], resources: [pods], verbs: [{{ . }}] }
- { apiGroups: [batch], resources: [jobs], verbs: [{{ . }}] }
{{- end }}
