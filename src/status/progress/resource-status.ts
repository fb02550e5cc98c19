import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import { type Binding, type ReleasedGroup, type Wait, objectKeyOf } from '../../api/ledger/ledger.js';
import { hasFeature } from '../../api/protocol/agent-features.js';
import { awaitsDependency } from '../../api/protocol/health-state.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { ensure } from '../../base/collections.js';
import { type Steps, atOnce } from '../../base/steps.js';
import { isJob } from '../../decide/features/jobs/identity.js';
import { agentUpgradeGate } from '../../decide/gates/agent-upgrade.js';
import { type FleetStatus, describeWorkRefusal, holdsOf } from '../fleet-status.js';
import { withoutSubject } from '../subjects.js';
import { groupsOfRun } from './job-run.js';
import {
  NOT_DELETED,
  PENDING,
  type PlacementStatus,
  SILENT,
  SILENT_APPLIED,
  type StatusGroup,
  placementStatus,
  statusOfDeletion,
  statusOfReport,
  statusOfWait,
  withStart,
  withUpgradeHint,
} from './placement-status.js';
import { awaitedRestarts } from './restarts.js';
import { StatusGrouper, keepWorstPerCluster } from './status-groups.js';

export interface ResourceStatus {
  readonly key: ResourceKey;
  /** Absent for an object that has left the ledger, but that a cluster still reports. */
  readonly binding?: Binding;
  /** Worst first. No cluster is in two groups. */
  readonly groups: readonly StatusGroup[];
}

/**
 * Clusters whose present state is unknown: the hub has marked them silent, they have never reported, their report
 * cannot be read, or they are in `overdue`.
 */
export function silentClusters(fleet: FleetStatus, overdue = ClusterSet.EMPTY): ClusterSet {
  return fleet.clusters.filter(
    (name) =>
      overdue.has(name) ||
      fleet.readFailures.has(name) ||
      fleet.ledger.members.get(name)?.liveness === 'Silent' ||
      !fleet.reports.has(name),
  );
}

/** A failure outranks a wait. But the held change may be the fix or the removal, so the message has both. */
function withHold(groups: StatusGroup[], wait: Wait): StatusGroup[] {
  return groups.flatMap((group) => {
    const [held, rest] = [group.clusters.intersect(wait.clusters), group.clusters.minus(wait.clusters)];
    if (held.size === 0 || (group.state !== 'Failed' && group.state !== 'Unhealthy')) return group;
    const message = `${group.message.replace(/\.$/, '')}. ${wait.message}`;
    return [{ ...group, clusters: held, message }, ...(rest.size > 0 ? [{ ...group, clusters: rest }] : [])];
  });
}

/** Matches the ledger's released Works with the entries of the clusters' reports. */
class ReportMatcher {
  /**
   * For each cluster, how many entries of its report belong to a released Work. If that is all of them, `leftovers`
   * need not search the report.
   */
  readonly #matched = new Map<string, number>();

  constructor(
    readonly fleet: FleetStatus,
    readonly silent: ClusterSet,
  ) {}

  groupsOf(binding: Binding): StatusGroup[] {
    const { fleet } = this;
    const reported = fleet.released(binding).flatMap((group) => this.#ofWork(binding, group));
    const run = fleet.runOf(binding);
    const own = run ? groupsOfRun(binding, run, fleet.items(binding), reported, this.#givesReasons) : reported;
    const groups = holdsOf(binding).reduce(withHold, own);
    for (const wait of binding.waits) {
      const clusters = wait.clusters.intersect(fleet.clusters);
      // A policy with `activationPreference: Lazy` is meant to wait, so that wait is no problem.
      if (wait.reason === 'LazyActivation' || (clusters.size === 0 && wait.clusters.size > 0)) continue;
      // The first of two equal states is shown. An older agent reports only that its Work is suspended, and not why.
      if (agentUpgradeGate.matches(wait)) groups.unshift({ ...statusOfWait(wait), clusters });
      else groups.push({ ...statusOfWait(wait), clusters });
    }
    groups.push(...awaitedRestarts(binding, fleet, this.silent));
    const { reason = 'Success', message = 'The resource cannot be scheduled' } = binding.schedule ?? {};
    if (reason !== 'Success' && !binding.removed)
      groups.push({ ...placementStatus('Held', false, reason, message), clusters: ClusterSet.EMPTY });
    return groups;
  }

  readonly #givesReasons = (cluster: string): boolean => {
    const report = this.fleet.reportOf(cluster);
    return report === undefined || hasFeature(report, 'Reasons');
  };

  #ofWork(binding: Binding, group: ReleasedGroup): StatusGroup[] {
    const key = objectKeyOf(binding, group);
    // Reading a Work's content parses its YAML, so do that only for Jobs, which alone have shares.
    const share = isJob(binding.resource) ? group.work.work.share?.id : undefined;
    const grouper = new StatusGrouper();
    // Clusters with equal reports share their entries, so one cause on 500 clusters is put into words once.
    const known = new Map<WorkReport, PlacementStatus>();
    const statusOf = (entry: WorkReport, cluster: string): PlacementStatus => {
      if (entry.health === 'Healthy' && entry.reason === undefined) return statusOfReport(entry);
      const status = ensure(known, entry, () => statusOfReport(entry, binding.resource, group.replicas));
      const lacksReason = status.state === 'Unhealthy' && entry.message === undefined && !this.#givesReasons(cluster);
      return lacksReason ? withUpgradeHint(status) : status;
    };
    for (const cluster of group.clusters.names) {
      const entry = this.fleet.reportOf(cluster)?.works.get(key);
      if (entry) this.#matched.set(cluster, (this.#matched.get(cluster) ?? 0) + 1);
      const current =
        entry &&
        /* mutant: same-work */ (entry.work === group.work.id || (share !== undefined && entry.share?.id === share));
      if (this.silent.has(cluster))
        grouper.add(cluster, this.#orReadFailure(cluster, current && entry.applied ? SILENT_APPLIED : SILENT));
      else if (current) grouper.add(cluster, statusOf(entry, cluster));
      else grouper.add(cluster, this.#orWorkRefusal(cluster, PENDING));
    }
    return grouper.groups(group.clusters).map((each) => (awaitsDependency(each) ? this.#withStart(each, key) : each));
  }

  /** Each cluster has begun to wait at its own time. They stay one group, which gives the earliest. */
  #withStart(group: StatusGroup, key: ResourceKey): StatusGroup {
    const [since] = group.clusters.names
      .flatMap((name) => this.fleet.reportOf(name)?.works.get(key)?.since ?? [])
      .sort();
    return since === undefined ? group : { ...group, message: withStart(group.message, since) };
  }

  #orReadFailure(cluster: string, status: PlacementStatus): PlacementStatus {
    const failure = this.fleet.readFailures.get(cluster);
    return failure ? { ...status, ...failure } : status;
  }

  #orWorkRefusal(cluster: string, status: PlacementStatus): PlacementStatus {
    const refusal = this.fleet.reports.get(cluster)?.refusal;
    return refusal ? placementStatus('Failed', false, 'WorkRefused', describeWorkRefusal(refusal)) : status;
  }

  /**
   * Objects that clusters still report although no Work asks for them. Call this after `groupsOf` has run for every
   * binding.
   */
  leftovers(): Map<ResourceKey, StatusGrouper> {
    const found = new Map<ResourceKey, StatusGrouper>();
    const released = new Map<ResourceKey, ClusterSet[]>();
    for (const binding of this.fleet.ledger.bindings.values())
      for (const group of binding.released)
        ensure(released, objectKeyOf(binding, group), (): ClusterSet[] => []).push(group.clusters);

    for (const cluster of this.fleet.clusters.names) {
      const report = this.fleet.reportOf(cluster);
      if (!report) continue;
      const add = (key: ResourceKey, each: PlacementStatus): void =>
        ensure(found, key, () => new StatusGrouper()).add(
          cluster,
          this.silent.has(cluster) ? this.#orReadFailure(cluster, SILENT) : each,
        );
      for (const deletion of report.deletions) add(deletion.key, statusOfDeletion(deletion));
      if (report.works.size === (this.#matched.get(cluster) ?? 0)) continue;
      for (const [key] of report.works)
        if (!released.get(key)?.some((set) => set.has(cluster))) add(key, this.#orWorkRefusal(cluster, NOT_DELETED));
    }
    return found;
  }
}

/**
 * The status of every resource on every cluster, as a few groups of clusters per resource. A resource that is on no
 * cluster and waits for nothing is left out.
 */
export function resourceStatusesOf(fleet: FleetStatus, silent = silentClusters(fleet)): ResourceStatus[] {
  return atOnce(resourceStatusSteps(fleet, silent));
}

/** The same, a resource at a time. A large fleet takes a second. */
export function* resourceStatusSteps(fleet: FleetStatus, silent = silentClusters(fleet)): Steps<ResourceStatus[]> {
  const matcher = new ReportMatcher(fleet, silent);
  const groups = new Map<ResourceKey, StatusGroup[]>();
  for (const [key, binding] of fleet.ledger.bindings) {
    groups.set(key, matcher.groupsOf(binding));
    yield;
  }
  for (const [key, grouper] of matcher.leftovers()) groups.set(key, [...(groups.get(key) ?? []), ...grouper.groups()]);
  const statuses: ResourceStatus[] = [];
  for (const [key, list] of groups) {
    if (list.length === 0) continue;
    const resource = identityOf(key);
    const shortened = list.map((group) => ({ ...group, message: withoutSubject(group.message, resource) }));
    statuses.push({ key, binding: fleet.ledger.bindings.get(key), groups: keepWorstPerCluster(shortened) });
    yield;
  }
  return statuses;
}

/** The status of one resource, without the objects that its clusters have yet to delete. */
export function groupsOfBinding(fleet: FleetStatus, binding: Binding, silent: ClusterSet): StatusGroup[] {
  const groups = new ReportMatcher(fleet, silent).groupsOf(binding);
  return keepWorstPerCluster(
    groups.map((each) => ({ ...each, message: withoutSubject(each.message, binding.resource) })),
  );
}
