import type { LiveObject } from '../../kube/api.js';
import type { ServedObject } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import { uidsOf } from '../inventory.js';
import { type Observation, observeObject } from '../live/observation.js';
import { describeUncollected } from '../prune/dependents.js';
import { type ObjectState, type WriteKind, decideWrite, isOurs } from './decide-write.js';
import type { ApplyResult, ApplyStatus } from './results.js';
import { isAutoscaledInCache, readScaling } from './retain/scaling.js';

/** An object as just read from the API server, and the write that it needs or the reason that it gets none. */
export interface ObjectReading {
  readonly object: LiveObject | undefined;
  readonly state: ObjectState;
  readonly decision: WriteKind | ApplyStatus;
}

/**
 * Gathers what `decideWrite` needs to know about an object. Whether its namespace has `gitmada.io/hold`, and whether an
 * autoscaler targets it, come from the informer cache, so both may be out of date.
 */
export function objectStateOf(
  desired: ServedObject,
  live: Observation | undefined,
  context: HandlerContext,
): ObjectState {
  const { inventory, cache } = context;
  const { key } = desired;
  return {
    desired,
    live,
    entry: inventory.get(key),
    namespaceHeld: cache.isNamespaceHeld(key),
    autoscaled: isAutoscaledInCache(desired, context),
  };
}

/**
 * Reads the object, its namespace and its autoscalers from the API server, and decides which write it needs. With
 * `isAbsent` the object itself is not read, because a list has just shown that it does not exist.
 */
export async function readAndDecide(
  desired: ServedObject,
  context: HandlerContext,
  isAbsent = false,
): Promise<ObjectReading> {
  const { kube, lookups, rules, cache } = context;
  const { key, address } = desired;
  const [object, namespace] = await Promise.all([isAbsent ? undefined : kube.get(address), lookups.namespaceOf(key)]);
  const live = object && observeObject(object, rules.interpreter);
  cache.checkAgainstRead(address.type, key, live);
  const cached = objectStateOf(desired, live, context);
  const state = {
    ...cached,
    namespaceHeld: namespace === 'Held',
    ...(object && (await readScaling(desired, object, context))),
  };
  const decision = decideWrite(state);
  const { entry } = state;
  const message = decision === 'Create' && entry && (await describeUncollected(key, uidsOf(entry), lookups));
  return { object, state, decision: message ? { applied: false, reason: 'Collecting', message } : decision };
}

/**
 * The object's result, computed from the informer cache without a request. Undefined if the cached copy is missing,
 * predates our last apply, or shows that a write is needed. The caller must then read the live object.
 */
export function resultFromCache(desired: ServedObject, context: HandlerContext): ApplyResult | undefined {
  const live = context.cache.cached(desired.address.type, desired.key);
  const state = objectStateOf(desired, live, context);
  const { entry } = state;
  if (!live || live.uid !== entry?.uid || (live.generation ?? 0) < (entry.applied?.generation ?? 0)) return undefined;
  const decision = decideWrite(state);
  return typeof decision === 'string' ? undefined : { ...applyResultOf(state, decision), watched: true };
}

/**
 * Health is reported only for an object that matches its Work. Otherwise it would be the health of an older version.
 */
export function applyResultOf(state: ObjectState, applyStatus: ApplyStatus): ApplyResult {
  const { desired, live } = state;
  const health = applyStatus.applied && live ? live.health : 'Unknown';
  const status = isOurs(state) ? live?.status : undefined;
  const why = applyStatus.applied && live ? (live.problem ?? healthReasonOf(live)) : undefined;
  return {
    uid: live?.uid,
    generation: live?.generation,
    fingerprint: live?.fingerprint,
    report: { work: desired.id, ...why, ...applyStatus, health, ...(isOurs(state) && wantedOf(live)), status },
  };
}

function healthReasonOf({ reason, message }: Observation): Pick<Observation, 'reason' | 'message'> | undefined {
  return reason && { reason, message };
}

/** A custom kind may have any number in `spec.replicas`, and a report with one that is no count could not be read. */
function wantedOf(live: Observation | undefined): { wanted: number } | undefined {
  const wanted = live?.replicas;
  return wanted !== undefined && Number.isSafeInteger(wanted) && wanted >= 0 ? { wanted } : undefined;
}
