import { keyOf } from '../../api/kubernetes/identity.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import { parseCron } from '../../base/cron/schedule.js';
import { timestampOf } from '../../base/time.js';
import type { ListRow, ListingContext } from '../get/row.js';

/**
 * The rows of `gitmada get cronfederatedhpas`. The ledger records only the latest rule that fired, so the execution
 * history has at most one entry.
 */
export function scalerRows({ source, fleet, now }: ListingContext): ListRow[] {
  return source.scalers.map(({ namespace, name, target, rules, location }) => {
    const fired = fleet.ledger.scales.get(keyOf(target))?.fired;
    const lastFired = rules.find((rule) => fired?.rule === `${name}/${rule.name}`);
    const ticks = rules.map((rule) => ({
      rule,
      at: rule.suspend ? undefined : parseCron(rule.schedule, rule.timeZone).next(now),
    }));
    const next = ticks.toSorted((a, b) => (a.at ?? Infinity) - (b.at ?? Infinity))[0];
    const executionHistories = ticks.map(({ rule, at }) => ({
      ruleName: rule.name,
      nextExecutionTime: at === undefined ? undefined : timestampOf(at),
      successfulExecutions:
        fired && rule === lastFired
          ? [{ scheduleTime: timestampOf(fired.at), appliedReplicas: fired.replicas }]
          : undefined,
    }));
    return {
      view: {
        apiVersion: API_VERSIONS.autoscaling,
        kind: 'CronFederatedHPA',
        metadata: { namespace, name },
        spec: { scaleTargetRef: { ...target, namespace: undefined }, rules },
        status: { executionHistories },
      },
      cells: {
        NAMESPACE: namespace,
        NAME: name,
        TARGET: `${target.kind}/${target.name}`,
        LAST: fired && lastFired ? `${lastFired.name}: ${fired.replicas} at ${timestampOf(fired.at)}` : '',
        NEXT: next?.at === undefined ? '' : `${next.rule.name}: ${next.rule.targetReplicas} at ${timestampOf(next.at)}`,
      },
      wide: { FILE: `${location.file}:${location.line}` },
    };
  });
}
