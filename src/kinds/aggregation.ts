import { groupKindOf, type Manifest } from '../api/kubernetes/identity.js';
import { canonicalJson, compareText, objectAt, objectsAt, stringAt, type JsonObject } from '../base/json.js';
import type { ClusterItem } from './interpreter.js';
import { COUNTERS, counter, isConditionTrue } from './status-fields.js';

type Items = readonly ClusterItem[];

/** For each kind, how to merge the status fields that are not summed counters. */
const RULES = new Map<string, (items: Items) => JsonObject>([
  ['Job.batch', job],
  ['CronJob.batch', cronJob],
  ['Service', loadBalancer],
  ['Ingress.networking.k8s.io', loadBalancer],
  ['Pod', pod],
  [
    'PersistentVolume',
    (items) => ({ phase: firstPhase(items, ['Failed', 'Pending', 'Available', 'Bound', 'Released']) }),
  ],
  ['PersistentVolumeClaim', claim],
  ['PodDisruptionBudget.policy', disruptedPods],
]);

export function aggregateStatus(template: Manifest, items: Items): JsonObject | undefined {
  const groupKind = groupKindOf(template);
  const counters = COUNTERS.get(groupKind);
  const rule = RULES.get(groupKind);
  if (!counters && !rule) return undefined;
  if (groupKind === 'Service' && stringAt(template, 'spec', 'type') !== 'LoadBalancer') return undefined;
  const sums = (counters ?? []).map(
    (name) => [name, items.reduce((sum, { status }) => sum + counter(status, name), 0)] as const,
  );
  const sorted = items.toSorted((a, b) => compareText(a.clusterName, b.clusterName));
  return { ...Object.fromEntries(sums), ...rule?.(sorted) };
}

function job(items: Items): JsonObject {
  const everywhere = (type: string): boolean =>
    items.length > 0 && items.every(({ status }) => isConditionTrue(status, type));
  const onceAllHave = (field: string): string[] => {
    const times = timesOf(items, field);
    return times.length === items.length ? times : [];
  };
  const failed = items.filter(({ status }) => isConditionTrue(status, 'Failed')).map(({ clusterName }) => clusterName);
  const conditions: JsonObject[] = [];
  if (failed.length > 0) {
    const message = `The Job failed in ${failed.join(', ')}.`;
    conditions.push({ type: 'Failed', status: 'True', reason: 'JobFailed', message });
  } else if (everywhere('Complete')) {
    const success = { status: 'True', reason: 'Completed', message: 'The Job completed in every cluster.' };
    if (everywhere('SuccessCriteriaMet')) conditions.push({ type: 'SuccessCriteriaMet', ...success });
    conditions.push({ type: 'Complete', ...success });
  }
  return present({
    conditions,
    startTime: onceAllHave('startTime').at(0),
    completionTime: onceAllHave('completionTime').at(-1),
  });
}

function cronJob(items: Items): JsonObject {
  return present({
    active: objectsOfAll(items, 'active'),
    lastScheduleTime: timesOf(items, 'lastScheduleTime').at(-1),
    lastSuccessfulTime: timesOf(items, 'lastSuccessfulTime').at(-1),
  });
}

function loadBalancer(items: Items): JsonObject {
  const entries = new Map(objectsOfAll(items, 'loadBalancer', 'ingress').map((entry) => [canonicalJson(entry), entry]));
  const ingress = [...entries].sort(([a], [b]) => compareText(a, b)).map(([, entry]) => entry);
  return { loadBalancer: present({ ingress }) };
}

function pod(items: Items): JsonObject {
  const containers = (field: string): JsonObject[] =>
    objectsOfAll(items, field).map((entry) => ({ ready: entry.ready === true, state: objectAt(entry, 'state') ?? {} }));
  return present({
    phase: firstPhase(items, ['Failed', 'Pending', 'Running', 'Succeeded']),
    containerStatuses: containers('containerStatuses'),
    initContainerStatuses: containers('initContainerStatuses'),
  });
}

function claim(items: Items): JsonObject {
  const phases = items.flatMap(({ status }) => stringAt(status, 'phase') ?? []);
  if (phases.length === 0) return { phase: 'Pending' };
  return { phase: phases.includes('Lost') ? 'Lost' : (phases.findLast((phase) => phase !== 'Bound') ?? 'Bound') };
}

function disruptedPods(items: Items): JsonObject {
  const pods = items.flatMap(({ clusterName, status }) =>
    Object.entries(objectAt(status, 'disruptedPods') ?? {}).map(
      ([name, time]) => [`${clusterName}/${name}`, time] as const,
    ),
  );
  return pods.length > 0 ? { disruptedPods: Object.fromEntries(pods) } : {};
}

/**
 * The first phase in `order` that any cluster reports. A cluster without a phase counts as Pending, and so does an
 * empty list.
 */
function firstPhase(items: Items, order: readonly string[]): string {
  const phases = new Set(items.map(({ status }) => stringAt(status, 'phase') ?? 'Pending'));
  return order.find((phase) => phases.has(phase)) ?? 'Pending';
}

/** Each cluster's value of a timestamp field, earliest first. Missing and malformed values are left out. */
function timesOf(items: Items, field: string): string[] {
  return items
    .flatMap(({ status }) => stringAt(status, field) ?? [])
    .filter((time) => !Number.isNaN(Date.parse(time)))
    .sort((a, b) => Date.parse(a) - Date.parse(b));
}

function objectsOfAll(items: Items, ...path: string[]): JsonObject[] {
  return items.flatMap(({ status }) => objectsAt(status, ...path));
}

/** Drops undefined fields and empty lists, as Kubernetes does when it writes a status. */
function present(fields: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.entries(fields).filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value !== undefined)),
  );
}
