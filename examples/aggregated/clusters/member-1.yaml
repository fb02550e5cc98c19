apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member-1
  labels: { env: production }
spec:
  syncMode: Pull
  region: east
# For render and validate, which have no agent to ask. A hub uses what the agent reports.
status:
  resourceSummary:
    allocatable: { cpu: '16', memory: 32Gi, pods: '110' }
