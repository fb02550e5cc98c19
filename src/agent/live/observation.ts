import { describeResource } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS, LABELS } from '../../api/kubernetes/well-known.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { type JsonObject, digest, numberAt, stringAt } from '../../base/json.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { LiveObject } from '../../kube/api.js';
import { describeRuleFailure } from '../apply/failures.js';
import { NAMESPACE_MANAGER, managedFields } from '../apply/managers.js';
import { handAdditionsDigest } from '../apply/merge/hand-additions.js';
import { itemOrderDigest } from '../apply/merge/item-order.js';
import { contentDigest } from '../apply/merge/untracked.js';
import { ignoredPathsOf } from '../apply/retain/owned-paths.js';
import { saltOf } from '../sealed/marks.js';
import { withoutFreeText } from '../sealed/redactor.js';
import { fingerprint, ourFields } from './fingerprint.js';

export interface Termination {
  readonly since: string;
  readonly finalizers: readonly string[];
}

/** The summary of a live object that the informer cache keeps instead of the object, to save memory. */
export interface Observation extends HealthVerdict {
  readonly uid: string;
  readonly generation?: number;
  /** The value of the label `gitmada.io/fleet`. */
  readonly fleet?: string;
  /** Changes when one of our fields does, or when a person adds to a pod template or to RBAC rules. */
  readonly fingerprint: string;
  /** Changes when someone reorders our containers or variables. */
  readonly order?: string;
  readonly replicas?: number;
  /** The object has the annotation `gitmada.io/hold`. */
  readonly held: boolean;
  /**
   * The object is a namespace that the agent created only to put another object in it. If a manifest for that Namespace
   * arrives later, it is applied without needing `conflictResolution: Overwrite`.
   */
  readonly implicit: boolean;
  readonly termination?: Termination;
  readonly status?: JsonObject;
  /** Set if a Lua rule for health or status threw an error. */
  readonly problem?: { readonly reason: 'RuleFailed'; readonly message: string };
}

export function observeObject(object: LiveObject, interpreter: Interpreter): Observation {
  const additions = /* mutant: hand-additions */ handAdditionsDigest(object, ignoredPathsOf(object));
  const salt = saltOf(object);
  const salted = (hash: string): string => (salt === undefined ? hash : digest([salt, hash]));
  const order = itemOrderDigest(object, ourFields(object));
  return {
    uid: object.metadata.uid,
    generation: object.metadata.generation,
    fleet: fleetOf(object),
    fingerprint: salted(contentDigest(object) ?? fingerprint(object) + (additions ?? '')),
    order: order && salted(order),
    replicas: numberAt(object, 'spec', 'replicas'),
    held: isHeld(object),
    implicit: managedFields(object).some(({ manager }) => manager === NAMESPACE_MANAGER),
    termination: terminationOf(object),
    ...interpret(object, interpreter),
  };
}

function interpret(
  object: LiveObject,
  interpreter: Interpreter,
): Pick<Observation, keyof HealthVerdict | 'status' | 'problem'> {
  let status;
  try {
    const reflected = interpreter.reflectStatus(object);
    status = saltOf(object) === undefined ? reflected : withoutFreeText(reflected, object);
    return { ...interpreter.health(object), status };
  } catch (error) {
    const name = describeResource({ ...object.metadata, kind: object.kind });
    const message = `Cannot compute the health or status of ${name}: ${describeRuleFailure(error, object)}`;
    return { health: 'Unknown', status, problem: { reason: 'RuleFailed', message } };
  }
}

export function fleetOf(object: LiveObject): string | undefined {
  return stringAt(object, 'metadata', 'labels', LABELS.fleet);
}

export function isHeld(object: LiveObject): boolean {
  return (stringAt(object, 'metadata', 'annotations', ANNOTATIONS.hold) ?? 'false') !== 'false';
}

export function terminationOf({ metadata }: LiveObject): Termination | undefined {
  const since = metadata.deletionTimestamp;
  return since ? { since, finalizers: metadata.finalizers ?? [] } : undefined;
}
