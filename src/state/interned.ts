// A ledger stores each cluster set, policy and Work once, and its other files refer to them by id. These schemas
// resolve such ids while a ledger is parsed.
import { z } from 'zod';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { WorkFile } from '../api/protocol/work.js';
import type { PropagationSpec } from '../api/source/policy.js';
import { ensure } from '../base/collections.js';
import { digestCached, isObject } from '../base/json.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { StateError, readJson } from './format.js';
import { storedWork } from './work-file.js';

interface Interned {
  clusterSet(id: string): ClusterSet;
  policy(id: string): PropagationSpec;
  work(id: string): WorkFile;
}

const setsSchema = z.record(z.string(), z.array(z.string()));
const policiesSchema = z.record(z.string(), z.custom<PropagationSpec>(isObject));

function missing(what: string): never {
  throw new StateError('Malformed', `The ledger refers to ${what}, which is missing from the ledger commit or damaged`);
}

function readInterned(store: ObjectStore, tree: Oid): Interned {
  const names = readJson(store, tree, 'cluster-sets.json', setsSchema);
  const sets = new Map(Object.entries(names).map(([id, list]) => [id, ClusterSet.of(list)]));
  const policies = readJson(store, tree, 'policies.json', policiesSchema);
  const works = new Map<Oid, WorkFile>();
  return {
    clusterSet: (id) =>
      ensure(sets, id, () => (id.startsWith('@') ? missing(`the cluster set ${id}`) : ClusterSet.of([id]))),
    policy(id) {
      // A policy's id is its digest. If the digest matches, the policy is exactly as the source loader validated it.
      const policy = policies[id];
      return isObject(policy) && digestCached(policy) === id ? policy : missing(`the policy ${id}`);
    },
    work: (id) =>
      ensure(works, id, () => (store.has(id) ? storedWork(id, store.readBlob(id)) : missing(`the Work ${id}`))),
  };
}

/**
 * The tables of the ledger that is being parsed. This is module state because zod passes no context to a transform, and
 * rebuilding the schemas for each ledger would take as long as reading a small one.
 */
let beingRead: Interned | undefined;

/**
 * Runs `parse` with this ledger's tables in place. The `interned…` schemas work only inside `parse`, which must be
 * synchronous.
 */
export function withInterned<Value>(store: ObjectStore, ledgerTree: Oid, parse: () => Value): Value {
  beingRead = readInterned(store, ledgerTree);
  try {
    return parse();
  } finally {
    beingRead = undefined;
  }
}

function tables(): Interned {
  if (!beingRead) throw new Error('An interned id was parsed outside withInterned.');
  return beingRead;
}

export const internedClusterSet = z.string().transform((id) => tables().clusterSet(id));
export const internedPolicy = z.string().transform((id) => tables().policy(id));
export const internedWork = z.string().transform((id) => tables().work(id));
