import type { Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { stringAt } from '../../base/json.js';
import { findCondition } from '../status-fields.js';
import { HEALTHY, describeCondition, unhealthy } from './verdicts.js';

const NO_METRICS: HealthVerdict = {
  health: 'Healthy',
  reason: 'NoMetrics',
  message: 'The autoscaler gets no metrics. If this lasts, check metrics-server or the metrics adapter.',
};

/**
 * A HorizontalPodAutoscaler is unhealthy only for a mistake that a commit can fix. Metrics are missing whenever pods
 * are new, and for good on a cluster without metrics-server, so that must not hold up a release.
 */
export function autoscaler(live: Manifest): HealthVerdict {
  const status = statusWithConditions(live);
  const able = findCondition(status, 'AbleToScale');
  if (able?.status === 'False') return unhealthy('Impaired', describeCondition(able));
  const active = findCondition(status, 'ScalingActive');
  if (!able && !active) return { health: 'Healthy', reason: 'NoStatus', message: 'The autoscaler has not run yet.' };
  if (active?.status !== 'False' || active.reason === 'ScalingDisabled') return HEALTHY;
  const lacksRequests = stringAt(active, 'message')?.includes('missing request for');
  const lacksMetrics = /^FailedGet\w*Metric$/.test(stringAt(active, 'reason') ?? '') && !lacksRequests;
  return lacksMetrics ? NO_METRICS : unhealthy('Impaired', describeCondition(active));
}

/** `autoscaling/v1` has the conditions in an annotation. */
function statusWithConditions(live: Manifest): unknown {
  const text = stringAt(live, 'metadata', 'annotations', 'autoscaling.alpha.kubernetes.io/conditions');
  try {
    return text && live.apiVersion === 'autoscaling/v1' ? { conditions: JSON.parse(text) as unknown } : live.status;
  } catch {
    return live.status;
  }
}
