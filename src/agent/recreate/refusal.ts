// Tells an update that was refused over immutable fields from one that was refused for anything else.
import type { Manifest } from '../../api/kubernetes/identity.js';
import { objectsAt, stringAt } from '../../base/json.js';
import { changedImmutableFields } from '../../kinds/immutable.js';
import type { KubeApi, LiveObject } from '../../kube/api.js';
import { hasStatus } from '../../kube/errors.js';
import type { ServedObject } from '../desired/desired-state.js';
import { transitionRulesOf } from './crd-rules.js';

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
/** The field that the API server names for a rule at the root of a CRD's schema. */
const WHOLE_OBJECT = '<nil>';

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
  const rules = await transitionRulesOf(desired.address.type, kube);
  const isImmutable = (message: string): boolean => {
    const effects = rules.filter((rule) => rule.isSourceOf(message)).map(({ effect }) => effect);
    // A rule against downgrades is there to stop the change, so recreating must not get around it.
    return effects.length > 0 ? !effects.includes('OneWay') : saysImmutable(message, manifest);
  };
  if (!causes.every(({ message }) => isImmutable(message))) return undefined;

  const known = changedImmutableFields(live, manifest);
  const namesOf = (field: string): string[] => {
    if (field === WHOLE_OBJECT) return ['content'];
    return field === 'spec' && known.length > 0 ? known : [field];
  };
  return [...new Set(causes.flatMap(({ field }) => namesOf(field)))].sort();
}

function saysImmutable(message: string, manifest: Manifest): boolean {
  // Leave out the quoted values, which are the user's text.
  if (IMMUTABLE.test(message.replace(/"(?:[^"\\]|\\.)*"/g, ''))) return true;
  return STAYS_HEADLESS.test(message) && stringAt(manifest, 'spec', 'clusterIP') !== 'None';
}
