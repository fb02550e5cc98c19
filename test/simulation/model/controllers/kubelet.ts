import { keyOfManifest } from '../../../../src/api/kubernetes/identity.js';
import type { LiveObject } from '../../../../src/kube/api.js';
import { type Nodes, nodeNames, resolveNodes } from '../../../../src/sandbox/nodes.js';
import { hasEnded } from '../deletion.js';
import type { PodEvent } from '../events.js';
import type { ApiServer } from '../server.js';
import { timestamp } from '../values.js';
import { type Controller, type Step, isTerminating } from './controller.js';

export type { Nodes };

const ACTOR = 'system:kubelet';
const EXIT_CODES = { Succeeded: 0, Failed: 1, Killed: 143 };

const isRunning = (pod: any) => pod?.status.phase === 'Running';

/** The scheduler, and the kubelets of all nodes. A container never restarts, and a pod's status never lags behind it. */
export class Kubelet {
  readonly listeners: ((event: PodEvent) => void)[] = [];
  readonly controllers: readonly Controller[];

  constructor(private readonly server: ApiServer) {
    const subjects = () => server.storage.ofKind('Pod').values();
    this.controllers = [
      { name: 'scheduler', subjects, plan: (pod) => this.#bind(pod) },
      { name: 'kubelet', subjects, plan: (pod) => this.#tend(pod) },
    ];
    server.listeners.push(({ before, after }) => {
      if (!after && before?.kind === 'Pod' && isRunning(before)) this.#tell('Killed', before);
    });
  }

  register(nodes?: Nodes): void {
    const all = resolveNodes(nodes);
    const allocatable = { cpu: String(all.cpu), memory: all.memory, pods: String(all.pods) };
    const status = { capacity: allocatable, allocatable, conditions: [{ type: 'Ready', status: 'True' }] };
    for (const name of nodeNames(all)) {
      this.server.amend(ACTOR, this.server.insert(ACTOR, { apiVersion: 'v1', kind: 'Node', metadata: { name } }), {
        status,
      });
    }
  }

  running(): LiveObject[] {
    return [...this.server.storage.ofKind('Pod').values()].filter(isRunning);
  }

  finish(given: LiveObject, how: keyof typeof EXIT_CODES): boolean {
    const pod: any = this.server.storage.get(keyOfManifest(given));
    if (!isRunning(pod) || pod.metadata.uid !== given.metadata.uid) return false;
    const terminated = { exitCode: EXIT_CODES[how], startedAt: pod.status.startTime, finishedAt: this.#now() };
    this.#tell(how, this.#report(pod, how === 'Succeeded' ? how : 'Failed', { terminated }));
    return true;
  }

  /** Calls `replace`, which swaps the stored pods for others, and then stops and starts containers to match. */
  across(replace: () => void): void {
    const before = this.running();
    replace();
    const after = this.running();
    const isNotIn = (pods: LiveObject[]) => (pod: LiveObject) =>
      !pods.some(({ metadata }) => metadata.uid === pod.metadata.uid);
    for (const pod of before.filter(isNotIn(after))) this.#tell('Killed', pod);
    for (const pod of after.filter(isNotIn(before))) this.#tell('Started', pod);
  }

  #bind(pod: any): Step {
    if (pod.spec.nodeName || isTerminating(pod)) return undefined;
    const [node] = this.server.storage.ofKind('Node').values();
    return node && (() => this.server.amend('system:scheduler', pod, { spec: { nodeName: node.metadata.name } }));
  }

  #tend(pod: any): Step {
    if (!pod.spec.nodeName) return undefined;
    if (!isTerminating(pod)) {
      if (pod.status.phase !== 'Pending') return undefined;
      return () => this.#tell('Started', this.#report(pod, 'Running', { running: { startedAt: this.#now() } }));
    }
    if (isRunning(pod)) return () => this.finish(pod, 'Killed');
    if (!hasEnded(pod)) return () => this.#report(pod, 'Failed', { terminated: { exitCode: 137 } });
    if (!pod.metadata.deletionGracePeriodSeconds) return undefined;
    return () => this.server.delete(ACTOR, keyOfManifest(pod), { uid: pod.metadata.uid, gracePeriodSeconds: 0 });
  }

  #report(pod: any, phase: string, state: object): LiveObject {
    const ready = phase === 'Running';
    const status = {
      phase,
      startTime: pod.status.startTime ?? this.#now(),
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
      containerStatuses: pod.spec.containers.map(({ name }: any) => ({ name, ready, state })),
    };
    return this.server.amend(ACTOR, pod, { status });
  }

  #tell(event: PodEvent['event'], pod: LiveObject): void {
    for (const listener of this.listeners) listener({ event, pod });
  }

  #now(): string {
    return timestamp(this.server.options.clock.now());
  }
}
