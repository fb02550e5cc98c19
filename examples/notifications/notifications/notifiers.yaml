# Every event goes to a Slack channel. The hub reads its URL from chat.url in --notifier-dir.
apiVersion: gitmada.io/v1alpha1
kind: Notifier
metadata:
  name: chat
spec:
  type: Slack
  hubFiles: chat
---
# Only failures in production become alerts. The hub reads Alertmanager's URL from pager.url.
apiVersion: gitmada.io/v1alpha1
kind: Notifier
metadata:
  name: pager
spec:
  type: Alertmanager
  hubFiles: pager
  events: [WorkloadFailed, JobFailed, JobLost, ClusterSilent]
  targetCluster:
    labelSelector:
      matchLabels: { env: production }
