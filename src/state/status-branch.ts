import { z } from 'zod';
import type { ResourceKey } from '../api/kubernetes/identity.js';
import { SHARE_REPORT_STATES } from '../api/protocol/jobs.js';
import type { Report, WorkReport, WorkReports } from '../api/protocol/report.js';
import type { LiveValuesReport } from '../api/protocol/sealed-fields.js';
import { STARTED_PAGES, isStartedPage } from '../api/protocol/started-shares.js';
import type { ApiEnablement, ClusterStatus } from '../api/source/cluster.js';
import { SweptCache, groupBy, sum } from '../base/collections.js';
import { type JsonObject, isObject, sameJson } from '../base/json.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { findEntry, writeFiles } from '../git/trees.js';
import { writeStateCommit } from './commits.js';
import {
  FORMAT_VERSION,
  type JsonLimits,
  StateError,
  blobAt,
  checked,
  listOf,
  parseJson,
  readHeader,
  recordOf,
  writeJson,
} from './format.js';
import { type ReportShard, ShardReader, shardOfEntries } from './report-shards.js';
import { shareCountsSchema } from './shared-schemas.js';
import { stampSchema } from './work-branch.js';

/**
 * A report's entries for Works are spread over this many files (shards). One changed entry then makes a small push, and
 * clusters that report the same for a shard share one git blob.
 */
const SHARDS = 32;
/** Limits for each file of a status branch, so that one cluster's report cannot exhaust the hub's memory. */
const FILE_LIMITS: JsonLimits = { bytes: 32 * 2 ** 20, values: 500_000 };
const STATUS_DEPTH_LIMIT = 100;

const SHARD_FILES = Array.from({ length: SHARDS }, (_, index) => `${String(index).padStart(2, '0')}.json`);
/** Caches the last result, because callers look up one resource in every cluster's report before moving to the next. */
let lastLookup = { key: '', shard: '00.json' };

function shardOf(key: ResourceKey): string {
  if (key === lastLookup.key) return lastLookup.shard;
  let hash = 0;
  for (let index = 0; index < key.length; index++) hash = (hash * 31 + key.charCodeAt(index)) % 65_521;
  return (lastLookup = { key, shard: SHARD_FILES[hash % SHARDS] ?? '' }).shard;
}

function isShallow(value: unknown, depthLeft: number): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return depthLeft > 0 && Object.values(value).every((inner) => isShallow(inner, depthLeft - 1));
}

const text = z.string().optional();
const resources = recordOf(z.string()).optional();

const headerSchema = z.object({
  cluster: z.string(),
  agentVersion: z.string(),
  features: listOf(z.string()).optional(),
  accepted: stampSchema.optional(),
  foreignPages: listOf(z.int()).optional(),
  pushBudget: z.object({ fullAt: z.number(), isSpent: z.boolean().optional() }).optional(),
  refusal: z.object({ commit: z.string(), reason: z.string(), message: z.string(), proof: text }).optional(),
  move: z.object({ url: z.string(), problem: text }).optional(),
  deletions: listOf(
    z.object({
      key: z.string(),
      reason: z.string(),
      message: text,
      finalizers: listOf(z.string()).optional(),
      since: text,
    }),
  ),
});

const clusterSchema: z.ZodType<ClusterStatus> = z.object({
  kubernetesVersion: text,
  conditions: listOf(
    z.object({ type: z.string(), status: z.enum(['True', 'False', 'Unknown']), reason: text, message: text }),
  ).optional(),
  nodeSummary: z.object({ totalNum: z.number().optional(), readyNum: z.number().optional() }).optional(),
  resourceSummary: z.object({ allocatable: resources, allocated: resources, allocating: resources }).optional(),
});

const apisSchema: z.ZodType<ApiEnablement[]> = listOf(
  z.object({ groupVersion: z.string(), resources: listOf(z.object({ name: z.string(), kind: z.string() })) }),
);

const LIVE_VALUES_FILE = 'live-values.json';
const liveValuesSchema: z.ZodType<LiveValuesReport[]> = listOf(
  z.object({ chart: z.string(), id: z.string().max(64), ciphertext: z.string() }),
);

const shardSchema: z.ZodType<Record<ResourceKey, WorkReport>> = recordOf(
  z.object({
    work: z.string(),
    applied: z.boolean(),
    reason: text,
    message: text,
    immutableUid: z.string().max(64).optional(),
    waitsFor: text,
    since: z.iso.datetime().optional(),
    health: z.enum(['Healthy', 'Unhealthy', 'Unknown']),
    wanted: z.int().nonnegative().optional(),
    share: shareCountsSchema.extend({ id: z.string(), state: z.enum(SHARE_REPORT_STATES) }).optional(),
    status: z.custom<JsonObject>((status) => isObject(status) && isShallow(status, STATUS_DEPTH_LIMIT)).optional(),
  }),
);

interface WrittenReport {
  readonly tree: Oid;
  readonly files: ReadonlyMap<string, { readonly content: unknown; readonly oid: Oid }>;
}

/** An agent writes its report after every pass, to see whether it has changed, and most files never have. */
const lastWritten = new WeakMap<ObjectStore, WrittenReport>();

/**
 * Writes the tree of a status branch. Equal reports give equal tree ids, so an agent can tell that it need not push. The
 * report's parts must not be modified afterwards.
 */
export function writeReportTree(store: ObjectStore, report: Report): Oid {
  const last = lastWritten.get(store);
  const files = new Map<string, { content: unknown; oid: Oid }>();
  let isSame = true;
  for (const [path, content] of filesOf(report)) {
    const known = last?.files.get(path);
    let oid = known && store.has(known.oid) && sameJson(known.content, content) ? known.oid : undefined;
    isSame &&= oid !== undefined;
    oid ??= typeof content === 'string' ? store.writeBlob(content) : writeJson(store, content);
    files.set(path, { content, oid });
  }
  if (isSame && last?.files.size === files.size && store.hasWholeTree(last.tree)) return last.tree;
  const tree = writeFiles(store, new Map(Array.from(files, ([path, { oid }]) => [path, oid])));
  lastWritten.set(store, { tree, files });
  return tree;
}

/** By path, a text file's text or a JSON file's value. */
function filesOf({ status, works, started, liveValues, ...header }: Report): Map<string, string | object> {
  const { apiEnablements, ...cluster } = status;
  const files = new Map<string, string | object>([
    ['agent.json', { formatVersion: FORMAT_VERSION, ...header }],
    ['cluster.json', cluster],
  ]);
  if (apiEnablements) files.set('apis.json', apiEnablements);
  if (liveValues) files.set(LIVE_VALUES_FILE, liveValues);
  for (const [shard, entries] of groupBy(works, ([key]) => shardOf(key)))
    files.set(`works/${shard}`, Object.fromEntries(entries));
  for (const [page, text] of started ?? []) files.set(`runs/${page}.txt`, text);
  return files;
}

export function writeStatusCommit(
  store: ObjectStore,
  {
    tree,
    cluster,
    previous,
    now,
    serial,
  }: { tree: Oid; cluster: string; previous: Oid | undefined; now: number; serial?: number },
): Oid {
  const trailers = { 'Gitmada-Cluster': cluster, ...(serial !== undefined && { 'Gitmada-Serial': String(serial) }) };
  return writeStateCommit(store, { role: 'agent', subject: `Report from ${cluster}`, tree, previous, trailers, now });
}

/** Caches parsed report files by blob id, so that a file that many clusters share is parsed and held only once. */
export class ReportCache {
  readonly apis = new SweptCache<ApiEnablement[]>();
  readonly shards = new SweptCache<ReportShard>();
  readonly started = new SweptCache<string>();
  readonly readers = new Map(
    SHARD_FILES.map((name) => [name, new ShardReader((json) => Object.entries(shardSchema.parse(JSON.parse(json))))]),
  );

  sweep(): void {
    this.apis.sweep();
    this.shards.sweep();
    this.started.sweep();
  }
}

/** Reads runs/, the agent's record of the Job shares that it has started. */
function readStarted(store: ObjectStore, tree: Oid, cache: ReportCache): Pick<Report, 'started'> {
  const folder = findEntry(store, tree, 'runs');
  if (folder?.mode !== '040000') return {};
  const entries = store.readTree(folder.oid);
  if (
    entries.length > STARTED_PAGES ||
    entries.some(({ name, mode }) => mode !== '100644' || !/^\d\d?\.txt$/.test(name))
  )
    throw new StateError('Malformed', `runs/ must be a folder of at most ${STARTED_PAGES} numbered files`);
  const readPage = (name: string, oid: Oid): string => {
    const text = store.readBlob(oid).toString();
    if (!isStartedPage(text)) throw new StateError('Malformed', `runs/${name} is not a sorted list of shares`);
    return text;
  };
  const pages = entries.map(
    ({ name, oid }) => [parseInt(name), cache.started.get(oid, () => readPage(name, oid))] as const,
  );
  return { started: new Map(pages) };
}

/** Reads a whole status commit, or throws a StateError. */
export function readReport(store: ObjectStore, commit: Oid, cache = new ReportCache()): Report {
  const { tree } = store.readCommit(commit);
  const header = readHeader(store, tree, 'agent.json', headerSchema, FILE_LIMITS);
  const read = <Value>(path: string, blob: Oid, schema: z.ZodType<Value>): Value =>
    checked(path, schema, parseJson(store, blob, path, FILE_LIMITS));

  const apis = findEntry(store, tree, 'apis.json') && blobAt(store, tree, 'apis.json');
  const status: ClusterStatus = {
    ...read('cluster.json', blobAt(store, tree, 'cluster.json'), clusterSchema),
    ...(apis && { apiEnablements: cache.apis.get(apis, () => read('apis.json', apis, apisSchema)) }),
  };

  const folder = findEntry(store, tree, 'works');
  const entries = folder?.mode === '040000' ? store.readTree(folder.oid) : [];
  if (
    (folder && folder.mode !== '040000') ||
    entries.length > SHARDS ||
    entries.some(({ mode }) => mode !== '100644')
  ) {
    throw new StateError('Malformed', `works/ must be a folder of at most ${SHARDS} files`);
  }
  const readShard = (name: string, oid: Oid): ReportShard =>
    cache.readers.get(name)?.read(store.readBlob(oid)) ??
    shardOfEntries(Object.entries(read(`works/${name}`, oid, shardSchema)));
  const shards = new Map(entries.map(({ name, oid }) => [name, cache.shards.get(oid, () => readShard(name, oid))]));
  const works: WorkReports = {
    get(key) {
      const shard = shards.get(shardOf(key));
      const at = shard?.indexes.get(key);
      return at === undefined ? undefined : shard?.reports[at];
    },
    size: sum(Array.from(shards.values(), ({ reports }) => reports.length)),
    *[Symbol.iterator]() {
      for (const { indexes, reports } of shards.values())
        for (const [key, at] of indexes) yield [key, reports[at] as WorkReport];
    },
  };
  const liveValues = findEntry(store, tree, LIVE_VALUES_FILE) && {
    liveValues: read(LIVE_VALUES_FILE, blobAt(store, tree, LIVE_VALUES_FILE), liveValuesSchema),
  };
  return { ...header, status, works, ...readStarted(store, tree, cache), ...liveValues };
}
