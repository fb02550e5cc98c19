// Whether a status is about the object's present spec.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { type JsonObject, numberAt, objectsAt, stringAt, valueAt } from '../../base/json.js';
import { isSummaryCondition, latestConditions } from './conditions.js';

/** Some controllers write the number as a string, some write a hash there, and some always leave it at 0. */
function observedIn(holder: unknown): number | undefined {
  const text = stringAt(holder, 'observedGeneration') ?? '';
  return (/^\d+$/.test(text) ? Number(text) : numberAt(holder, 'observedGeneration')) || undefined;
}

/** Whether the status or condition is about the present spec, or undefined if it does not tell. */
function isCurrent(holder: unknown, live: Manifest): boolean | undefined {
  const observed = observedIn(holder);
  const generation = numberAt(live, 'metadata', 'generation');
  return observed === undefined || generation === undefined ? undefined : observed >= generation;
}

/** A condition about one step keeps the generation at which that step last ran, so the newest one counts. */
export function areCurrent(conditions: readonly JsonObject[], live: Manifest): boolean | undefined {
  const told = (some: readonly JsonObject[]): boolean[] => some.flatMap((each) => isCurrent(each, live) ?? []);
  const summaries = told(conditions.filter(isSummaryCondition));
  const answers = summaries.length > 0 ? summaries : told(conditions);
  return answers.length > 0 ? answers.includes(true) : undefined;
}

/** The conditions come first, because Flux, for one, leaves `status.observedGeneration` behind while it fails. */
export function isStatusCurrent(live: Manifest): boolean | undefined {
  const conditions = latestConditions(live.status);
  const overall = isCurrent(live.status, live);
  const summary = areCurrent(conditions.filter(isSummaryCondition), live);
  return summary ?? overall ?? areCurrent(conditions, live);
}

/** Which of the two was changed last, if `managedFields` tells. Its times are in whole seconds. */
export function lastChanged(live: Manifest): 'Spec' | 'Status' | undefined {
  const lastWriteTo = (field: string): number =>
    objectsAt(live, 'metadata', 'managedFields')
      .filter((entry) => valueAt(entry, 'fieldsV1', field))
      .reduce((last, entry) => Math.max(last, Date.parse(stringAt(entry, 'time') ?? '') || 0), 0);
  const [specAt, statusAt] = [lastWriteTo('f:spec'), lastWriteTo('f:status')];
  if (!specAt || !statusAt || specAt === statusAt) return undefined;
  return specAt > statusAt ? 'Spec' : 'Status';
}
