import type { z } from 'zod';
import { type ResourceKey, keyOf } from '../api/kubernetes/identity.js';
import type { ClusterSet } from '../api/ledger/cluster-set.js';
import { type Binding, type FiredJob, type Ledger, pastTrees } from '../api/ledger/ledger.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { PropagationSpec } from '../api/source/policy.js';
import { ensure } from '../base/collections.js';
import { compareText, digestCached } from '../base/json.js';
import { stringifyYaml } from '../base/yaml/index.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid, TreeEntry } from '../git/objects/codec.js';
import { findEntry, listFiles } from '../git/trees.js';
import { writeStateCommit } from './commits.js';
import { FORMAT_VERSION, StateError, checked, parseJson, readHeader, readJson, writeJson } from './format.js';
import { withInterned } from './interned.js';
import { readRemembered, rememberedFiles } from './ledger-remembered.js';
import {
  bindingSchema,
  cronSchema,
  headerSchema,
  membersSchema,
  rolloutsSchema,
  runSchema,
  scalesSchema,
  spentSchema,
} from './ledger-schema.js';
import { resourcePath, writeFolders } from './paths.js';
import { writeSeals } from './seal-folders.js';
import { sealsSchema } from './seals.js';

/** Those that need an entry in the table. A set of one goes by its cluster's name. */
function clusterSetsOf(binding: Binding): ClusterSet[] {
  const { schedule, requiredBy, target, released, waits, vacated, evictions, unhealthy, granted, move } = binding;
  const groups = [schedule?.assignments, requiredBy, target, released, waits, vacated, evictions, unhealthy].flatMap(
    (each): readonly { clusters: ClusterSet }[] => each ?? [],
  );
  const sets = [...groups.map(({ clusters }) => clusters), granted, move?.gaining];
  return sets.filter((set): set is ClusterSet => set !== undefined && set.size !== 1);
}

const bindingFiles = new WeakMap<Binding, { path: string[]; oid: Oid }>();

/** A binding that a decision left as it was is not written out again. */
function bindingFile(store: ObjectStore, key: ResourceKey, binding: Binding): { path: string[]; oid: Oid } {
  const known = bindingFiles.get(binding);
  if (known && store.has(known.oid)) return known;
  const { claim } = binding;
  const [namespace, kind, name] = resourcePath(key);
  const stored = { ...binding, claim: claim && { ...claim, spec: digestCached(claim.spec) } };
  const file = { path: ['bindings', namespace, kind, `${name}.json`], oid: writeJson(store, stored) };
  bindingFiles.set(binding, file);
  return file;
}

const storedJobs = new WeakMap<FiredJob, object>();

function storedJob(job: FiredJob): object {
  return ensure(storedJobs, job, () => ({
    ...job,
    variants: job.variants.map((variant) => ({ ...variant, manifest: stringifyYaml(variant.manifest) })),
  }));
}

const ledgerTrees = new WeakMap<Ledger, Oid>();

export function writeLedgerTree(store: ObjectStore, ledger: Ledger): Oid {
  const known = ledgerTrees.get(ledger);
  const tree = known && store.hasWholeTree(known) ? known : writeNewTree(store, ledger);
  ledgerTrees.set(ledger, tree);
  return tree;
}

function writeNewTree(store: ObjectStore, ledger: Ledger): Oid {
  const { members, bindings, runs, crons, rollouts, scales, spent, seals, remembered, ...header } = ledger;
  const sets = new Set<ClusterSet>();
  const policies: Record<string, PropagationSpec> = {};
  const works = new Map<Oid, WorkFile>();
  const files: { path: string[]; oid: Oid }[] = [];

  for (const [key, binding] of bindings) {
    for (const set of clusterSetsOf(binding)) sets.add(set);
    for (const { work } of binding.released) works.set(work.id, work);
    const { claim } = binding;
    if (claim) policies[digestCached(claim.spec)] = claim.spec;
    files.push(bindingFile(store, key, binding));
  }
  for (const run of runs.values()) {
    const [namespace, , name] = resourcePath(keyOf(run.resource));
    files.push({ path: ['runs', namespace, `${name}_${run.id}.json`], oid: writeJson(store, run) });
  }
  files.push(...rememberedFiles(store, remembered));
  for (const [key, cron] of crons) {
    const [namespace, , name] = resourcePath(key);
    files.push({
      path: ['crons', namespace, `${name}.json`],
      oid: writeJson(store, { ...cron, jobs: cron.jobs.map(storedJob) }),
    });
  }
  const storedSeals = writeSeals(store, seals);
  for (const file of storedSeals.files) files.push(file);
  for (const work of storedSeals.works) works.set(work.id, work);
  for (const [id, work] of works) {
    files.push({ path: ['works', `${id}.yaml`], oid: store.has(id) ? id : store.writeBlob(work.text) });
  }
  for (const { clusters } of [...rollouts.values()].flatMap(({ admitted }) => admitted))
    if (clusters.size !== 1) sets.add(clusters);
  const tables = {
    'ledger.json': { formatVersion: FORMAT_VERSION, ...header },
    'members.json': [...members.values()].sort((a, b) => compareText(a.name, b.name)),
    'cluster-sets.json': Object.fromEntries([...sets].map(({ id, names }) => [id, names])),
    'policies.json': policies,
    'rollouts.json': [...rollouts.values()],
    'scales.json': [...scales.values()],
    'spent.json': [...spent].sort(compareText),
  };
  for (const [name, value] of Object.entries(tables)) files.push({ path: [name], oid: writeJson(store, value) });

  const folder = (name: string, oid: Oid): TreeEntry => ({ name, mode: '040000', oid });
  const past = pastTrees(ledger).map((tree) => folder(tree, tree));
  const sources = [
    ...(ledger.source ? [folder('source', ledger.source.tree)] : []),
    ...(past.length > 0 ? [folder('stable', store.writeTree(past))] : []),
  ];
  return store.writeTree([...store.readTree(writeFolders(store, files)), ...sources, ...storedSeals.folders]);
}

export function writeLedger(
  store: ObjectStore,
  ledger: Ledger,
  { previous, now }: { previous: Oid | undefined; now: number },
): Oid {
  const trailers = {
    'Gitmada-Fleet': ledger.fleetId,
    'Gitmada-Epoch': String(ledger.epoch),
    'Gitmada-Sequence': String(ledger.sequence),
    ...(ledger.source && { 'Gitmada-Source': ledger.source.commit }),
  };
  const subject = `Decision ${ledger.sequence}`;
  return writeStateCommit(store, {
    role: 'hub',
    subject,
    tree: writeLedgerTree(store, ledger),
    previous,
    trailers,
    now,
  });
}

function readFolder<Value>(store: ObjectStore, tree: Oid, name: string, schema: z.ZodType<Value>): Value[] {
  const folder = findEntry(store, tree, name);
  const files = folder ? listFiles(store, folder.oid) : [];
  // Each file names its own resource. A few trees that repeat each other would have one parsed a million times.
  if (new Set(files.map(({ oid }) => oid)).size < files.length)
    throw new StateError('Malformed', `${name} holds one file twice`);
  return files.map(({ path, oid }) => checked(`${name}/${path}`, schema, parseJson(store, oid, `${name}/${path}`)));
}

/** Reads a ledger commit whole, or throws a StateError. */
export function readLedger(store: ObjectStore, commit: Oid): Ledger {
  return readLedgerTree(store, store.readCommit(commit).tree);
}

export function readLedgerTree(store: ObjectStore, tree: Oid): Ledger {
  const header = readHeader(store, tree, 'ledger.json', headerSchema);
  const { bindings, seals, rollouts } = withInterned(store, tree, () => ({
    bindings: readFolder(store, tree, 'bindings', bindingSchema),
    seals: readFolder(store, tree, 'seals', sealsSchema),
    rollouts: readJson(store, tree, 'rollouts.json', rolloutsSchema),
  }));
  const remembered = readRemembered(store, tree);
  return {
    ...header,
    ...(remembered && { remembered }),
    ...(seals.length > 0 && { seals: new Map(seals) }),
    members: new Map(readJson(store, tree, 'members.json', membersSchema).map((member) => [member.name, member])),
    bindings: new Map(
      bindings.map((binding) => [keyOf(binding.resource), binding] as const).sort(([a], [b]) => compareText(a, b)),
    ),
    runs: new Map(readFolder(store, tree, 'runs', runSchema).map((run) => [run.id, run])),
    crons: new Map(readFolder(store, tree, 'crons', cronSchema).map((cron) => [keyOf(cron.resource), cron])),
    rollouts: new Map(rollouts.map((record) => [record.name, record])),
    scales: new Map(readJson(store, tree, 'scales.json', scalesSchema).map((record) => [keyOf(record.target), record])),
    spent: new Set(readJson(store, tree, 'spent.json', spentSchema)),
  };
}
