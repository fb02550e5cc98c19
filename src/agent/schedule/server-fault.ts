import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { blockerOf } from '../../kube/admission.js';
import { KubeError } from '../../kube/errors.js';
import { describeFailure } from '../apply/failures.js';

/** A request failed because the API server, or a webhook that it calls, is not working. The object is not to blame. */
export interface ServerFault {
  /** Safe to report, and the same on each retry. */
  readonly message: string;
  /** Set if the API server could not call an admission webhook. */
  readonly webhook?: {
    /** The namespace of the webhook's Service. Undefined for a webhook that runs outside the cluster. */
    readonly namespace: string | undefined;
  };
}

/** The API server quotes a webhook's Service either as a host name, or by name alone if it has no endpoints. */
const SERVICE_HOST = /https:\/\/[a-z0-9-]+\.([a-z0-9-]+)\.svc\b/;
const SERVICE_NAME = /service "[^"]*"/;

export function serverFaultOf(error: unknown, key: ResourceKey, isSealed?: boolean): ServerFault | undefined {
  if (!(error instanceof KubeError) || (error.status > 0 && error.status < 500)) return undefined;
  const message = describeFailure(error, key, isSealed);
  const blocker = blockerOf(error);
  if (blocker?.denial !== undefined) return undefined;
  const [, namespace] = SERVICE_HOST.exec(error.message) ?? [];
  const isLocated = namespace !== undefined || !SERVICE_NAME.test(error.message);
  return blocker && isLocated ? { message, webhook: { namespace } } : { message };
}
