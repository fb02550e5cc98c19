import { messageOf } from '../../api/diagnostics.js';
import { type Manifest, type ResourceKey, groupKindOf } from '../../api/kubernetes/identity.js';
import { objectsAt, stringAt } from '../../base/json.js';
import { KubeError } from '../../kube/errors.js';
import { groupKindAt } from './stages.js';

const MESSAGE_LIMIT = 1000;
const IMMUTABLE = /immutable|may not (be )?change|updates to .* are forbidden/;

/** An error about an object, fit for a log and for git: short, the same each time, and without a Secret's values. */
export function describeFailure(error: unknown, key: ResourceKey): string {
  if (!(error instanceof KubeError) || error.status === 0) return messageOf(error);
  const text = groupKindAt(key) === 'Secret' ? withoutValues(error) : error.message;
  // Some validation errors print Go pointers, which would make each retry a new report. Their length and first
  // digits depend on the API server's architecture.
  const steady = text.replace(/\b0x[0-9a-f]{7,16}\b/g, '0x…');
  const half = MESSAGE_LIMIT / 2;
  const short = steady.length > MESSAGE_LIMIT ? `${steady.slice(0, half)} … ${steady.slice(-half)}` : steady;
  const immutable = error.status === 422 && IMMUTABLE.test(error.message);
  return immutable
    ? `${short} (An immutable field differs. Restore it, rename the object, or delete it by hand.)`
    : short;
}

/** A script's error may quote the object that it was given. */
export function describeRuleFailure(error: unknown, object: Manifest): string {
  if (groupKindOf(object) === 'Secret')
    return 'A Lua rule failed. Its message is withheld, since it may quote the Secret.';
  return messageOf(error).slice(0, MESSAGE_LIMIT);
}

/** Servers and webhooks quote values in any encoding, so none of their prose is kept. */
function withoutValues({ status, reason, details }: KubeError): string {
  const fields = objectsAt(details, 'causes')
    .map((cause) => [stringAt(cause, 'field'), stringAt(cause, 'reason')].filter(Boolean).join(': '))
    .filter(Boolean);
  const where = fields.length > 0 ? ` for ${fields.join(', ')}` : '';
  return `The API server answered ${status} ${reason}${where}. Its message is withheld, since it may quote the Secret.`;
}
