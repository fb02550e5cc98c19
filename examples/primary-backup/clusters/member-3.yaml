apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member-3
  labels: { env: staging }
spec:
  syncMode: Pull
  region: west
# For render and validate, which have no agent to ask. A hub uses what the agent reports.
status:
  resourceSummary:
    allocatable: { cpu: '8', memory: 32Gi, pods: '110' }
