import { type ResourceKey, keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import type { ListQuery, LiveObject } from '../../../src/kube/api.js';
import { timestamp } from './values.js';

/** `Crash` is a crash loop: the container is ready whenever the Deployment is set to be healthy. */
export type Trouble = 'Image' | 'Probe' | 'Crash';

/** Stands for a secret in what an application or a registry says. No report may hold it. */
export const PRIVATE_TEXT = 'private-output';

/** How long a crashing container runs. */
export const RUN_MS = 4000;

/**
 * The ReplicaSet and one pod of a Deployment, for whoever lists them by its selector. They are not stored, so that
 * nothing else in the model has to know of them. As on a real node, their names and texts keep changing.
 */
export class DeploymentPods {
  /** When each Deployment that has crashed was last restarted. */
  readonly #restartedAt = new Map<ResourceKey, number>();

  constructor(
    private readonly clock: { now(): number },
    private readonly troubleOf: (deployment: LiveObject) => Trouble | undefined,
  ) {}

  restarted(key: ResourceKey): void {
    this.#restartedAt.set(key, this.clock.now());
  }

  list({ type, namespace, labelSelector }: ListQuery, deployments: Iterable<LiveObject>): LiveObject[] {
    if (type.kind !== 'Pod' && type.kind !== 'ReplicaSet') return [];
    const owner: any = [...deployments].find(
      ({ metadata, spec }: any) =>
        metadata.namespace === namespace && labelSelector?.split(',').includes(`app=${spec.selector.matchLabels?.app}`),
    );
    if (!owner?.spec.replicas) return [];
    const child = ({ metadata }, kind: string, suffix: string) => ({
      apiVersion: type.apiVersion,
      kind,
      metadata: {
        name: `${metadata.name}-${suffix}`,
        namespace,
        uid: `${metadata.uid}-${suffix}`,
        resourceVersion: '1',
        creationTimestamp: metadata.creationTimestamp,
        ownerReferences: [{ uid: metadata.uid, name: metadata.name }],
      },
    });
    const replicaSet = child(owner, 'ReplicaSet', '7d4b9c8f6d');
    if (type.kind === 'ReplicaSet') return [replicaSet];
    const [container] = owner.spec.template.spec.containers;
    const containers = [{ ...container, readinessProbe: { tcpSocket: { port: 80 } } }];
    const pod = child(replicaSet, 'Pod', String(this.clock.now()));
    return [{ ...pod, spec: { nodeName: 'node', containers }, status: this.#statusOf(owner, container) }];
  }

  #statusOf(deployment: any, { name, image }: any): any {
    const now = this.clock.now();
    const trouble = this.troubleOf(deployment);
    const restartedAt = this.#restartedAt.get(keyOfManifest(deployment));
    const endedAt = trouble === 'Crash' ? now : (restartedAt ?? now);
    const times = { startedAt: timestamp(endedAt - RUN_MS), finishedAt: timestamp(endedAt) };
    const crash = { terminated: { exitCode: 3, reason: 'Error', message: `${PRIVATE_TEXT} ${now}`, ...times } };
    const error = `failed to resolve reference "${image}": https://registry/?${PRIVATE_TEXT}=${now}: not found`;
    const states = {
      Image: [
        { waiting: { reason: 'ErrImagePull', message: error } },
        {
          waiting: { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}": ErrImagePull: ${error}` },
        },
      ],
      Crash: [crash, { waiting: { reason: 'CrashLoopBackOff', message: `back-off ${now}s restarting` } }],
    };
    const running = { running: { startedAt: timestamp(restartedAt ?? now - 3_600_000) } };
    const state = states[trouble]?.[Math.floor(now / 7000) % 2] ?? running;
    const restarts = (trouble === 'Crash' || (!trouble && restartedAt)) && { restartCount: 3, lastState: crash };
    const readiness = { status: trouble ? 'False' : 'True', lastTransitionTime: timestamp(now) };
    return {
      phase: trouble === 'Image' ? 'Pending' : 'Running',
      conditions: ['Ready', 'ContainersReady'].map((type) => ({ type, ...readiness })),
      containerStatuses: [{ name, ready: !trouble, state, ...restarts }],
    };
  }
}
