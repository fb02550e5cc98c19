import { NO_STATUS_DEFINED, definesStatus, presumesStatus } from '../../kinds/health/no-status.js';
import { KubeError } from '../../kube/errors.js';
import type { ServedObject } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import type { ApplyResult } from './results.js';

/**
 * Stops waiting for the status of an object whose kind cannot get one. Discovery tells whether it has a status
 * subresource. Code generators add one to every kind, so the CRD is asked too whether that status has any field.
 */
export async function unlessNoStatusComes(
  result: ApplyResult,
  { address: { type } }: ServedObject,
  { lookups }: HandlerContext,
): Promise<ApplyResult> {
  if (!presumesStatus(result.report)) return result;
  try {
    const definition = type.hasStatus === false ? undefined : await lookups.definitionOf(type);
    const getsStatus = definition ? definesStatus(definition, type.apiVersion) : type.hasStatus;
    return getsStatus === false ? { ...result, report: { ...result.report, ...NO_STATUS_DEFINED } } : result;
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    // The object itself is applied, so this is no failure. It is requeued, to read the CRD again.
    return { ...result, watched: false };
  }
}
