import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet, clustersOf } from '../../api/ledger/cluster-set.js';
import { type Binding, type ReleasedGroup, type Wait, objectKeyOf } from '../../api/ledger/ledger.js';
import type { Run } from '../../api/protocol/jobs.js';
import type { DeletionReport, WorkReport } from '../../api/protocol/report.js';
import { ensure } from '../../base/collections.js';
import { isJob } from '../../decide/features/jobs/identity.js';
import type { FleetStatus } from '../fleet-status.js';

/** Worst first. */
export const PLACEMENT_STATES = [
  'Failed',
  'Unhealthy',
  'Held',
  'Deleting',
  'Silent',
  'Pending',
  'Progressing',
  'Healthy',
] as const;
export type PlacementState = (typeof PLACEMENT_STATES)[number];

export interface PlacementStatus {
  readonly state: PlacementState;
  /** The cluster has what the source asks for. */
  readonly applied: boolean;
  /** A code from the gate, the scheduler or the agent. The set is open. */
  readonly reason: string;
  readonly message: string;
  /** Waiting is of no use: it takes another commit. */
  readonly final?: boolean;
  /** When its deletion began. */
  readonly since?: string;
}

/** Clusters on which a resource stands alike. With none, it is about the resource as a whole. */
export interface StatusGroup extends PlacementStatus {
  readonly clusters: ClusterSet;
}

export interface ResourceStatus {
  readonly key: ResourceKey;
  /** Absent for an object that only its clusters still know of. */
  readonly binding?: Binding;
  /** Worst first. No cluster is in two. */
  readonly groups: readonly StatusGroup[];
}

const standing = (state: PlacementState, applied: boolean, reason: string, message: string): PlacementStatus => ({
  state,
  applied,
  reason,
  message,
});

const HEALTHY = standing('Healthy', true, 'Healthy', '');
const UNHEALTHY = standing('Unhealthy', true, 'Unhealthy', 'Applied, but not healthy');
const PROGRESSING = standing('Progressing', true, 'HealthUnknown', 'Applied, and not known to be healthy yet');
const RUNNING = standing('Progressing', true, 'Running', 'It has not finished yet');
const PENDING = standing('Pending', false, 'NotApplied', 'Not applied yet');
const NOT_DELETED = standing('Pending', false, 'NotDeleted', 'Not deleted yet');
const SILENT = standing('Silent', false, 'Silent', 'The cluster is not reporting');
const SILENT_APPLIED = { ...SILENT, applied: true };

const BY_AGENT_REASON = new Map<string | undefined, PlacementState>([
  ['Held', 'Held'],
  ['Suspended', 'Held'],
  ['Terminating', 'Deleting'],
  ['Starting', 'Pending'],
  ['Waiting', 'Pending'],
  ['Busy', 'Pending'],
  ['Collecting', 'Pending'],
]);

export const bySeverity = (a: { state: PlacementState }, b: { state: PlacementState }): number =>
  PLACEMENT_STATES.indexOf(a.state) - PLACEMENT_STATES.indexOf(b.state);

/** Clusters whose reports say nothing about the present: silent, never heard from, unreadable, or among `overdue`. */
export function silentClusters(fleet: FleetStatus, overdue = ClusterSet.EMPTY): ClusterSet {
  return fleet.clusters.filter(
    (name) =>
      overdue.has(name) ||
      fleet.readFailures.has(name) ||
      fleet.ledger.members.get(name)?.liveness === 'Silent' ||
      !fleet.reports.has(name),
  );
}

function ofWait({ gate, reason, message }: Wait): PlacementStatus {
  const held = standing('Held', false, reason, message);
  if (gate === 'RenderFailed') return { ...held, state: 'Failed', final: true };
  return reason === 'Halted' || reason === 'HookFailed' ? { ...held, final: true } : held;
}

function ofEntry({ applied, health, reason, message }: WorkReport): PlacementStatus {
  if (!applied)
    return standing(
      BY_AGENT_REASON.get(reason) ?? 'Failed',
      false,
      reason ?? 'ApplyFailed',
      message ?? 'It could not be applied',
    );
  const plain = health === 'Healthy' ? HEALTHY : health === 'Unhealthy' ? UNHEALTHY : PROGRESSING;
  return message === undefined ? plain : { ...plain, reason: reason ?? plain.reason, message };
}

function ofDeletion({ reason, message, finalizers = [], since }: DeletionReport): PlacementStatus {
  const state = reason === 'DeleteFailed' ? 'Failed' : reason === 'Held' ? 'Held' : 'Deleting';
  const waiting = finalizers.length > 0 ? `, waiting for ${finalizers.join(', ')}` : '';
  const what = message?.replace(/\.$/, '') ?? 'Being deleted';
  return { ...standing(state, false, reason, `${what}${since ? ` since ${since}` : ''}${waiting}`), since };
}

const jobFailure = (reason: string, message: string): PlacementStatus => ({
  ...standing('Failed', true, reason, message),
  final: true,
});

/** Sorts one resource's clusters by how they stand. */
class Sorter {
  readonly #lists = new Map<PlacementStatus, string[]>();
  readonly #alike = new Map<string, PlacementStatus>();

  add(cluster: string, given: PlacementStatus): void {
    const list = this.#lists.get(given) ?? this.#listLike(given);
    list.push(cluster);
  }

  #listLike(given: PlacementStatus): string[] {
    const known = ensure(this.#alike, JSON.stringify(given), () => given);
    return ensure(this.#lists, known, (): string[] => []);
  }

  /** `whole` is most often the answer, and interning a set costs a sort. */
  groups(whole?: ClusterSet): StatusGroup[] {
    return [...this.#lists].map(([each, names]) => ({
      ...each,
      clusters: names.length === whole?.size ? whole : ClusterSet.of(names),
    }));
  }
}

/** Each cluster keeps the worst that is said of it. */
function settle(groups: readonly StatusGroup[]): StatusGroup[] {
  if (groups.length < 2) return [...groups];
  const taken = new Set<string>();
  const unapplied = clustersOf(groups.filter(({ applied }) => !applied));
  const sorter = new Sorter();
  for (const { clusters, ...each } of groups.toSorted(bySeverity)) {
    const behind = { ...each, applied: false };
    for (const name of clusters.names) {
      if (!taken.has(name)) sorter.add(name, each.applied && unapplied.has(name) ? behind : each);
      taken.add(name);
    }
  }
  return [...groups.filter(({ clusters }) => clusters.size === 0), ...sorter.groups()].sort(bySeverity);
}

class Survey {
  /** Per cluster: how many entries of its report belong to a Work that is out. */
  readonly #matched = new Map<string, number>();

  constructor(
    readonly fleet: FleetStatus,
    readonly silent: ClusterSet,
  ) {}

  groupsOf(binding: Binding): StatusGroup[] {
    const { fleet } = this;
    const reported = fleet.released(binding).flatMap((group) => this.#ofWork(binding, group));
    const run = fleet.runOf(binding);
    const groups = run ? this.#ofRun(binding, run, reported) : reported;
    for (const wait of binding.waits) {
      const clusters = wait.clusters.intersect(fleet.clusters);
      // A lazy policy that has not taken effect is just what the source asks for.
      if (wait.reason !== 'LazyActivation' && (clusters.size > 0 || wait.clusters.size === 0))
        groups.push({ ...ofWait(wait), clusters });
    }
    const { reason = 'Success', message = 'It cannot be scheduled' } = binding.schedule ?? {};
    if (reason !== 'Success' && !binding.removed)
      groups.push({ ...standing('Held', false, reason, message), clusters: ClusterSet.EMPTY });
    return groups;
  }

  #ofWork(binding: Binding, group: ReleasedGroup): StatusGroup[] {
    const key = objectKeyOf(binding, group);
    // Only a Job's Work is parsed for this.
    const share = isJob(binding.resource) ? group.work.work.share?.id : undefined;
    const sorter = new Sorter();
    for (const cluster of group.clusters.names) {
      const entry = this.fleet.reportOf(cluster)?.works.get(key);
      if (entry) this.#matched.set(cluster, (this.#matched.get(cluster) ?? 0) + 1);
      const current =
        entry &&
        /* mutant: same-work */ (entry.work === group.work.id || (share !== undefined && entry.share?.id === share));
      if (this.silent.has(cluster))
        sorter.add(cluster, this.#unheard(cluster, current && entry.applied ? SILENT_APPLIED : SILENT));
      else sorter.add(cluster, current ? ofEntry(entry) : this.#behind(cluster, PENDING));
    }
    return sorter.groups(group.clusters);
  }

  #unheard(cluster: string, usual: PlacementStatus): PlacementStatus {
    const spot = this.fleet.readFailures.get(cluster);
    return spot ? { ...usual, ...spot } : usual;
  }

  #behind(cluster: string, usual: PlacementStatus): PlacementStatus {
    const refusal = this.fleet.reports.get(cluster)?.refusal;
    return refusal
      ? standing('Failed', false, 'WorkRefused', `The agent refuses its work branch: ${refusal.message}`)
      : usual;
  }

  /** A share that has ended needs no further word from its cluster. One that is running stands as its Work does. */
  #ofRun(binding: Binding, { outcome }: Run, reported: readonly StatusGroup[]): StatusGroup[] {
    const sorter = new Sorter();
    const worst = reported.toSorted(bySeverity);
    for (const { clusterName, applied, health, appliedMessage } of this.fleet.items(binding)) {
      if (health === 'Unhealthy') sorter.add(clusterName, jobFailure('JobFailed', appliedMessage ?? 'The Job failed'));
      else if (health === 'Healthy' || outcome) sorter.add(clusterName, HEALTHY);
      else {
        const cause = worst.find(
          (group) => group.clusters.has(clusterName) && (group.state === 'Silent' || group.applied === applied),
        );
        const { clusters, ...trouble } = cause ?? { ...PENDING, clusters: ClusterSet.EMPTY };
        sorter.add(clusterName, applied && trouble.state !== 'Silent' ? RUNNING : trouble);
      }
    }
    const groups = sorter.groups();
    // Its cluster may have left since.
    const unseen =
      outcome && outcome !== 'Complete' && !binding.removed && !groups.some(({ state }) => state === 'Failed');
    return unseen
      ? [...groups, { ...jobFailure('JobFailed', `Its run ended as ${outcome}`), clusters: ClusterSet.EMPTY }]
      : groups;
  }

  /** What clusters still have though no Work asks for it. Call it after `groupsOf` has seen every binding. */
  leftovers(): Map<ResourceKey, Sorter> {
    const found = new Map<ResourceKey, Sorter>();
    const released = new Map<ResourceKey, ClusterSet[]>();
    for (const binding of this.fleet.ledger.bindings.values())
      for (const group of binding.released)
        ensure(released, objectKeyOf(binding, group), (): ClusterSet[] => []).push(group.clusters);

    for (const cluster of this.fleet.clusters.names) {
      const report = this.fleet.reportOf(cluster);
      if (!report) continue;
      const add = (key: ResourceKey, each: PlacementStatus): void =>
        ensure(found, key, () => new Sorter()).add(
          cluster,
          this.silent.has(cluster) ? this.#unheard(cluster, SILENT) : each,
        );
      for (const deletion of report.deletions) add(deletion.key, ofDeletion(deletion));
      if (report.works.size === (this.#matched.get(cluster) ?? 0)) continue;
      for (const [key] of report.works)
        if (!released.get(key)?.some((set) => set.has(cluster))) add(key, this.#behind(cluster, NOT_DELETED));
    }
    return found;
  }
}

/** How every resource stands on every cluster, as a few groups each. Resources that are wanted nowhere are left out. */
export function resourceStatusesOf(fleet: FleetStatus, silent = silentClusters(fleet)): ResourceStatus[] {
  const survey = new Survey(fleet, silent);
  const groups = new Map([...fleet.ledger.bindings].map(([key, binding]) => [key, survey.groupsOf(binding)]));
  for (const [key, sorter] of survey.leftovers()) groups.set(key, [...(groups.get(key) ?? []), ...sorter.groups()]);
  return [...groups].flatMap(([key, list]) =>
    list.length > 0 ? { key, binding: fleet.ledger.bindings.get(key), groups: settle(list) } : [],
  );
}
