// Reads and writes whole ledgers. Each section declares its own files: see decide/sections.ts.
import { z } from 'zod';
import type { Ledger } from '../api/ledger/ledger.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { PropagationSpec } from '../api/source/policy.js';
import { concatenated } from '../base/collections.js';
import { digestCached } from '../base/json.js';
import { SECTION_NAMES, mapSections, sectionOf } from '../decide/sections.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { writeStateCommit } from './commits.js';
import { FORMAT_VERSION, readHeader } from './format.js';
import { withInterned } from './interned.js';
import { LedgerTree, type StoredFile, type StoredParts, jsonFile, stored } from './ledger-storage.js';
import { writeFolders } from './paths.js';

const HEADER_FILE = 'ledger.json';

const HEADER_SECTIONS = SECTION_NAMES.flatMap((name) => {
  const { storage } = sectionOf(name);
  return 'headerSchema' in storage ? [[name, storage.headerSchema] as const] : [];
});

const headerSchema = z.object({
  fleetId: z.string(),
  epoch: stored.count,
  sequence: stored.count,
  ...Object.fromEntries(HEADER_SECTIONS),
});

/** Commits a ledger on top of `previous`, and returns the commit. */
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
  const tree = writeLedgerTree(store, ledger);
  return writeStateCommit(store, { role: 'hub', subject, tree, previous, trailers, now });
}

/**
 * Caches each ledger's git tree, because the hub needs it twice: first to check that the ledger can be read back, and
 * then to commit it.
 */
const ledgerTrees = new WeakMap<Ledger, Oid>();

export function writeLedgerTree(store: ObjectStore, ledger: Ledger): Oid {
  const known = ledgerTrees.get(ledger);
  const tree = known && store.hasWholeTree(known) ? known : writeNewTree(store, ledger);
  ledgerTrees.set(ledger, tree);
  return tree;
}

function writeNewTree(store: ObjectStore, ledger: Ledger): Oid {
  const { fleetId, epoch, sequence } = ledger;
  const fields = Object.fromEntries(HEADER_SECTIONS.map(([name]) => [name, ledger[name]]));
  const header = jsonFile(store, [HEADER_FILE], { formatVersion: FORMAT_VERSION, fleetId, epoch, sequence, ...fields });
  const parts = SECTION_NAMES.map((name) => sectionOf(name).storage.write?.(ledger[name], store) ?? {});
  const files = [header, ...concatenated(parts, (part) => part.files ?? []), ...internedFiles(store, parts)];
  const folders = concatenated(parts, (part) => part.folders ?? []);
  return store.writeTree([...store.readTree(writeFolders(store, files)), ...folders]);
}

/** The files that hold the cluster sets, policies and Works which the sections refer to by id. */
function internedFiles(store: ObjectStore, parts: readonly StoredParts[]): StoredFile[] {
  const namesById: Record<string, readonly string[]> = {};
  const policiesById: Record<string, PropagationSpec> = {};
  const worksById = new Map<Oid, WorkFile>();
  for (const { clusterSets = [], policies = [], works = [] } of parts) {
    // The id of a set of one cluster is that cluster's name, so such a set needs no entry.
    for (const set of clusterSets) if (set.size !== 1) namesById[set.id] = set.names;
    for (const policy of policies) policiesById[digestCached(policy)] = policy;
    for (const work of works) worksById.set(work.id, work);
  }
  return [
    jsonFile(store, ['cluster-sets.json'], namesById),
    jsonFile(store, ['policies.json'], policiesById),
    ...Array.from(worksById, ([id, work]) => ({
      path: ['works', `${id}.yaml`],
      oid: store.has(id) ? id : store.writeBlob(work.text),
    })),
  ];
}

/** Reads a whole ledger from its commit, or throws a StateError. */
export function readLedger(store: ObjectStore, commit: Oid): Ledger {
  return readLedgerTree(store, store.readCommit(commit).tree);
}

export function readLedgerTree(store: ObjectStore, oid: Oid): Ledger {
  const header = readHeader(store, oid, HEADER_FILE, headerSchema) as Ledger;
  const tree = new LedgerTree(store, oid);
  const sections = withInterned(store, oid, () =>
    mapSections(({ storage }, name) => ('read' in storage ? storage.read(tree) : header[name])),
  );
  return { ...header, ...sections };
}
