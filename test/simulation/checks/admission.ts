import { statusRef } from '../../../src/state/refs.js';
import { WEBHOOK } from '../world/admission.js';
import type { Site } from '../world/site.js';
import { FALLBACK_LOCK, FALLBACK_RECORDS } from './stamps.js';
import type { StatusCheck } from './status.js';

/**
 * What is wrong with a settled cluster's fallback objects. They must be gone if the webhook works, and status must name
 * the webhook exactly while it keeps them in use.
 */
export function fallbackProblems({ name, model, admission }: Site, status: StatusCheck): string[] {
  const report = status.shown?.fleet.reportOf(name);
  if (!report || report.refusal) return [];
  const inUse = [FALLBACK_LOCK, FALLBACK_RECORDS].filter((key) => model.get(key));
  const isNamed = report.status.conditions?.some(({ message }) => message?.includes(WEBHOOK)) ?? false;
  const { lasting } = admission;
  if (!lasting && inUse.length > 0) return [`${name} still has ${inUse.join(' and ')}, though no webhook is broken`];
  // A webhook with `failurePolicy: Ignore` only delays, so the API server never names it.
  const isBlocking = lasting !== undefined && lasting.how !== 'hang-and-allow' && inUse.length > 0;
  if (isNamed === isBlocking) return [];
  return [`${statusRef(name)} ${isNamed ? 'names a webhook that blocks nothing' : 'does not name the broken webhook'}`];
}
