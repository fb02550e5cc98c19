import type { Manifest } from '../../src/api/kubernetes/identity.js';

export const API_VERSIONS = {
  Deployment: 'apps/v1',
  StatefulSet: 'apps/v1',
  ReplicaSet: 'apps/v1',
  DaemonSet: 'apps/v1',
  Job: 'batch/v1',
  CronJob: 'batch/v1',
  Pod: 'v1',
  Service: 'v1',
  ConfigMap: 'v1',
  PersistentVolume: 'v1',
  PersistentVolumeClaim: 'v1',
  Ingress: 'networking.k8s.io/v1',
  PodDisruptionBudget: 'policy/v1',
  HorizontalPodAutoscaler: 'autoscaling/v2',
  CustomResourceDefinition: 'apiextensions.k8s.io/v1',
  APIService: 'apiregistration.k8s.io/v1',
  ServiceImport: 'multicluster.x-k8s.io/v1alpha1',
  Widget: 'example.com/v1',
};

export type Kind = keyof typeof API_VERSIONS;

/** The object `shop/web`, at generation 2. */
export function manifest(kind: Kind, spec: any = {}, status?: any, metadata: object = {}): Manifest {
  return {
    apiVersion: API_VERSIONS[kind],
    kind,
    metadata: { name: 'web', namespace: 'shop', generation: 2, ...metadata },
    spec,
    status,
  };
}

export function conditions(statuses: Record<string, string>) {
  return { conditions: Object.entries(statuses).map(([type, status]) => ({ type, status })) };
}
