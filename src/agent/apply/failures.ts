import { messageOf } from '../../api/diagnostics.js';
import { type Manifest, type ResourceKey, groupKindOf } from '../../api/kubernetes/identity.js';
import { objectsAt, stringAt } from '../../base/json.js';
import { blockerOf } from '../../kube/admission.js';
import { KubeError } from '../../kube/errors.js';
import { holdsSealedValues } from '../sealed/marks.js';
import { groupKindAt } from './stages.js';

const MESSAGE_LIMIT = 1000;
const SEALED_VALUES = 'a generated or encrypted value';
/** Only plain field names, since the path of a list element holds the value of its key. */
const UNKNOWN_FIELD = /\.([\w-]+): field not declared in schema|unknown field "([\w.[\]-]+)"/g;

/**
 * The text of an error about an object, safe to log and to push to git: short, the same on each retry, and without a
 * Secret's values. The same care is taken if the object `isSealed`. The caller adds the object's name.
 */
export function describeFailure(error: unknown, key: ResourceKey, isSealed = false): string {
  if (!(error instanceof KubeError) || error.status === 0) return messageOf(error);
  const blocker = blockerOf(error);
  // The error of a failed call has ports and times in it, which would make each retry a new report.
  if (blocker && blocker.denial === undefined)
    return `failed calling ${blocker.name.replace('admission ', '')}, which ${blocker.problem}. Repair or remove that webhook.`;
  const [, converted] = /conversion webhook for (\S+, Kind=\w+) failed: Post /.exec(error.message) ?? [];
  if (converted)
    return `failed calling the conversion webhook for ${converted}. Repair that webhook, or remove it from the CustomResourceDefinition.`;
  const denier = blocker ? `${blocker.name} ${blocker.problem}. ` : '';
  const secrets = groupKindAt(key) === 'Secret' ? "the Secret's values" : isSealed && SEALED_VALUES;
  const text = secrets ? denier + withoutValues(error, secrets) : withSortedCauses(error);
  // Some validation errors print Go pointers, which would make each retry a new report and a push. The length and first
  // digits of a pointer depend on the API server's architecture.
  const stable = text.replace(/\b0x[0-9a-f]{7,16}\b/g, '0x…');
  const half = MESSAGE_LIMIT / 2;
  return stable.length > MESSAGE_LIMIT ? `${stable.slice(0, half)} … ${stable.slice(-half)}` : stable;
}

/** The API server lists what is wrong with the keys of a map in random order, which would make each retry a new report. */
function withSortedCauses({ message, details }: KubeError): string {
  const causes = objectsAt(details, 'causes').map(
    (cause) => `${stringAt(cause, 'field')}: ${stringAt(cause, 'message')}`,
  );
  const listed = [...new Set(causes)];
  return message
    .replace(`[${listed.join(', ')}]`, () => `[${listed.toSorted().join(', ')}]`)
    .replace(/(?<=: errors:\n).*/s, (lines) => lines.split('\n').sort().join('\n'));
}

/**
 * The text of an error from a Lua rule. The script may have put the object's values in it, so for a Secret or a
 * sealed object it is withheld.
 */
export function describeRuleFailure(error: unknown, object: Manifest): string {
  if (groupKindOf(object) === 'Secret')
    return "A Lua rule failed. The rule's error is withheld, because it may quote the Secret's values.";
  if (holdsSealedValues(object))
    return `A Lua rule failed. The rule's error is withheld, because it may quote ${SEALED_VALUES}.`;
  return messageOf(error).slice(0, MESSAGE_LIMIT);
}

/**
 * Keeps only the status and the field names. API servers and webhooks may quote a value in any encoding, so their text
 * cannot be redacted reliably.
 */
function withoutValues({ status, reason, message, details }: KubeError, secrets: string): string {
  const unknown = [...message.matchAll(UNKNOWN_FIELD)].map(([, name, path]) => `${name ?? path}: unknown field`);
  const fields = objectsAt(details, 'causes')
    .map((cause) => [stringAt(cause, 'field'), stringAt(cause, 'reason')].filter(Boolean).join(': '))
    .filter(Boolean)
    .concat(secrets === SEALED_VALUES ? unknown : [])
    .sort();
  const where = fields.length > 0 ? ` for ${fields.join(', ')}` : '';
  return `The API server answered ${status} ${reason}${where}. The server's message is withheld, because it may quote ${secrets}.`;
}
