# Required. No image is published: build the Dockerfile's target "hub".
image: ''
# Required: the source's repository.
repo: ''
branch: main
path: .
replicas: 2
# Other public keys of this hub, which it trusts while its key is being replaced.
hubKeys: []
# If any are listed, the tip of the source branch must be signed by one of these public keys.
sourceSigners: []
# github, gitlab or gitea, for commit statuses, or none. Default: by the repository's host.
forge: ''
webhook:
  # A Secret with "secret". With it, the Service takes push webhooks at /webhook, and so does the gateway.
  secret: ''
notifiers:
  # A Secret with the files that Notifiers name in spec.hubFiles: "NAME.url", "NAME.token" and "NAME.signing-key".
  secret: ''

gateway:
  # The Fleet's spec.gateway. With it, the hub serves the gateway, and its replicas elect a leader through a Lease.
  url: ''
  # The gateway's port in the pod.
  port: 8443
  # A Secret with "tls.crt" and "tls.key". With it, the hub does TLS itself, and needs no Ingress.
  tlsSecret: ''
  # The Service RELEASE-gateway. It has no other port, so /metrics stays private. The port defaults to 443 or 80.
  service: { type: ClusterIP, port: null, nodePort: null, loadBalancerClass: '', annotations: {} }
  ingress:
    enabled: false
    className: ''
    # Default: the host in the URL.
    host: ''
    # The certificate's Secret. Without it, the controller or a load balancer before it must have one.
    tlsSecret: ''
    # Added to those that set the body size and timeouts for the common controllers. An empty value removes one.
    annotations: {}

keys:
  # Required: a Secret with "signing-key" and "age-key".
  secret: ''

git:
  # What the Secret holds. token: "token". ssh: "ssh-key" and "known-hosts". githubApp: "github-app-key". Or none.
  auth: token
  secret: gitmada-hub-git
  # The user name to send with a token, where the host wants a certain one.
  username: ''
  githubApp: { id: '', installationId: '', api: '' }
  # The credential is sent to every repository under this URL. Without it, only to "repo".
  credentialPrefix: ''
  # The key of that Secret that holds a credentials file. The Secret is mounted at /etc/gitmada/git.
  credentialsKey: ''
  # A ConfigMap whose "ca.crt" holds more certificate authorities.
  caConfigMap: ''

# The name and address on its commits, for a host that has rules for them.
committer: { name: '', email: '' }

interval: 10s
logLevel: info
# Serves /healthz, /readyz and /metrics. For IPv6, the host is "[::]".
listen: { host: 0.0.0.0, port: 8080 }
# More variables, such as HTTPS_PROXY or any GITMADA_*, written as in a pod.
extraEnv: []
# An existing ServiceAccount, such as one with a cloud identity for a KMS. Its Kubernetes token is mounted only
# with a gateway, for the Lease.
serviceAccountName: ''

# In an upgrade, how long a new pod must stay ready before an old one is stopped.
minReadySeconds: 30
resources:
  requests: { cpu: 200m, memory: 512Mi }
  limits: { memory: 2Gi }
# On OpenShift, each id that is 1000 is left out, so that the namespace's own is used.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: { type: RuntimeDefault }
imagePullPolicy: IfNotPresent
imagePullSecrets: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ''
