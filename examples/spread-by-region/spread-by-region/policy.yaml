# A full copy in two clusters of different regions. Within a region, the cluster with the most room is chosen.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: web
  namespace: spread-by-region
spec:
  resourceSelectors:
    - { apiVersion: apps/v1, kind: Deployment, name: web }
  placement:
    spreadConstraints:
      - { spreadByField: region, minGroups: 2, maxGroups: 2 }
      - { spreadByField: cluster, minGroups: 2, maxGroups: 2 }
