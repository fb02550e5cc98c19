// The health of a live object, unless its kind has a Lua rule: by Kubernetes' own rules, by a row of the table, or by
// the conventions.
import { groupKindOf, type Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { stringAt } from '../../base/json.js';
import { builtInScope } from '../scope.js';
import { MESSAGE_LIMIT, shorten } from '../stable-message.js';
import { byChecks } from './checks.js';
import { byConventions, isSuspended } from './conventions.js';
import { isStatusCurrent, lastChanged } from './generations.js';
import { KUBERNETES_RULES } from './kubernetes.js';
import { lacksStatus, withoutEvidence, withoutStatus } from './no-status.js';
import type { HealthRow } from './row.js';
import { rowOf } from './table.js';
import { HEALTHY, STALE, unhealthy, unknown } from './verdicts.js';

/** Kubernetes' own kinds that have a Ready condition, and no rule. */
const CONVENTIONAL = ['Node', 'ServiceCIDR.networking.k8s.io'];
const SUSPENDED = unknown(
  'Paused',
  'The spec pauses the object, so its controller has not acted on the latest change.',
);

export function health(live: Manifest): HealthVerdict {
  const groupKind = groupKindOf(live);
  const isPlain = builtInScope(live) && (!CONVENTIONAL.includes(groupKind) || lacksStatus(live));
  const verdict = KUBERNETES_RULES.get(groupKind)?.(live) ?? (isPlain ? HEALTHY : customHealth(live, rowOf(live)));
  // An object that is being deleted is unhealthy. The exception is a completed Job, which may just have reached its
  // `ttlSecondsAfterFinished`. Calling that Job unhealthy could trigger failover.
  const succeeded = groupKind === 'Job.batch' && verdict.health === 'Healthy';
  if (stringAt(live, 'metadata', 'deletionTimestamp') && !succeeded)
    return unhealthy('BeingDeleted', 'The object is being deleted.');
  return verdict.message ? { ...verdict, message: shorten(verdict.message, MESSAGE_LIMIT) } : verdict;
}

/** Pass no row to see what the conventions alone make of the object. */
export function customHealth(live: Manifest, row: HealthRow | undefined): HealthVerdict {
  const fixed = row?.staticIf && byChecks([row.staticIf], live);
  if (fixed) return fixed;
  if (!lacksStatus(live)) return byStatus(live, row);
  return row?.status === 'Required' && isSuspended(live) ? SUSPENDED : withoutStatus(live, row);
}

function byStatus(live: Manifest, row: HealthRow | undefined): HealthVerdict {
  const verdict = byChecks(row?.checks ?? [], live) ?? byConventions(live);
  const isCurrent = isStatusCurrent(live);
  // Nothing says that the controller of a kind with an optional status follows each change.
  if (isCurrent === false && (verdict ?? row?.status !== 'Optional')) return whileStale(live, verdict);
  if (!verdict) return withoutEvidence(row);
  return !isCurrent && lastChanged(live) === 'Spec' ? notFinal(verdict) : verdict;
}

/** A failure that may be that of the previous spec must not halt the Rollout of its own fix. */
function notFinal(verdict: HealthVerdict): HealthVerdict {
  return verdict.reason === 'Degraded' ? { ...verdict, reason: 'NotReady' } : verdict;
}

/** Some controllers advance `observedGeneration` only when they succeed, so a failure may well be about the new spec. */
function whileStale(live: Manifest, verdict: HealthVerdict | undefined): HealthVerdict {
  if (isSuspended(live)) return SUSPENDED;
  if (verdict?.health !== 'Unhealthy' || verdict.reason === 'Reconciling') return STALE;
  if (lastChanged(live) === 'Status') return notFinal(verdict);
  return { ...STALE, message: `${STALE.message} The earlier status: ${verdict.message}` };
}
