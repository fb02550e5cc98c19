import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../../api/ledger/cluster-set.js';
import type { CommitChanges, ResourceChange } from '../../../api/ledger/commit-changes.js';
import { type Binding, type Ledger, objectKeyOf } from '../../../api/ledger/ledger.js';
import { isHelmHook, isHookRun } from '../../../api/source/chart.js';
import { groupBy } from '../../../base/collections.js';
import { compareText } from '../../../base/json.js';
import type { DecisionInputs } from '../../model/inputs.js';
import { primaryManifest, workManifest } from '../../model/manifests.js';
import type { ResourcePlacement } from '../../model/placement.js';
import { isJob } from '../jobs/identity.js';
import { cannotSchedule, compareBindings, evicted } from './compare.js';
import {
  type Affected,
  type ChangedObject,
  restOfCharts,
  underChangedAccess,
  underChangedRules,
  usersOf,
} from './related.js';

/** The decision that a new commit leads to. Bindings that did not change are the same objects as in `inputs.ledger`. */
export interface NewCommit {
  readonly inputs: DecisionInputs;
  readonly ledger: Ledger;
  readonly placements: ReadonlyMap<ResourceKey, ResourcePlacement>;
}

export const stayingMembers = ({ members }: Ledger): ClusterSet =>
  ClusterSet.of([...members.values()].filter(({ leaving }) => !leaving).map(({ name }) => name));

/**
 * What a commit changes on the clusters that are members both before and after it. `edited` are the resources that are
 * known to have been edited, whatever their bindings show.
 */
export function changedResources(commit: NewCommit, edited: ReadonlySet<ResourceKey>): ResourceChange[] {
  const { inputs, ledger } = commit;
  const before = inputs.ledger;
  const members = stayingMembers(ledger).intersect(stayingMembers(before));
  const [direct, indirect, objects]: [Affected[], Affected[], ChangedObject[]] = [[], [], []];
  for (const key of new Set([...before.bindings.keys(), ...ledger.bindings.keys()])) {
    const [old, next] = [before.bindings.get(key), ledger.bindings.get(key)];
    if ((old === next && !edited.has(key)) || isGenerated(key, (next ?? old) as Binding, commit)) continue;
    const difference = compareBindings(old, next, edited.has(key));
    if (difference.indirect) indirect.push({ key, clusters: difference.indirect });
    const clusters = difference.direct?.intersect(members);
    // A cluster that joins or leaves changes the target of most resources, which is no change to them elsewhere.
    if (!clusters || (clusters.size === 0 && difference.direct !== clusters && old?.template === next?.template))
      continue;
    direct.push({ key, clusters: withEarlierDeletions(clusters, members, old, next) });
    indirect.push(...renamedObjects(old));
    const object = changedObject(key, old, next, inputs);
    if (object) objects.push({ ...object, clusters });
  }
  const placements = [...commit.placements.values()].filter(({ key }) => inputs.source.templates.has(key));
  // A Job that has ended reads its ConfigMaps no more.
  const affected = [
    ...indirect,
    ...usersOf(
      objects,
      placements.filter(({ run }) => !run?.outcome),
      inputs.interpreter.at(inputs.now),
    ),
    ...restOfCharts(objects, placements),
    ...underChangedAccess(inputs, ledger),
    ...underChangedRules(before, ledger, placements),
  ];
  const directly = new Map(direct.map(({ key, clusters }) => [key, clusters]));
  const extentOf = ({ key, clusters }: Affected): ResourceChange => {
    const binding = ledger.bindings.get(key);
    const targeted = clustersOf(binding?.target ?? []);
    // An evicted cluster leaves the target later, and so may any cluster once scheduling succeeds.
    const staying = !binding || cannotSchedule(binding) ? ClusterSet.EMPTY : targeted.minus(evicted(binding));
    return {
      resources: [key],
      except: targeted.minus(clusters).intersect(members),
      removed: /* mutant: removed-by-commit */ clusters.minus(staying),
    };
  };
  const indirectly = [...groupBy(affected, ({ key }) => key)]
    .map(([key, list]) => ({ key, clusters: clustersOf(list).intersect(members) }))
    .filter(({ key, clusters }) => clusters.minus(directly.get(key) ?? ClusterSet.EMPTY).size > 0);
  return [...direct.map(extentOf), ...indirectly.map((each) => ({ ...extentOf(each), indirect: true }))];
}

/** A resource that leaves the source must go from every member, also where an earlier commit began its deletion. */
function withEarlierDeletions(changed: ClusterSet, members: ClusterSet, old?: Binding, next?: Binding): ClusterSet {
  return old && !old.removed && (!next || next.removed) ? members : changed;
}

/** A Job's later shares have names of their own, under which clusters report them while they are being deleted. */
function renamedObjects(binding: Binding | undefined): Affected[] {
  const groups = binding?.released.filter(({ name }) => name !== undefined) ?? [];
  return groups.map((group) => ({ key: objectKeyOf(binding as Binding, group), clusters: group.clusters }));
}

/** The Jobs of fleet CronJobs and of Helm hooks come and go without a commit. */
function isGenerated(key: ResourceKey, binding: Binding, { inputs, placements }: NewCommit): boolean {
  if (!isJob(binding.resource) || inputs.source.templates.has(key)) return false;
  const template = placements.get(key)?.template;
  // A sync hook or a delete hook has no record ConfigMap that could stand for it, so its Job is part of the commit.
  if (template && isHookRun(primaryManifest(template)) && !isHelmHook(primaryManifest(template))) return false;
  const [group] = inputs.ledger.bindings.get(key)?.released ?? [];
  return (
    binding.firedBy !== undefined || placements.has(key) || (group !== undefined && isHookRun(workManifest(group)))
  );
}

function changedObject(
  key: ResourceKey,
  old: Binding | undefined,
  next: Binding | undefined,
  { source }: DecisionInputs,
): Omit<ChangedObject, 'clusters'> | undefined {
  const [template, group] = [source.templates.get(key), old?.released[0]];
  const manifest = template ? primaryManifest(template) : group && workManifest(group);
  return manifest && { manifest, isWorkload: (next?.target[0] ?? group)?.replicas !== undefined };
}

/**
 * Spells out "everything" when the next commit arrives, so that what later commits add is not counted. Objects that
 * only the reports still list are being deleted, and are part of it.
 */
export function withEverythingListed(record: CommitChanges, { ledger, reports }: DecisionInputs): CommitChanges {
  if (!record.everything) return record;
  const keys = new Set(ledger.bindings.keys());
  for (const { works, deletions } of reports.values()) {
    for (const [key] of works) keys.add(key);
    for (const { key } of deletions) keys.add(key);
  }
  return {
    commit: record.commit,
    sequence: record.sequence,
    deleted: record.deleted,
    rulesSequence: record.rulesSequence,
    rollouts: ledger.rollouts.size > 0 ? [...ledger.rollouts.keys()] : undefined,
    changed: mergeChanges([{ resources: [...keys], removed: stayingMembers(ledger) }]),
  };
}

/** Combines the entries that are about one resource, and then lists together the resources with the same extent. */
export function mergeChanges(changes: readonly ResourceChange[]): ResourceChange[] {
  const single = changes.flatMap(({ resources, ...extent }) => resources.map((key) => ({ ...extent, key })));
  const merged = [...groupBy(single, ({ key, indirect }) => `${key} ${indirect}`).values()].map((same) => {
    const { key, indirect } = same[0] as (typeof single)[number];
    const except = same.map((each) => each.except ?? ClusterSet.EMPTY).reduce((a, b) => a.intersect(b));
    const removed = ClusterSet.union(same.flatMap((each) => each.removed ?? []));
    return { key, extent: { except: orNone(except), removed: orNone(removed), indirect } };
  });
  const sorted = merged.sort((a, b) => compareText(a.key, b.key));
  return [...groupBy(sorted, ({ extent }) => JSON.stringify(extent)).values()].map((alike) => ({
    ...alike[0]?.extent,
    resources: alike.map(({ key }) => key),
  }));
}

export const orNone = (set: ClusterSet): ClusterSet | undefined => (set.size > 0 ? set : undefined);
