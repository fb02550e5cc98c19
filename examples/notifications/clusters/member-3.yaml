apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member-3
  labels: { env: staging }
spec:
  syncMode: Pull
  region: west
