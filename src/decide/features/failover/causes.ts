import type { ClusterSet } from '../../../api/ledger/cluster-set.js';
import type { Member } from '../../../api/ledger/ledger.js';
import { type Taint, tolerates } from '../../../api/source/cluster.js';
import { type Eviction, TAINTS } from '../../../api/source/failover.js';
import type { PropagationSpec } from '../../../api/source/policy.js';
import type { HeartbeatState } from '../../members/members.js';

/** Why a policy's resources should leave a cluster, now or once a toleration has run out. */
export interface EvictionCause {
  readonly cluster: string;
  readonly reason: Eviction['reason'];
  /** Absent once it is due. Infinity while it waits for something other than the clock. */
  readonly dueAt?: number;
  /** Why it is not due yet: a stable code, and words. */
  readonly wait?: { readonly reason: string; readonly message: string };
}

export interface FleetHealth {
  readonly members: ReadonlyMap<string, Member>;
  readonly pulses: ReadonlyMap<string, HeartbeatState>;
  readonly draining: ClusterSet;
  /** Clusters that are silent, draining or tainted NoExecute. No other can have a cause. */
  readonly troubled: ClusterSet;
  readonly now: number;
  /** The time of the last decision, if this hub's clock is behind it and may not yet correct it. */
  readonly aheadAt?: number;
}

/** When a toleration ends. One that a clock ahead of ours began and saw end stays ended, or two hubs would never agree. */
export function endOfToleration(since: number, lengthMs: number, { now, aheadAt = -Infinity }: FleetHealth): number {
  const end = since + lengthMs;
  return since > now && end <= aheadAt ? now : end;
}

const BRAKE_MINIMUM = 3;

/** In milliseconds: 0 if the taint is not tolerated, and Infinity if it is for ever. */
function toleratedFor({ placement }: PropagationSpec, taint: Taint): number | undefined {
  const toleration = placement.clusterTolerations?.find((each) => tolerates(each, taint));
  return toleration && Math.max(0, toleration.tolerationSeconds ?? Infinity) * 1000;
}

/** How long a policy puts up with a silent cluster. Unless it opts in to failover, that is for ever. */
export function silenceTolerationMs(spec: PropagationSpec): number {
  const [unreachable, notReady] = [TAINTS.unreachable, TAINTS.notReady].map((key) =>
    toleratedFor(spec, { key, effect: 'NoExecute' }),
  );
  return unreachable ?? (notReady === Infinity ? undefined : notReady) ?? (spec.failover?.cluster ? 0 : Infinity);
}

/** Many clusters do not fail together as often as the path to the git host does. Those that are merely late count, since not all fall silent in the same poll. */
function isMassSilence(clusters: ClusterSet, { members, pulses }: FleetHealth): boolean {
  const quiet = clusters.filter((name) => members.get(name)?.liveness === 'Silent' || pulses.get(name)?.late === true);
  return quiet.size >= BRAKE_MINIMUM && 2 * quiet.size > clusters.size;
}

/** `clusters` are those that the policy may use. */
export function causesFor(spec: PropagationSpec, clusters: ClusterSet, health: FleetHealth): EvictionCause[] {
  const troubled = health.troubled.intersect(clusters);
  const braked = troubled.size > 0 && isMassSilence(clusters, health);
  return troubled.names.flatMap((cluster) => {
    const causes = causesOn(cluster, spec, braked, health);
    return causes.sort((a, b) => Math.sign((a.dueAt ?? 0) - (b.dueAt ?? 0)) || 0).slice(0, 1);
  });
}

function causesOn(cluster: string, spec: PropagationSpec, braked: boolean, health: FleetHealth): EvictionCause[] {
  const { members, pulses, draining, now } = health;
  const member = members.get(cluster);
  const causes: EvictionCause[] = [];
  const after = (reason: EvictionCause['reason'], leftMs: number, message: string): void => {
    if (leftMs === Infinity) return;
    causes.push(
      leftMs > 0
        ? { cluster, reason, dueAt: now + leftMs, wait: { reason: 'Tolerated', message } }
        : { cluster, reason },
    );
  };
  // Only silence that this hub has itself watched counts. So a restart, or a git host that was down, evicts nothing.
  const afterSilence = (patience: number): void => {
    const watched = pulses.get(cluster)?.silentForMs;
    const message = `The cluster is silent. It is left once the hub has seen that last for ${patience / 1000} s`;
    if (patience === Infinity) return;
    if (braked) causes.push({ cluster, reason: 'ClusterUnreachable', dueAt: Infinity, wait: MASS_SILENCE });
    else if (watched === undefined)
      causes.push({ cluster, reason: 'ClusterUnreachable', dueAt: Infinity, wait: { reason: 'Tolerated', message } });
    else after('ClusterUnreachable', patience - watched, message);
  };

  const silent = member?.liveness === 'Silent';
  for (const taint of member?.taints?.filter(({ effect }) => effect === 'NoExecute') ?? []) {
    const patience = toleratedFor(spec, taint) ?? 0;
    if (taint.policy !== undefined && silent) afterSilence(patience);
    else
      after(
        'TaintUntolerated',
        patience === 0 ? 0 : endOfToleration(taint.since, patience, health) - now,
        `The taint ${taint.key} is tolerated for ${patience / 1000} s`,
      );
  }
  if (draining.has(cluster) && toleratedFor(spec, { key: TAINTS.draining, effect: 'NoSchedule' }) === undefined)
    causes.push({ cluster, reason: 'Draining' });
  if (silent) afterSilence(silenceTolerationMs(spec));
  return causes;
}

const MASS_SILENCE = {
  reason: 'MassSilence',
  message:
    "Over half of the policy's clusters are silent, so the fault is more likely in the network. Nothing is evicted. To move it anyway, drain the cluster",
};
