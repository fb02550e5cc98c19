import type { Manifest, ResourceKey } from '../../api/kubernetes/identity.js';
import { isCauseReason } from '../../api/protocol/cause-reasons.js';
import { HEALTH_REASONS } from '../../api/protocol/health-reasons.js';
import type { Condition } from '../../api/source/cluster.js';
import type { ClusterItem } from '../../kinds/interpreter.js';
import type { FleetStatus } from '../fleet-status.js';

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

/** Adds gitmada's own fields to the `status` of a view. A field that is undefined is left out. */
export function withStatus(view: ObjectView, fields: object): ObjectView {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return given.length === 0 ? view : { ...view, status: { ...view.status, ...Object.fromEntries(given) } };
}

/** In Karmada, `appliedMessage` is about applying. Why an applied object is not healthy is in `clusterStates`. */
export function withoutHealthMessage(item: ClusterItem, key: ResourceKey, fleet: FleetStatus): ClusterItem {
  if (!item.applied || item.appliedMessage === undefined) return item;
  const { reason = '', message = reason, share } = fleet.reportOf(item.clusterName)?.works.get(key) ?? {};
  const isAboutHealth = !share && (isCauseReason(reason) || Object.hasOwn(HEALTH_REASONS, reason));
  return isAboutHealth && item.appliedMessage === message ? { ...item, appliedMessage: undefined } : item;
}
