// Why the API server refuses to create a workload's pods. The controller quotes the error in a ReplicaFailure condition
// or a FailedCreate Event.
import { stableMessage } from '../../kinds/stable-message.js';
import { type Cause, sentences } from './cause.js';

const LIMIT_RANGE =
  /(?:maximum|minimum) \S+ usage per (?:Container|Pod|PersistentVolumeClaim) is|max limit to request ratio/;
/** The controller's own words, and the name of the pod or claim, which differs at each attempt. */
const PREAMBLE =
  /^(?:Error creating: |create (?:Pod|Claim) .{1,600}? failed error: (?:failed to create PVC \S+ )?)?(?:\w+ "[^"]*" is (?:forbidden|invalid): )?/i;

export function causeOfRefusal(text: string): Cause {
  const account = /serviceaccount "([\w.-]+)" not found/.exec(text)?.[1];
  if (account) return { reason: 'MissingServiceAccount', message: `ServiceAccount ${account} does not exist.` };
  const what = /^create Claim |failed to create PVC /i.test(text) ? 'claims' : 'pods';
  const [, quota, requested = ''] = /exceeded quota: ([\w.-]+), requested: (\S+),/.exec(text) ?? [];
  if (quota) {
    const resources = requested.split(',').map((amount) => amount.split('=')[0]);
    const message = `ResourceQuota ${quota} has no room for the ${what}: ${resources.sort().join(', ')}.`;
    return { reason: 'QuotaExceeded', message };
  }
  const error = stableMessage(text.replace(PREAMBLE, ''));
  const [, strict, demand] = /^failed quota: ([\w.-]+): (.*)/.exec(error) ?? [];
  if (strict)
    return { reason: 'QuotaExceeded', message: sentences(`ResourceQuota ${strict} refuses the ${what}: ${demand}`) };
  if (LIMIT_RANGE.test(error)) {
    const limits = error.replace(/^\[|\]$/g, '').split(/, (?=maximum|minimum)/);
    return {
      reason: 'QuotaExceeded',
      message: sentences(`A LimitRange refuses the ${what}: ${limits.sort().join('; ')}`),
    };
  }
  return { reason: 'PodsRefused', message: sentences(`The ${what} cannot be created: ${error}`) };
}
