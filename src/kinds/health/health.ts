import { groupKindOf, type Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { numberAt, stringAt } from '../../base/json.js';
import { findCondition, isConditionTrue } from '../status-fields.js';
import { KUBERNETES_RULES } from './kubernetes.js';
import { HEALTHY, STALE, describeCondition, unhealthy, unknown } from './verdicts.js';

export function health(live: Manifest): HealthVerdict {
  const groupKind = groupKindOf(live);
  const verdict = (KUBERNETES_RULES.get(groupKind) ?? byConventions)(live);
  // An object that is being deleted is unhealthy. The exception is a completed Job, which may just have reached its
  // `ttlSecondsAfterFinished`. Calling that Job unhealthy could trigger failover.
  const succeeded = groupKind === 'Job.batch' && verdict.health === 'Healthy';
  if (!stringAt(live, 'metadata', 'deletionTimestamp') || succeeded) return verdict;
  return unhealthy('BeingDeleted', 'The object is being deleted.');
}

function byConventions(live: Manifest): HealthVerdict {
  const { status } = live;
  const [ready, stalled, reconciling] = ['Ready', 'Stalled', 'Reconciling'].map((type) => findCondition(status, type));
  if (isBehind(status, live) || isBehind(ready, live)) return STALE;
  if (stalled?.status === 'True') return unhealthy('Degraded', describeCondition(stalled));
  if (ready?.status === 'False') return unhealthy('NotReady', describeCondition(ready));
  if (reconciling && isConditionTrue(status, 'Reconciling'))
    return unknown('Reconciling', describeCondition(reconciling));
  return ready && ready.status !== 'True' ? unknown('Reconciling', describeCondition(ready)) : HEALTHY;
}

function isBehind(statusOrCondition: unknown, live: Manifest): boolean {
  const text = stringAt(statusOrCondition, 'observedGeneration') ?? '';
  const observed = /^\d+$/.test(text) ? Number(text) : numberAt(statusOrCondition, 'observedGeneration');
  const generation = numberAt(live, 'metadata', 'generation');
  return observed !== undefined && generation !== undefined && observed !== generation;
}
