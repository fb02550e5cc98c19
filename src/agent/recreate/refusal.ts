// Tells an update that was refused over immutable fields from one that was refused for anything else.
import { type Manifest, groupOf } from '../../api/kubernetes/identity.js';
import { type Json, isObject, objectsAt, stringAt } from '../../base/json.js';
import { changedImmutableFields } from '../../kinds/immutable.js';
import { builtInScope } from '../../kinds/scope.js';
import type { KubeApi, LiveObject } from '../../kube/api.js';
import { CRDS } from '../../kube/builtin-types.js';
import { hasStatus } from '../../kube/errors.js';
import type { ServedObject } from '../desired/desired-state.js';

/** Kubernetes has no code for this cause, and its kinds word it differently. */
const IMMUTABLE = new RegExp(
  [
    '\\bimmutable\\b',
    "(may not|cannot|can not|can't) (be )?(change|modif)",
    'updates to .* are forbidden',
    'pod updates may not',
    // A claim that shrinks.
    'can not be less than (previous value|status\\.capacity)',
  ].join('|'),
  'i',
);
/** A Service keeps `clusterIP: None` when its manifest drops it, and then cannot change its type. */
const STAYS_HEADLESS = /may not be set to 'None' for/;
const UNCHANGED_RULE = /\bself([\w.?]*)\s*==\s*oldSelf\1(?![\w.?])|\boldSelf([\w.?]*)\s*==\s*self\2(?![\w.?])/;

/**
 * The immutable fields that an update was refused for. Undefined if the refusal has any other cause. A cause must name
 * its field, so a webhook or policy that only says "immutable", as in a change freeze, is never bypassed by recreating.
 */
export async function immutableFieldsIn(
  error: unknown,
  desired: ServedObject,
  live: LiveObject,
  kube: KubeApi,
): Promise<string[] | undefined> {
  if (!hasStatus(error, 422)) return undefined;
  const { manifest } = desired.work;
  const causes = objectsAt(error.details, 'causes').map((cause) => ({
    field: stringAt(cause, 'field') ?? '',
    message: stringAt(cause, 'message') ?? '',
  }));
  // An immutable `metadata.uid` means that someone has replaced the object.
  if (causes.length === 0 || causes.some(({ field }) => !field || field === 'metadata.uid')) return undefined;
  const others = causes.filter(({ message }) => !saysImmutable(message, manifest));
  const ruleMessages = others.length > 0 ? await messagesOfUnchangedRules(desired, kube) : [];
  if (!others.every(({ message }) => ruleMessages.some((text) => message.endsWith(`: ${text}`)))) return undefined;

  const known = changedImmutableFields(live, manifest);
  return [...new Set(causes.flatMap(({ field }) => (field === 'spec' && known.length > 0 ? known : field)))].sort();
}

function saysImmutable(message: string, manifest: Manifest): boolean {
  // Leave out the quoted values, which are the user's text.
  if (IMMUTABLE.test(message.replace(/"(?:[^"\\]|\\.)*"/g, ''))) return true;
  return STAYS_HEADLESS.test(message) && stringAt(manifest, 'spec', 'clusterIP') !== 'None';
}

/**
 * The messages of a custom resource's `self == oldSelf` rules, which its CRD may word in any way. Other rules about the
 * old value, such as one against downgrades, are there to stop the change, so recreating must not get around them.
 */
async function messagesOfUnchangedRules({ address: { type } }: ServedObject, kube: KubeApi): Promise<string[]> {
  if (builtInScope(type)) return [];
  const definition = await kube.get({ type: CRDS, name: `${type.plural}.${groupOf(type.apiVersion)}` });
  const messagesIn = (schema: Json | undefined): string[] => {
    if (!isObject(schema)) return [];
    const own = objectsAt(schema, 'x-kubernetes-validations').flatMap((validation) => {
      const rule = stringAt(validation, 'rule')?.trim() ?? '';
      return UNCHANGED_RULE.test(rule) ? [stringAt(validation, 'message')?.trim() || `failed rule: ${rule}`] : [];
    });
    return [...own, ...Object.values(schema).flatMap(messagesIn)];
  };
  return objectsAt(definition, 'spec', 'versions').flatMap(messagesIn);
}
