apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member-2
  labels: { env: production }
spec:
  syncMode: Pull
  region: east
