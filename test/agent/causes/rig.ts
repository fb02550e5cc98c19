// Pods, Events and workloads in the shapes that Kubernetes writes, behind a client that only reads.
import { groupKindOf } from '../../../src/api/kubernetes/identity.js';
import { matchesQuery, parseLabelQuery } from '../../../src/api/kubernetes/label-query.js';
import { valueAt } from '../../../src/base/json.js';
import { KubeError } from '../../../src/kube/errors.js';

export const NOW = Date.parse('2030-01-01T00:00:00Z');
export const ago = (seconds: number) => new Date(NOW - seconds * 1000).toISOString();

export function workload(
  kind = 'StatefulSet',
  { name = 'web', spec = {}, status = {}, metadata = {}, age = 3600 } = {},
): any {
  return {
    apiVersion: kind === 'Job' ? 'batch/v1' : 'apps/v1',
    kind,
    metadata: { name, namespace: 'shop', uid: name, generation: 1, creationTimestamp: ago(age), ...metadata },
    spec: { selector: { matchLabels: { app: name } }, ...spec },
    status: { observedGeneration: 1, ...status },
  };
}

/** `container` and `state` are the spec and the status of the container `app`. */
export function pod({
  name = 'web-0',
  app = 'web',
  owner = app,
  age = 300,
  labels = {},
  metadata = {},
  spec = {},
  status = {},
  container = {},
  state = undefined,
}: any = {}): any {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      generateName: `${app}-`,
      namespace: 'shop',
      uid: name,
      creationTimestamp: ago(age),
      labels: { app, ...labels },
      ownerReferences: [{ uid: owner }],
      ...metadata,
    },
    spec: { nodeName: 'node-1', containers: [{ name: 'app', image: 'shop/web:2', ...container }], ...spec },
    status: { phase: 'Running', containerStatuses: state && [{ name: 'app', ...state }], ...status },
  };
}

export const condition = (type: string, status: string, more = {}) => ({ type, status, ...more });
export const waiting = (reason: string, message = '') => ({ state: { waiting: { reason, message } } });
export const running = (seconds: number) => ({ state: { running: { startedAt: ago(seconds) } } });
export const ended = (exitCode: number, { reason = 'Error', ran = 2, message = 'password hunter2' } = {}) => ({
  terminated: { exitCode, reason, message, startedAt: ago(ran + 5), finishedAt: ago(5) },
});
export const crashing = (exitCode: number, end = {}) => ({
  ...waiting('CrashLoopBackOff', 'back-off 40s restarting failed container'),
  restartCount: 3,
  lastState: ended(exitCode, end),
});
export const readyPod = (more = {}) =>
  pod({ state: { ...running(200), ready: true }, status: { conditions: [condition('Ready', 'True')] }, ...more });
export const unscheduled = (message: string, { spec = {}, ...more }: any = {}) =>
  pod({
    spec: { nodeName: undefined, ...spec },
    status: {
      phase: 'Pending',
      conditions: [condition('PodScheduled', 'False', { reason: 'Unschedulable', message })],
    },
    ...more,
  });

export const event = (reason: string, message: string, { uid = 'web-0', last = 10, first = 200 } = {}): any => ({
  apiVersion: 'v1',
  kind: 'Event',
  metadata: { name: 'event' },
  involvedObject: { uid, fieldPath: 'spec.containers{app}' },
  reason,
  message,
  firstTimestamp: ago(first),
  lastTimestamp: ago(last),
});

export const refTo = ({ apiVersion, kind, metadata: { namespace, name, uid } }: any) => ({
  address: { type: { apiVersion, kind, plural: '', namespaced: true }, namespace, name },
  uid,
});

export class Objects {
  readonly requests: string[] = [];
  forbidden: string[] = [];

  constructor(public all: any[]) {}

  async get({ type, name }: any) {
    return this.#read(type).find(({ metadata }) => metadata.name === name);
  }

  async *list({ type, labelSelector = '', fieldSelector }: any) {
    const selector = parseLabelQuery(labelSelector);
    const [path, value] = fieldSelector?.split('=') ?? [];
    const items = this.#read(type).filter(
      (item) => matchesQuery(selector, item.metadata.labels) && (!path || valueAt(item, ...path.split('.')) === value),
    );
    for (; items.length > 250; this.requests.push(type.kind))
      yield { items: items.splice(0, 250), resourceVersion: '1', hasMore: true };
    yield { items, resourceVersion: '1' };
  }

  #read(type: any) {
    this.requests.push(type.kind);
    if (this.forbidden.includes(type.kind)) throw new KubeError(403, 'Forbidden', 'forbidden');
    return this.all.filter((object) => object.kind === type.kind && groupKindOf(object) === groupKindOf(type));
  }
}
