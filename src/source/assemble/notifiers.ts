import { type Diagnostic, errorAt, warningAt } from '../../api/diagnostics.js';
import { groupKindOf } from '../../api/kubernetes/identity.js';
import { isToken, valuesOf } from '../../api/protocol/secrets.js';
import { CREDENTIAL_KEYS, NOTIFIER_SECRET_TYPE, type Notifier } from '../../api/source/notifier.js';
import type { Template, Variant } from '../../api/source/source.js';
import { digest } from '../../base/json.js';
import { didYouMean } from '../../base/suggest.js';
import { placeOf } from './variants.js';

const MAX_NOTIFIERS = 200;

const isSecret = ({ manifest }: Variant): boolean => groupKindOf(manifest) === 'Secret';
const nameOf = ({ manifest }: Variant): string => manifest.metadata.name;

export const isNotifierSecret = ({ variants }: Template): boolean =>
  variants.some((variant) => isSecret(variant) && variant.manifest.type === NOTIFIER_SECRET_TYPE);

/** Gives each Notifier the placeholders of its Secret. `templates` still includes those Secrets. */
export function resolveNotifiers(
  declared: readonly Notifier[],
  templates: readonly Template[],
): { notifiers: Notifier[]; diagnostics: Diagnostic[] } {
  const secrets = templates.filter(isNotifierSecret).flatMap(({ variants }) => variants);
  const diagnostics = secrets.flatMap((secret) => secretProblems(secret, declared));
  const notifiers = declared.map((notifier) => {
    if (notifier.secretName === undefined) return notifier;
    const named = secrets.filter((secret) => nameOf(secret) === notifier.secretName);
    const encrypted = Object.fromEntries(named[0] ? valuesOf(named[0].manifest) : []);
    const problem = named[0] ? unusable(notifier, named) : missing(notifier, secrets, templates);
    if (problem) diagnostics.push(errorAt(notifier.location, 'InvalidNotifierSecret', problem));
    return { ...notifier, encrypted, digest: digest([notifier.digest, encrypted]) };
  });
  const excess = declared[MAX_NOTIFIERS];
  const tooMany = `The source has more than ${MAX_NOTIFIERS} Notifiers. Merge some, or route through Alertmanager.`;
  if (excess) diagnostics.push(errorAt(excess.location, 'InvalidValue', tooMany));
  return { notifiers, diagnostics };
}

/** No message quotes a key, because a missing space after a colon makes the value part of the key. */
function secretProblems(secret: Variant, notifiers: readonly Notifier[]): Diagnostic[] {
  const subject = `Secret ${nameOf(secret)}`;
  const values = valuesOf(secret.manifest);
  const error = (message: string): Diagnostic[] => [errorAt(secret.location, 'InvalidNotifierSecret', message)];
  if (values.some(([, value]) => !isToken(value)))
    return error(
      `${subject} is for a Notifier, and is not fully encrypted. Run "sops encrypt --in-place" on its file. If it was already pushed, replace its values too.`,
    );
  if (values.some(([key]) => !CREDENTIAL_KEYS.some((known) => known === key)))
    return error(`${subject} has a key that no Notifier reads. Keep only ${CREDENTIAL_KEYS.join(', ')}.`);
  if (notifiers.some(({ secretName }) => secretName === nameOf(secret))) return [];
  const unused = `${subject} is for a Notifier, and goes to no cluster, but no Notifier names it. Set a Notifier's spec.secretRef, or remove it.`;
  return [warningAt(secret.location, 'NoEffect', unused)];
}

function unusable({ name, type, secretName }: Notifier, named: readonly Variant[]): string | undefined {
  const [first, other] = named as [Variant, ...Variant[]];
  const subject = `Notifier ${name} names Secret ${secretName}`;
  if (other && named.some((each) => each.digest !== first.digest))
    return `${subject}, which is both at ${placeOf(first)} and at ${placeOf(other)}. Rename or remove one.`;
  const keys = valuesOf(first.manifest).map(([key]) => key);
  const lacking = ['url', ...(type === 'Webhook' ? ['signing-key'] : [])].find((key) => !keys.includes(key));
  return lacking && `${subject}, which has no key "${lacking}". Add it at ${placeOf(first)}, with "sops edit".`;
}

function missing({ name, secretName = '' }: Notifier, secrets: Variant[], templates: readonly Template[]): string {
  const subject = `Notifier ${name} names Secret ${secretName}`;
  const ordinary = templates.map(({ variants }) => variants[0]).find((it) => isSecret(it) && nameOf(it) === secretName);
  return ordinary
    ? `${subject}, which is an ordinary Secret that policies may send to clusters. Add "type: ${NOTIFIER_SECRET_TYPE}" at ${placeOf(ordinary)}, with "sops edit".`
    : `${subject}, which is not in the source.${didYouMean(secretName, secrets.map(nameOf)) || ` Add it, with "type: ${NOTIFIER_SECRET_TYPE}".`}`;
}
