{{- $gateway := include "gitmada.gateway" . | fromJson }}
{{- $ingress := $gateway.ingress }}
{{- if $ingress.enabled }}
{{- if $gateway.tlsSecret }}
{{- fail "Set gateway.ingress.tlsSecret for TLS at the Ingress, or gateway.tlsSecret for TLS at the hub without an Ingress" }}
{{- end }}
{{- $url := urlParse $gateway.url }}
{{- $host := $ingress.host | default $url.hostname | lower }}
{{- if regexMatch "^[0-9.]+$|:" $host }}
{{- fail "An Ingress needs a DNS name. Put one in gateway.url, or use gateway.service.type and gateway.tlsSecret" }}
{{- end }}
{{- $annotations := include "gitmada.ingressAnnotations" . | fromYaml }}
{{- range $name, $value := $ingress.annotations }}
{{- if $value }}{{ $_ := set $annotations $name $value }}{{ else }}{{ $_ := unset $annotations $name }}{{ end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $gateway.name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - { hosts: [{{ quote $host }}], secretName: {{ quote . }} }
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ $url.path | trimSuffix "/" | default "/" | quote }}
            pathType: Prefix
            backend:
              service: { name: {{ $gateway.name }}, port: { name: http } }
{{- end }}
