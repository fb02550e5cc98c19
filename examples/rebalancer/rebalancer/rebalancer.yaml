# Schedules the workload from scratch, once, when the hub first sees this object. To do it again, change the annotation.
apiVersion: apps.karmada.io/v1alpha1
kind: WorkloadRebalancer
metadata:
  name: web
  annotations:
    example.com/reason: member-3 has joined
spec:
  workloads:
    - { apiVersion: apps/v1, kind: Deployment, namespace: rebalancer, name: web }
