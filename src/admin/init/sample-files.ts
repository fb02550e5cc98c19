import { API_VERSIONS } from '../../api/kubernetes/well-known.js';

interface StateLocation {
  readonly stateRepo?: string;
  readonly gateway?: string;
}

function stateLines({ stateRepo, gateway }: StateLocation): string {
  if (gateway !== undefined) {
    return `# Where agents reach the hub. They sign in with their keys, and need no access to this repository.
  gateway: ${JSON.stringify(gateway)}`;
  }
  return `# Where work and status go. With a repository of their own, agents need no access to this one.
  ${stateRepo ? `stateRepo: ${JSON.stringify(stateRepo)}` : '# stateRepo: https://git.example.com/ops/fleet-state.git'}`;
}

export const fleetText = (state: StateLocation): string => `# Settings for the whole fleet.
apiVersion: ${API_VERSIONS.gitmada}
kind: Fleet
metadata:
  name: fleet
spec:
  ${stateLines(state)}
  # A commit that deletes more than this of a cluster's resources waits for "gitmada approve".
  deletionBudget:
    percent: 25
    minimum: 10
`;

export const SAMPLE_APP = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: { app: hello }
  template:
    metadata:
      labels: { app: hello }
    spec:
      containers:
        - name: web
          image: nginx:1.27
---
apiVersion: ${API_VERSIONS.policy}
kind: PropagationPolicy
metadata:
  name: hello
spec:
  resourceSelectors:
    - { apiVersion: apps/v1, kind: Deployment, name: hello }
  placement:
    # Shares the replicas among all clusters. With Duplicated, each would get them all.
    replicaScheduling:
      replicaSchedulingType: Divided
`;
