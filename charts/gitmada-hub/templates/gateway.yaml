{{- $gateway := include "gitmada.gateway" . | fromJson }}
{{- if $gateway.url }}
{{- $service := $gateway.service }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $gateway.name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gitmada.labels" . | nindent 4 }}
  annotations: {{ toJson ($service.annotations | default dict) }}
spec:
  type: {{ $service.type }}
  {{- with $service.loadBalancerClass }}
  loadBalancerClass: {{ quote . }}
  {{- end }}
  selector: {{- include "gitmada.selector" . | nindent 4 }}
  ports:
    - name: {{ $gateway.scheme }}
      port: {{ int ($service.port | default (ternary 80 443 (empty $gateway.tlsSecret))) }}
      targetPort: gateway
      {{- with $service.nodePort }}
      nodePort: {{ int . }}
      {{- end }}
{{- end }}
