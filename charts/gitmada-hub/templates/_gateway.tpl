{{/* The gateway's values as JSON, checked and with defaults: "helm upgrade --reuse-values" leaves those out. */}}
{{- define "gitmada.gateway" -}}
{{- $defaults := dict "port" 8443 "service" (dict "type" "ClusterIP") "ingress" (dict "enabled" false) }}
{{- $gateway := merge (deepCopy (.Values.gateway | default dict)) $defaults }}
{{- if not $gateway.url }}
{{- if or $gateway.ingress.enabled $gateway.tlsSecret (ne $gateway.service.type "ClusterIP") }}
{{- fail "The gateway's other values have no effect without gateway.url. Set it to the Fleet's spec.gateway" }}
{{- end }}
{{- else if eq (int $gateway.port) (int .Values.listen.port) }}
{{- fail "gateway.port and listen.port are the same. Change one" }}
{{- end }}
{{- $_ := set $gateway "scheme" (ternary "http" "https" (empty $gateway.tlsSecret)) }}
{{- $_ = set $gateway "name" (print (trunc 55 .Release.Name) "-gateway") }}
{{- toJson $gateway }}
{{- end }}

{{- define "gitmada.gatewayEnv" -}}
{{- $gateway := include "gitmada.gateway" . | fromJson }}
{{- /* A listen.host of 127.0.0.1 keeps /metrics private, and must not hide the gateway. */}}
{{- $host := ternary "[::]" "0.0.0.0" (hasPrefix "[" .Values.listen.host) }}
{{- $env := dict "GITMADA_GATEWAY" (printf "%s:%d" $host (int $gateway.port)) }}
{{- $_ := set $env "GITMADA_LEASE" (print .Release.Namespace "/" .Release.Name) }}
{{- $_ = set $env "GITMADA_GATEWAY_CERT_FILE" (and $gateway.tlsSecret "/etc/gitmada/tls/tls.crt") }}
{{- $_ = set $env "GITMADA_GATEWAY_KEY_FILE" (and $gateway.tlsSecret "/etc/gitmada/tls/tls.key") }}
{{- include "gitmada.env" $env }}
- name: GITMADA_ADVERTISE_ADDRESS
  valueFrom: { fieldRef: { fieldPath: status.podIP } }
{{- end }}

{{/*
A report can have 16 MiB, and a poll is held for up to 50 seconds. A controller ignores the annotations of the others.
*/}}
{{- define "gitmada.ingressAnnotations" -}}
nginx.ingress.kubernetes.io/proxy-body-size: 17m
nginx.ingress.kubernetes.io/proxy-read-timeout: '120'
nginx.ingress.kubernetes.io/proxy-send-timeout: '120'
# The hub checks who is calling before it reads a body, so the proxy need not store one.
nginx.ingress.kubernetes.io/proxy-request-buffering: 'off'
nginx.org/client-max-body-size: 17m
nginx.org/proxy-read-timeout: 120s
nginx.org/proxy-send-timeout: 120s
haproxy.org/timeout-server: 120s
haproxy-ingress.github.io/timeout-server: 120s
haproxy.router.openshift.io/timeout: 120s
projectcontour.io/response-timeout: 120s
appgw.ingress.kubernetes.io/request-timeout: '120'
alb.ingress.kubernetes.io/healthcheck-path: /probe
appgw.ingress.kubernetes.io/health-probe-path: /probe
{{- end }}
