{{/* The name of the state volume's claim, if there is one. */}}
{{- define "gitmada.claim" -}}
{{- .Values.persistence.existingClaim | default (ternary .Release.Name "" .Values.persistence.enabled) -}}
{{- end }}

{{/*
The pod's affinity, as JSON. Two pods can share a ReadWriteOnce volume only on one node, so a new pod goes where the old
one is. That is only preferred: a pod on a dead node stays Terminating, and a requirement would keep its replacement
from running anywhere.
*/}}
{{- define "gitmada.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- if include "gitmada.claim" . }}
{{- $selector := dict "matchLabels" (include "gitmada.selector" . | fromYaml) }}
{{- $term := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector) }}
{{- $pods := $affinity.podAffinity | default dict }}
{{- $field := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- $_ := set $affinity "podAffinity" (set $pods $field (append (get $pods $field | default list) $term)) }}
{{- end }}
{{- toJson $affinity }}
{{- end }}
