import { type Manifest, type ResourceKey, type ResourceRef, keyOf, refOf } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf, mergeGroups } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger, ReleasedGroup } from '../../api/ledger/ledger.js';
import type { Work, WorkFile } from '../../api/protocol/work.js';
import type { PropagationSpec } from '../../api/source/policy.js';
import { groupBy } from '../../base/collections.js';
import { compareText, digestCached, sameJson, sameJsonCached } from '../../base/json.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import {
  type LedgerStore,
  type LedgerTree,
  type StoredFile,
  type StoredParts,
  cachedFile,
  jsonFile,
} from '../../state/ledger-storage.js';
import { resourcePath } from '../../state/paths.js';
import { recoveredWait } from '../gates/earlier-holds.js';
import { bindingSchema } from './binding-schema.js';
import { type LedgerSection, type RecoveryEvidence, sameEntries, shiftEntries, shiftSince } from './section.js';

const FOLDER = 'bindings';

export const bindingsSection: LedgerSection<Ledger['bindings']> = {
  empty: () => new Map(),
  equal: sameEntries(sameBinding),
  storage: { recordFolder: FOLDER, write: writeBindings, read: readBindings },
  recover: recoverBindings,
  shiftTimes: shiftEntries((binding, shift) => {
    const { move, unhealthy, users } = binding;
    if (!move && !unhealthy) return binding;
    const shifted = (timers: Binding['unhealthy']): Binding['unhealthy'] =>
      timers?.map((each) => shiftSince(each, shift));
    return {
      ...binding,
      move: move && shiftSince(move, shift),
      unhealthy: shifted(unhealthy),
      users: users?.map((user) => ({ ...user, unhealthy: shifted(user.unhealthy) })),
    };
  }),
};

/** `target` and `released` can have a thousand groups each, so the results of comparing those are cached. */
export function sameBinding(before: Binding, after: Binding): boolean {
  const [{ target, released, ...old }, { target: newTarget, released: newReleased, ...rest }] = [before, after];
  return sameJsonCached(released, newReleased) && sameJsonCached(target, newTarget) && sameJson(old, rest);
}

function writeBindings(bindings: Ledger['bindings'], store: LedgerStore): StoredParts {
  const files: StoredFile[] = [];
  const clusterSets = new Set<ClusterSet>();
  const policies = new Set<PropagationSpec>();
  const works = new Set<WorkFile>();
  for (const [key, binding] of bindings) {
    files.push(cachedFile(store, binding, () => bindingFile(store, key, binding)));
    for (const set of clusterSetsOf(binding)) clusterSets.add(set);
    for (const { work } of binding.released) works.add(work);
    for (const { claim } of [binding, ...(binding.users ?? [])]) if (claim) policies.add(claim.spec);
  }
  return { files, clusterSets, policies, works };
}

function bindingFile(store: LedgerStore, key: ResourceKey, binding: Binding): StoredFile {
  const [namespace, kind, name] = resourcePath(key);
  const withPolicyId = ({ claim, ...rest }: Pick<Binding, 'claim'>): object => ({
    ...rest,
    claim: claim && { ...claim, spec: digestCached(claim.spec) },
  });
  const json = { ...withPolicyId(binding), users: binding.users?.map(withPolicyId) };
  return jsonFile(store, [FOLDER, namespace, kind, `${name}.json`], json);
}

/** The sets that a binding refers to by id. A set of one cluster is stored as that cluster's name. */
function clusterSetsOf(binding: Binding): ClusterSet[] {
  const { schedule, requiredBy, target, released, waits, vacated, evictions, unhealthy, granted, move } = binding;
  const ofUsers = (binding.users ?? []).flatMap((user) => [user.schedule?.assignments, user.evictions, user.unhealthy]);
  const groups = [
    schedule?.assignments,
    requiredBy,
    target,
    released,
    waits,
    vacated,
    evictions,
    unhealthy,
    ...ofUsers,
  ].flatMap((each): readonly { clusters: ClusterSet }[] => each ?? []);
  const sets = [...groups.map(({ clusters }) => clusters), granted, move?.gaining];
  return sets.filter((set): set is ClusterSet => set !== undefined && set.size !== 1);
}

function readBindings(tree: LedgerTree): Ledger['bindings'] {
  const entries = tree.readFolder(FOLDER, bindingSchema).map((binding) => [keyOf(binding.resource), binding] as const);
  return new Map(entries.sort(([a], [b]) => compareText(a, b)));
}

/**
 * The template that a Work was rendered from. Its name is usually the manifest's. But a cluster's later shares of a Job
 * run are Jobs with names of their own, so for a share the name comes from `share.job`.
 */
export function templateRefOf({ manifest, share }: Work): ResourceRef {
  return { ...refOf(manifest), name: share?.job ?? manifest.metadata.name };
}

/**
 * Rebuilds the bindings of a lost ledger. Each Work on a cluster's work branch counts as scheduled and released to that
 * cluster. Deleting any of these Works will need an approval.
 */
function recoverBindings({ branches, interpreter }: RecoveryEvidence): Ledger['bindings'] {
  const copies = [...branches].flatMap(([cluster, { works }]) =>
    Array.from(works.values(), (work) => ({ cluster, work })),
  );
  const groups = [...groupBy(copies, ({ work }) => work.id).values()].flatMap((alike) =>
    alike
      .slice(0, 1)
      .map(({ work }) => recoveredGroup(work, ClusterSet.of(alike.map(({ cluster }) => cluster)), interpreter)),
  );
  const bindings = new Map<ResourceKey, Binding>();
  for (const [key, own] of groupBy(groups, ({ work }) => keyOf(templateRefOf(work.work)))) {
    const resource = templateRefOf((own[0] as ReleasedGroup).work.work);
    const released = mergeGroups(own);
    const assignments = mergeGroups(released.map(({ clusters, replicas }) => ({ clusters, replicas })));
    const waits = [recoveredWait(resource, clustersOf(released))];
    bindings.set(key, { resource, schedule: { reason: 'Success', assignments }, target: [], released, waits });
  }
  return bindings;
}

function recoveredGroup(work: WorkFile, clusters: ClusterSet, interpreter: Interpreter): ReleasedGroup {
  const { manifest, suspended } = work.work;
  const { name } = manifest.metadata;
  return {
    clusters,
    replicas: replicaCountOf(manifest, interpreter),
    name: name === templateRefOf(work.work).name ? undefined : name,
    work,
    suspended: suspended || undefined,
  };
}

function replicaCountOf(manifest: Manifest, interpreter: Interpreter): number | undefined {
  try {
    return interpreter.replicas(manifest)?.count;
  } catch {
    // A Lua rule has failed. The next decision reports that error, with its file and line.
    return undefined;
  }
}
