import { ClusterSet, mergeGroups } from '../../../api/ledger/cluster-set.js';
import { type Binding, objectKeyOf } from '../../../api/ledger/ledger.js';
import { countsTowardsFailover } from '../../../api/protocol/health-state.js';
import { takesTurns } from '../../../api/protocol/heartbeat-period.js';
import { type StateRule, parseJsonPath } from '../../../api/source/failover.js';
import { type JsonObject, isObject } from '../../../base/json.js';
import type { PassContext } from '../../model/context.js';
import { type EvictionCause, type FleetHealth, endOfToleration } from './causes.js';

/**
 * The clusters that report their current Work as unhealthy, and since when. Any other report, or silence, restarts the
 * timer.
 */
export function unhealthyClusters(
  binding: Binding,
  among: ClusterSet,
  { members, reports, now }: PassContext,
): NonNullable<Binding['unhealthy']> {
  return mergeGroups(
    binding.released.flatMap((group) =>
      group.clusters.intersect(among).names.flatMap((cluster) => {
        const report = reports.get(cluster)?.works.get(objectKeyOf(binding, group));
        if (
          report?.work !== group.work.id ||
          !countsTowardsFailover(report) ||
          members.get(cluster)?.liveness !== 'Reporting'
        )
          return [];
        const since = binding.unhealthy?.find(({ clusters }) => clusters.has(cluster))?.since ?? now;
        return [{ clusters: ClusterSet.of([cluster]), since }];
      }),
    ),
  );
}

/** A cause of eviction for each cluster in which the workload is unhealthy. */
export function applicationCauses(
  unhealthy: NonNullable<Binding['unhealthy']>,
  tolerationSeconds: number,
  health: FleetHealth,
): EvictionCause[] {
  const { members, heartbeatStates, now } = health;
  const text = `is unhealthy here, and is moved once that has lasted ${tolerationSeconds} s`;
  const wait = { reason: 'Tolerated', text } as const;
  return unhealthy.flatMap(({ clusters, since }) => {
    return clusters.names.map((cluster): EvictionCause => {
      const member = members.get(cluster);
      const period = member?.heartbeatSeconds ?? 0;
      // After an outage of the hub or the git host, the report may be outdated. Wait for a heartbeat that confirms it.
      const nextHeartbeat = heartbeatStates.get(cluster)?.unconfirmed ? now + period * 1000 : 0;
      // In a large fleet, agents take turns to push their reports, once per heartbeat period. News that the workload is
      // healthy again can then be one period late, so the toleration is extended by that much.
      const seconds = tolerationSeconds + (member && takesTurns(member) ? period : 0);
      const dueAt = Math.max(endOfToleration(since, seconds * 1000, health), nextHeartbeat);
      return { cluster, reason: 'ApplicationFailure', ...(dueAt > now && { dueAt, wait }) };
    });
  });
}

const LABEL_VALUE = /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/;

/**
 * Reads the labels that carry a workload's state to its next cluster. If a JSONPath gives no valid label value, returns
 * that path as `missing`.
 */
export function preservedState(
  rules: readonly StateRule[],
  status: JsonObject | undefined,
): { labels: Record<string, string> } | { missing: string } {
  const labels: Record<string, string> = {};
  for (const { aliasLabelName, jsonPath } of rules) {
    let value: unknown = status;
    for (const step of parseJsonPath(jsonPath) ?? []) {
      const container = isObject(value) || Array.isArray(value) ? value : {};
      value = Object.hasOwn(container, step) ? (container as Record<string, unknown>)[step] : undefined;
    }
    const text =
      typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean' ? String(value) : undefined;
    if (text === undefined || !LABEL_VALUE.test(text)) return { missing: jsonPath };
    labels[aliasLabelName] = text;
  }
  return { labels };
}
