import { groupKindOf, type Manifest } from '../api/kubernetes/identity.js';
import { canonicalJson, isObject, objectAt, objectsAt, stringAt, type Json, type JsonObject } from '../base/json.js';
import { COUNTERS } from './status-fields.js';

export const MAX_STATUS_BYTES = 16 * 1024;
const MAX_DEPTH = 64;
const MAX_MESSAGE_LENGTH = 256;

/**
 * Status fields that are not reported: timestamps that change while nothing else does, which would cost a commit each
 * time, and `observedGeneration`, which means nothing outside its own cluster.
 */
const NOISE = new Set([
  'lastHeartbeatTime',
  'lastProbeTime',
  'lastReconcileTime',
  'lastUpdateTime',
  'observedGeneration',
]);

/**
 * The status fields that agents report for a kind, besides its numeric fields in COUNTERS. For a kind that is in
 * neither table, the whole status is reported.
 */
const OTHER_FIELDS = new Map([
  ['Job.batch', ['conditions', 'startTime', 'completionTime']],
  ['PodDisruptionBudget.policy', ['disruptedPods']],
  ['Service', ['loadBalancer']],
]);

export function reflectStatus(live: Manifest): JsonObject | undefined {
  const groupKind = groupKindOf(live);
  if (groupKind === 'Service' && stringAt(live, 'spec', 'type') !== 'LoadBalancer') return undefined;
  const counters = COUNTERS.get(groupKind) ?? [];
  const fields = [...counters, ...(OTHER_FIELDS.get(groupKind) ?? [])];
  const own = objectAt(live, 'status') ?? {};
  const whole = groupKind === 'Pod' ? withoutContainerMessages(own) : own;
  const status = withoutNoise(fields.length > 0 ? pick(whole, fields) : whole, MAX_DEPTH);
  if (Object.keys(status).length === 0) return undefined;
  return bytesOf(status) <= MAX_STATUS_BYTES ? status : shrink(status, counters);
}

/** A termination message can be the end of the container's log, and a runtime's error can quote its environment. */
function withoutContainerMessages(status: JsonObject): JsonObject {
  const strip = (value: Json): Json => {
    if (Array.isArray(value)) return value.map(strip);
    if (!isObject(value)) return value;
    const kept = Object.entries(value).filter(([key]) => key !== 'message');
    return Object.fromEntries(kept.map(([key, child]) => [key, strip(child ?? null)]));
  };
  const lists = Object.keys(status).filter((key) => /containerStatuses$/i.test(key));
  return { ...status, ...Object.fromEntries(lists.map((key) => [key, strip(status[key] ?? null)])) };
}

function withoutNoise(object: JsonObject, depth: number): JsonObject {
  const visit = (value: Json, left: number): Json => {
    if (typeof value !== 'object' || value === null) return value;
    if (left === 0) return null;
    return isObject(value) ? withoutNoise(value, left - 1) : value.map((element) => visit(element, left - 1));
  };
  return Object.fromEntries(
    Object.entries(object).flatMap(([key, value]) =>
      value === undefined || NOISE.has(key) ? [] : [[key, visit(value, depth)]],
    ),
  );
}

/**
 * Shrinks an oversized status to its counters and conditions. If that is still too large, the conditions' messages are
 * cut short, and then the last conditions are dropped.
 */
function shrink(status: JsonObject, counters: readonly string[]): JsonObject | undefined {
  const numeric = counters.filter((name) => typeof status[name] === 'number');
  const kept = pick(status, numeric);
  const whole = objectsAt(status, 'conditions');
  let room = MAX_STATUS_BYTES - bytesOf({ ...kept, conditions: [] });
  const conditions = (bytesOf(whole) <= room ? whole : whole.map(truncateMessage)).filter((condition) => {
    room -= bytesOf(condition) + 1;
    return room >= 0;
  });
  if (conditions.length > 0) return { ...kept, conditions };
  return numeric.length > 0 ? kept : undefined;
}

function truncateMessage(condition: JsonObject): JsonObject {
  const message = stringAt(condition, 'message') ?? '';
  if (message.length <= MAX_MESSAGE_LENGTH) return condition;
  return { ...condition, message: `${message.slice(0, MAX_MESSAGE_LENGTH).replace(/\p{Surrogate}$/u, '')}…` };
}

function pick(object: JsonObject, fields: readonly string[]): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([key]) => fields.includes(key)));
}

function bytesOf(value: Json): number {
  return Buffer.byteLength(canonicalJson(value));
}
