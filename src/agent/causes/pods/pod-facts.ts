import { type JsonObject, objectsAt, stringAt } from '../../../base/json.js';
import type { LiveObject } from '../../../kube/api.js';
import { timeAt } from '../cause.js';
import type { SeenEvent } from '../events.js';

/** A claim that a pod uses. `object` is undefined if it does not exist. */
export interface ClaimFacts {
  readonly name: string;
  readonly object: LiveObject | undefined;
  readonly events: readonly SeenEvent[];
}

/** All that the cause of one pod's trouble is worked out from. */
export interface PodFacts {
  readonly pod: LiveObject;
  /** Empty until they have been read, which happens only for the few pods that may be reported. */
  readonly events: readonly SeenEvent[];
  readonly claims: readonly ClaimFacts[];
  readonly now: number;
  /** The pod belongs to a Job, so it need not become ready, and may take any time. */
  readonly isBatch: boolean;
  /** How long a step may take before the pod counts as stuck. */
  readonly patienceMs: number;
}

export interface Container {
  readonly name: string;
  /** As in "Init container migrate". */
  readonly title: string;
  readonly spec: JsonObject;
  readonly status: JsonObject;
  readonly restartPolicy: string;
  /** An init container that has to end before the others start, as opposed to a sidecar. */
  readonly isInit: boolean;
}

/** The containers that have a status, in the order in which they start. */
export function containersOf(pod: LiveObject): Container[] {
  const podPolicy = stringAt(pod, 'spec', 'restartPolicy') ?? 'Always';
  const read = (field: 'container' | 'initContainer'): Container[] =>
    objectsAt(pod, 'spec', `${field}s`).flatMap((spec) => {
      const name = stringAt(spec, 'name') ?? '';
      const status = objectsAt(pod, 'status', `${field}Statuses`).find((each) => each.name === name);
      const ownPolicy = stringAt(spec, 'restartPolicy');
      const isInit = field === 'initContainer' && ownPolicy !== 'Always';
      const restartPolicy = ownPolicy ?? (isInit && podPolicy === 'Always' ? 'OnFailure' : podPolicy);
      const title = `${isInit ? 'Init container' : 'Container'} ${name}`;
      return status ? [{ name, title, spec, status, restartPolicy, isInit }] : [];
    });
  return [...read('initContainer'), ...read('container')];
}

export const phaseOf = (pod: LiveObject): string => stringAt(pod, 'status', 'phase') ?? 'Pending';
export const hasEnded = (pod: LiveObject): boolean => ['Succeeded', 'Failed'].includes(phaseOf(pod));
export const isScheduled = (pod: LiveObject): boolean => Boolean(stringAt(pod, 'spec', 'nodeName'));

export function lastTransitionOf(pod: LiveObject): number {
  const times = objectsAt(pod, 'status', 'conditions').map((condition) => timeAt(condition, 'lastTransitionTime'));
  return Math.max(timeAt(pod.metadata, 'creationTimestamp'), ...times);
}

/** The names of a StatefulSet's claims, and of ephemeral ones, contain the pod's. */
export function withoutPodName(text: string, { metadata }: LiveObject): string {
  const { name, generateName } = metadata as { name: string; generateName?: string };
  return generateName ? text.replaceAll(name, `${generateName.replace(/[4-9bcdf]{6,10}-$|\d{8}-$/, '')}*`) : text;
}
