import type { HealthReason, HealthVerdict } from '../../api/protocol/health-reasons.js';
import { type JsonObject, stringAt } from '../../base/json.js';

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
  const [type, status, reason, message] = ['type', 'status', 'reason', 'message'].map((key) =>
    stringAt(condition, key),
  );
  return stableMessage(`${type}=${status}${reason ? ` (${reason})` : ''}${message ? `: ${message}` : ''}`);
}

export function stableMessage(text: string): string {
  return text.replace(/\s+/g, ' ').slice(0, 300);
}
