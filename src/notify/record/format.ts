import { z } from 'zod';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { NOTIFIER_EVENTS, PROBLEM_EVENTS } from '../../api/source/notifier.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { writeFiles } from '../../git/trees.js';
import { FORMAT_VERSION, listOf, readHeader, readJson } from '../../state/format.js';
import type { FleetRecord } from './record.js';

const HEADER_FILE = 'notifications.json';
const NOTIFIERS_FILE = 'notifiers.json';

const text = z.string();
const count = z.int().min(0);
/** Within the range of a Date. */
const time = z.number().min(0).max(8e15);
const named = z.object({ kind: text, namespace: text.optional(), name: text });
const event = z.enum([...NOTIFIER_EVENTS, 'WorkloadRemoved', 'ClusterRemoved', 'NotifierReady', 'Summary']);
const cause = { reason: text, message: text, impact: text.optional() };
const items = listOf(
  z.object({
    event,
    subjects: listOf(named),
    subjectCount: count,
    clusters: listOf(text),
    clusterCount: count,
    ...cause,
  }),
);
const message = z.object({
  id: text,
  event,
  time,
  title: text,
  items,
  omitted: count,
  next: text,
  commit: text.optional(),
});

const header = z.object({
  serial: count,
  position: z.object({ fleetId: text, epoch: count, sequence: count }).optional(),
  clusterSets: z.record(text, listOf(text)),
});

/** As in the ledger, a set of clusters goes by its id, so that a thousand incidents share one list of names. */
function bodySchema(sets: Record<string, string[]>): z.ZodType<Pick<FleetRecord, 'notifiers' | 'timers'>> {
  const known = new Map(Object.entries(sets).map(([id, names]) => [id, ClusterSet.of(names)]));
  const clusters = text
    .refine((id) => known.has(id) || !id.startsWith('@'), 'is not a known set of clusters')
    .transform((id) => known.get(id) ?? ClusterSet.of([id]));
  const incident = z.object({
    event: z.enum(PROBLEM_EVENTS),
    subject: named.extend({ key: text.optional() }),
    occasion: text.optional(),
    clusters,
    ...cause,
    since: time,
    announcedAt: time,
    grewAt: time,
    reasons: listOf(text),
    outage: clusters,
    origin: text.optional(),
    isFlapping: z.boolean().optional(),
  });
  const notifier = z.object({
    digest: text,
    greetedAt: time,
    incidents: listOf(incident),
    ended: listOf(incident.extend({ endedAt: time })),
    live: listOf(text),
    announcedAt: z.record(text, time),
    outbox: listOf(message),
    overflow: z.object({ counts: z.record(text, count), items }).optional(),
    fullAt: time.optional(),
    claim: z.object({ id: text, at: time, holdMs: count }).optional(),
    attempts: count.optional(),
    failure: z.object({ message: text, isPermanent: z.boolean().optional() }).optional(),
  });
  const mapOf = <Value>(value: z.ZodType<Value>): z.ZodType<Map<string, Value>> =>
    listOf(z.tuple([text, value])).transform((entries) => new Map(entries));
  return z.object({
    notifiers: mapOf(notifier),
    timers: mapOf(listOf(z.object({ clusters, since: time }))).optional(),
  });
}

export function writeRecordTree(store: ObjectStore, { serial, position, notifiers, timers }: FleetRecord): Oid {
  const incidents = [...notifiers.values()].flatMap(({ incidents, ended }) => [...incidents, ...ended]);
  const sets = new Set([
    ...incidents.flatMap(({ clusters, outage }) => [clusters, outage]),
    ...[...(timers?.values() ?? [])].flat().map(({ clusters }) => clusters),
  ]);
  const clusterSets = Object.fromEntries(
    [...sets].filter(({ size }) => size !== 1).map(({ id, names }) => [id, names]),
  );
  const blob = (value: unknown): Oid => store.writeBlob(`${JSON.stringify(value)}\n`);
  return writeFiles(
    store,
    new Map([
      [HEADER_FILE, blob({ formatVersion: FORMAT_VERSION, serial, position, clusterSets })],
      [NOTIFIERS_FILE, blob({ notifiers: [...notifiers], timers: timers && [...timers] })],
    ]),
  );
}

/** Throws a StateError if the commit holds no record, or one of a newer format. */
export function readRecord(store: ObjectStore, commit: Oid): FleetRecord {
  const { tree } = store.readCommit(commit);
  const { clusterSets, ...rest } = readHeader(store, tree, HEADER_FILE, header);
  return { ...rest, ...readJson(store, tree, NOTIFIERS_FILE, bodySchema(clusterSets)) };
}
