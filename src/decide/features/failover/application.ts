import { ClusterSet, mergeGroups } from '../../../api/ledger/cluster-set.js';
import { type Binding, type Member, objectKeyOf } from '../../../api/ledger/ledger.js';
import { takesTurns } from '../../../api/protocol/heartbeat-period.js';
import type { Report } from '../../../api/protocol/report.js';
import { type StateRule, parseJsonPath } from '../../../api/source/failover.js';
import { type JsonObject, isObject } from '../../../base/json.js';
import { type EvictionCause, type FleetHealth, endOfToleration } from './causes.js';

/** Since when each cluster has called its present Work unhealthy. Anything else, silence included, starts the count again. */
export function unhealthyClusters(
  binding: Binding,
  among: ClusterSet,
  {
    members,
    reports,
    now,
  }: { members: ReadonlyMap<string, Member>; reports: ReadonlyMap<string, Report>; now: number },
): NonNullable<Binding['unhealthy']> {
  return mergeGroups(
    binding.released.flatMap((group) =>
      group.clusters.intersect(among).names.flatMap((cluster) => {
        const report = reports.get(cluster)?.works.get(objectKeyOf(binding, group));
        if (
          report?.work !== group.work.id ||
          report.health !== 'Unhealthy' ||
          members.get(cluster)?.liveness !== 'Reporting'
        )
          return [];
        const since = binding.unhealthy?.find(({ clusters }) => clusters.has(cluster))?.since ?? now;
        return [{ clusters: ClusterSet.of([cluster]), since }];
      }),
    ),
  );
}

export function applicationCauses(
  unhealthy: NonNullable<Binding['unhealthy']>,
  tolerationSeconds: number,
  health: FleetHealth,
): EvictionCause[] {
  const { members, pulses, now } = health;
  const wait = {
    reason: 'Tolerated',
    message: `It is unhealthy here, and is moved once that has lasted ${tolerationSeconds} s`,
  };
  return unhealthy.flatMap(({ clusters, since }) => {
    return clusters.names.map((cluster): EvictionCause => {
      const member = members.get(cluster);
      const period = member?.heartbeatSeconds ?? 0;
      // After an outage the report may be an old one, of a workload that has long since recovered.
      const nextBeat = pulses.get(cluster)?.unconfirmed ? now + period * 1000 : 0;
      // The report of a recovery may be waiting for its turn.
      const seconds = tolerationSeconds + (member && takesTurns(member) ? period : 0);
      const dueAt = Math.max(endOfToleration(since, seconds * 1000, health), nextBeat);
      return { cluster, reason: 'ApplicationFailure', ...(dueAt > now && { dueAt, wait }) };
    });
  });
}

const LABEL_VALUE = /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/;

/** The labels that carry a workload's state to its next cluster, or the path that gave nothing fit for a label. */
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
