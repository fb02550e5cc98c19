# Required. No image is published: build the Dockerfile's target "agent".
image: ''
# Required: the Cluster's name in the source.
cluster: ''
# Required: the gateway's URL, or the cluster's state repository, or else the source's.
repo: ''
# Required: the hub's public keys. Only work that one of them signed is applied.
hubKeys: []

rbac:
  # cluster: the agent may do anything. namespaces: it may change only these kinds, in these namespaces, which must exist.
  scope: cluster
  namespaces: []
  kinds:
    - { apiGroups: [''], resources: [configmaps, secrets, services, serviceaccounts, persistentvolumeclaims] }
    - { apiGroups: [apps], resources: [deployments, statefulsets, daemonsets] }
    - { apiGroups: [batch], resources: [jobs, cronjobs] }
  # The kinds are watched, and so readable, in every namespace. Secrets are not, unless this is true.
  watchSecrets: false

# Keeps the last accepted commit, so that a new pod repairs drift while git is out of reach.
persistence:
  enabled: false
  size: 1Gi
  storageClass: ''
  # ReadWriteOnce or ReadWriteMany. During an upgrade, two pods mount it.
  existingClaim: ''

keys:
  # Required: a Secret with "signing-key" and "age-key".
  secret: ''

git:
  # What the Secret holds. token: "token". ssh: "ssh-key" and "known-hosts". githubApp: "github-app-key". Or none.
  # With a gateway, use none: the agent signs in with its signing key.
  auth: token
  secret: gitmada-agent-git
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

# In an upgrade, how long a new pod must stay ready before an old one is stopped.
minReadySeconds: 30
resources:
  requests: { cpu: 50m, memory: 128Mi }
  limits: { memory: 512Mi }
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
