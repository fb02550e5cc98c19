import { ANNOTATIONS, LABELS } from '../../api/kubernetes/well-known.js';
import type { Health } from '../../api/protocol/report.js';
import { type JsonObject, numberAt, stringAt } from '../../base/json.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { LiveObject } from '../../kube/api.js';
import { describeRuleFailure } from '../apply/failures.js';
import { NAMESPACE_MANAGER, managedFields } from '../apply/managers.js';
import { fingerprint } from './fingerprint.js';

export interface Termination {
  readonly since: string;
  readonly finalizers: readonly string[];
}

/** All that we keep of a live object. Its size does not follow the object's. */
export interface Observation {
  readonly uid: string;
  readonly generation?: number;
  /** The value of our label. */
  readonly fleet?: string;
  readonly fingerprint: string;
  readonly replicas?: number;
  readonly held: boolean;
  /** A namespace that we created only because something had to go in it. */
  readonly implicit: boolean;
  readonly termination?: Termination;
  readonly health: Health;
  readonly status?: JsonObject;
  /** Why a rule could not judge it. */
  readonly problem?: { readonly reason: string; readonly message: string };
}

export function observeObject(object: LiveObject, interpreter: Interpreter): Observation {
  return {
    uid: object.metadata.uid,
    generation: object.metadata.generation,
    fleet: fleetOf(object),
    fingerprint: fingerprint(object),
    replicas: numberAt(object, 'spec', 'replicas'),
    held: isHeld(object),
    implicit: managedFields(object).some(({ manager }) => manager === NAMESPACE_MANAGER),
    termination: terminationOf(object),
    ...interpret(object, interpreter),
  };
}

function interpret(object: LiveObject, interpreter: Interpreter): Pick<Observation, 'health' | 'status' | 'problem'> {
  let status;
  try {
    status = interpreter.reflectStatus(object);
    return { health: interpreter.health(object), status };
  } catch (error) {
    return {
      health: 'Unknown',
      status,
      problem: { reason: 'RuleFailed', message: describeRuleFailure(error, object) },
    };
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
