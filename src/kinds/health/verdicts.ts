import type { HealthReason, HealthVerdict } from '../../api/protocol/health-reasons.js';
import { type Json, type JsonObject, stringAt } from '../../base/json.js';
import { stableMessage } from '../stable-message.js';

export const HEALTHY: HealthVerdict = { health: 'Healthy' };

export function unhealthy(reason: HealthReason, message: string): HealthVerdict {
  return { health: 'Unhealthy', reason, message };
}

export function unknown(reason: HealthReason, message: string): HealthVerdict {
  return { health: 'Unknown', reason, message };
}

export const STALE = unknown('StaleStatus', 'The controller has not seen the latest change yet.');

/** Such as `Ready=False (DoesNotExist): Issuing certificate as Secret does not exist`. */
export function describeCondition(condition: JsonObject): string {
  const [type, reason, message] = ['type', 'reason', 'message'].map((key) => stringAt(condition, key));
  const status = typeof condition.status === 'object' ? undefined : condition.status;
  return stableMessage(
    `${type}${status === undefined ? '' : `=${status}`}${reason ? ` (${reason})` : ''}${message ? `: ${message}` : ''}`,
  );
}

/** Such as `status.phase is Failed: the image does not exist`. */
export function describeField(path: string, value: Json | undefined, detail?: string): string {
  const stated = value !== undefined && typeof value !== 'object' ? `${path} is ${value}` : path;
  return stableMessage(detail ? `${stated}: ${detail}` : `${stated}.`);
}
