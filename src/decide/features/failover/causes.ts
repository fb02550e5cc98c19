import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import { type Taint, tolerates } from '../../../api/source/cluster.js';
import { type Eviction, TAINTS } from '../../../api/source/failover.js';
import type { PropagationSpec } from '../../../api/source/policy.js';
import type { AdjustedClock } from '../../model/clock.js';
import type { PassContext } from '../../model/context.js';
import type { EvictionWaitReason } from './waits.js';

/** A reason for a resource to leave a cluster, either now or once a toleration has run out. */
export interface EvictionCause {
  readonly cluster: string;
  readonly reason: Eviction['reason'];
  /** When the eviction becomes due. Absent if it is due now, and Infinity if time alone will not make it due. */
  readonly dueAt?: number;
  /** Why the eviction is not due yet. The message is the resource's name followed by `text`. */
  readonly wait?: { readonly reason: EvictionWaitReason; readonly text: string };
}

/** What failover needs to know about the clusters. */
export interface FleetHealth extends Pick<PassContext, 'members' | 'heartbeatStates' | 'now'> {
  readonly draining: ClusterSet;
  /** The clusters that are silent, draining or tainted NoExecute. Only these can make a policy's resources leave. */
  readonly troubled: ClusterSet;
  /**
   * Set if the last decision was made by a clock that is ahead of this hub's, and the ledger's times have not been
   * shifted back to match. It is the time of that decision, by that clock.
   */
  readonly aheadAt?: number;
}

export function fleetHealth({ fleet, members, heartbeatStates, now }: PassContext, clock: AdjustedClock): FleetHealth {
  const tainted = (id: string, test: (taint: Taint) => boolean): ClusterSet =>
    fleet.where(id, ({ spec }) => spec.taints?.some(test) ?? false);
  const draining = tainted('draining', ({ key }) => key === TAINTS.draining);
  const noExecute = tainted('NoExecute', ({ effect }) => effect === 'NoExecute');
  const troubled = ClusterSet.union([draining, noExecute, fleet.withLiveness('Silent')]);
  return { members, heartbeatStates, now, draining, troubled, aheadAt: clock.isDeferred ? clock.decidedAt : undefined };
}

/**
 * When a toleration that began at `since` ends. If a hub whose clock is ahead has seen the toleration both begin and
 * end, it counts as ended now. Otherwise two hubs with different clocks would keep undoing each other's evictions.
 */
export function endOfToleration(since: number, lengthMs: number, { now, aheadAt = -Infinity }: FleetHealth): number {
  const end = since + lengthMs;
  return since > now && end <= aheadAt ? now : end;
}

/** For how many milliseconds a policy tolerates a taint. Infinity means for ever, and undefined means not at all. */
function tolerationMs({ placement }: PropagationSpec, taint: Taint): number | undefined {
  const toleration = placement.clusterTolerations?.find((each) => tolerates(each, taint));
  return toleration && Math.max(0, toleration.tolerationSeconds ?? Infinity) * 1000;
}

/** For how long a policy tolerates a silent cluster. That is for ever, unless the policy opts in to failover. */
export function silenceTolerationMs(spec: PropagationSpec): number {
  const [unreachable, notReady] = [TAINTS.unreachable, TAINTS.notReady].map((key) =>
    tolerationMs(spec, { key, effect: 'NoExecute' }),
  );
  return unreachable ?? (notReady === Infinity ? undefined : notReady) ?? (spec.failover?.cluster ? 0 : Infinity);
}

const MASS_SILENCE_MINIMUM = 3;

/**
 * When most clusters go quiet together, the network or the git host is a more likely cause than the clusters. Clusters
 * that are only late count too, because they do not all reach the limit for silence in the same poll.
 */
function isLargeOutage(clusters: ClusterSet, { members, heartbeatStates }: FleetHealth): boolean {
  const quiet = clusters.filter(
    (name) => members.get(name)?.liveness === 'Silent' || heartbeatStates.get(name)?.late === true,
  );
  return quiet.size >= MASS_SILENCE_MINIMUM && 2 * quiet.size > clusters.size;
}

/** For each troubled cluster among those that a policy may use: the cause of eviction that becomes due first. */
export function clusterCauses(spec: PropagationSpec, clusters: ClusterSet, health: FleetHealth): EvictionCause[] {
  const troubled = health.troubled.intersect(clusters);
  const isOutage = troubled.size > 0 && isLargeOutage(clusters, health);
  return troubled.names.flatMap((cluster) => {
    const causes = causesOn(cluster, spec, isOutage, health);
    return causes.sort((a, b) => Math.sign((a.dueAt ?? 0) - (b.dueAt ?? 0)) || 0).slice(0, 1);
  });
}

function causesOn(cluster: string, spec: PropagationSpec, isOutage: boolean, health: FleetHealth): EvictionCause[] {
  const member = health.members.get(cluster);
  const isSilent = member?.liveness === 'Silent';
  const causes = (member?.taints ?? [])
    .filter(({ effect }) => effect === 'NoExecute')
    .flatMap((taint) => {
      const toleratedMs = tolerationMs(spec, taint) ?? 0;
      // A ClusterTaintPolicy may have added its taint because of the silence, so the safeguards for silence apply.
      if (taint.policy !== undefined && isSilent) return silenceCause(cluster, toleratedMs, isOutage, health);
      const leftMs = toleratedMs === 0 ? 0 : endOfToleration(taint.since, toleratedMs, health) - health.now;
      const text = `is evicted once the cluster's taint ${taint.key} has been tolerated for ${toleratedMs / 1000} s`;
      return causeAfter(leftMs, { cluster, reason: 'TaintUntolerated' }, text, health.now);
    });
  if (health.draining.has(cluster) && tolerationMs(spec, { key: TAINTS.draining, effect: 'NoSchedule' }) === undefined)
    causes.push({ cluster, reason: 'Draining' });
  if (isSilent) causes.push(...silenceCause(cluster, silenceTolerationMs(spec), isOutage, health));
  return causes;
}

/**
 * The cause of eviction for a silent cluster. The toleration counts only the time for which this hub process has itself
 * watched the silence. So a restart of the hub, or an outage of the git host, evicts nothing.
 */
function silenceCause(cluster: string, toleratedMs: number, isOutage: boolean, health: FleetHealth): EvictionCause[] {
  if (toleratedMs === Infinity) return [];
  const cause = { cluster, reason: 'ClusterUnreachable' } as const;
  if (isOutage) return [{ ...cause, dueAt: Infinity, wait: MASS_SILENCE }];
  const watchedMs = health.heartbeatStates.get(cluster)?.silentForMs;
  const text = `is evicted once the hub has seen the cluster be silent for ${toleratedMs / 1000} s`;
  if (watchedMs === undefined) return [{ ...cause, dueAt: Infinity, wait: { reason: 'Tolerated', text } }];
  return causeAfter(toleratedMs - watchedMs, cause, text, health.now);
}

function causeAfter(leftMs: number, cause: EvictionCause, text: string, now: number): EvictionCause[] {
  if (leftMs === Infinity) return [];
  return [leftMs > 0 ? { ...cause, dueAt: now + leftMs, wait: { reason: 'Tolerated', text } } : cause];
}

const MASS_SILENCE = {
  reason: 'MassSilence',
  text: "is not evicted: over half of its policy's clusters are silent, so the fault is more likely in the network. To move it anyway, drain the cluster",
} as const;

export const clustersOfCauses = (causes: readonly EvictionCause[]): ClusterSet =>
  ClusterSet.of(causes.map(({ cluster }) => cluster));

export const isDue = ({ dueAt }: EvictionCause): boolean => dueAt === undefined;
