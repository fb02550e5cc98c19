# This example runs no webhook server, so its rule names a resource that does not exist.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  - name: validate.gateway.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        name: {{ .Release.Name }}
        namespace: {{ .Release.Namespace }}
    rules:
      - apiGroups: [unused.example.com]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [nothings]
