import type { Manifest } from '../../api/kubernetes/identity.js';
import type { Condition } from '../../api/source/cluster.js';

/** An object in Karmada's shape, as `get` and `render` print it. Scripts read these, so fields must not change. */
export interface ObjectView {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: Manifest['metadata'];
  readonly spec?: object;
  readonly status?: object;
}

/** A Kubernetes condition. An `isTrue` of undefined gives the status Unknown. */
export function makeCondition(type: string, isTrue: boolean | undefined, reason: string, message?: string): Condition {
  return { type, status: isTrue === undefined ? 'Unknown' : isTrue ? 'True' : 'False', reason, message };
}
