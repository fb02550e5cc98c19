import { type Diagnostic, errorAt } from '../../api/diagnostics.js';
import { type Manifest, describeResource, groupKindOf, refOf } from '../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { isChartToken, replaceTokens, tokenFieldsOf } from '../../api/protocol/chart-tokens.js';
import { type Token, isToken, mentionsToken, recipientsOf, tokenIn, tokensOf } from '../../api/protocol/secrets.js';
import { chartOf } from '../../api/source/chart.js';
import { NOTIFIER_SECRET_TYPE } from '../../api/source/notifier.js';
import type { Source } from '../../api/source/source.js';
import { ensure } from '../../base/collections.js';
import { canonicalJson, objectAt } from '../../base/json.js';
import { isRecipient } from '../../crypto/age.js';
import { notifierValuesIn, sopsFileOf } from './notifier-files.js';

/**
 * The checks on Secrets that need the whole source: that each placeholder token for an encrypted value ended up as a
 * whole value in a Secret, and that each Cluster's age recipients are valid public keys.
 */
export async function checkSecrets(source: Source): Promise<Diagnostic[]> {
  const known = new Set(
    (source.encrypted ?? [])
      .filter(({ isValuesFile }) => !isValuesFile)
      .flatMap(({ values }) => values.flatMap((value) => ('token' in value ? value.token : []))),
  );
  const hubOnly = new Set((source.encrypted ?? []).flatMap(notifierValuesIn).map(({ token }) => token));
  const found: Diagnostic[] = [];
  for (const { variants } of source.templates.values()) {
    for (const { manifest, location } of variants.flatMap((variant) => [variant, ...(variant.hooks ?? [])])) {
      const problem = findStrayToken(manifest, known) ?? findNotifierToken(manifest, hubOnly);
      if (problem)
        found.push(errorAt(location, 'StrayEncryptedValue', `${describeResource(refOf(manifest))} ${problem}`));
    }
  }
  for (const notifier of source.notifiers) {
    const tokens = Object.values(notifier.encrypted ?? {});
    if (tokens.length === 0 || !tokens.every(isToken) || sopsFileOf(notifier, source)) continue;
    const message = `Notifier ${notifier.name} names Secret ${notifier.secretName}, whose values were not encrypted for it. Write that Secret, with its type and all its keys, in one SOPS file.`;
    found.push(errorAt(notifier.location, 'InvalidNotifierSecret', message));
  }
  for (const cluster of source.clusters) {
    const index = (await Promise.all(recipientsOf(cluster).map(isRecipient))).indexOf(false);
    if (index < 0) continue;
    // The message does not quote the value, because the user may have pasted the private key by mistake.
    const message = `${ANNOTATIONS.ageRecipients} of Cluster ${cluster.name} must list public keys, separated by commas. "age-keygen -y" prints one, starting with age1.`;
    found.push(errorAt(cluster.location, 'InvalidAnnotation', message));
  }
  return found;
}

/** A chart's own tokens are in order: its render was refused if any was written into the chart or its values. */
function findStrayToken(manifest: Manifest, known: ReadonlySet<Token>): string | undefined {
  const fields = tokenFieldsOf(manifest).filter(({ token }) => !isChartToken(token) || !chartOf(manifest));
  if (fields.some(({ token }) => !known.has(token)))
    return 'holds the placeholder of a generated or encrypted value. Commit the SOPS file instead, or refer to the Secret that holds the value.';
  if (known.size === 0) return undefined;
  const data = groupKindOf(manifest) === 'Secret' ? Object.values(objectAt(manifest, 'data') ?? {}) : undefined;
  const inData = data?.some(
    (value) => typeof value === 'string' && !tokenIn(value) && mentionsToken(Buffer.from(value, 'base64').toString()),
  );
  return inData || mentionedIn(manifest, data !== undefined)
    ? "uses an encrypted value where it cannot be decrypted: only a whole value in a Secret's data can be. Refer to the Secret instead of copying from it."
    : undefined;
}

function findNotifierToken(manifest: Manifest, hubOnly: ReadonlySet<Token>): string | undefined {
  return hubOnly.size > 0 && tokensOf(manifest).some(([, token]) => hubOnly.has(token))
    ? `holds a value of a Notifier's Secret, which must reach no cluster. Do not copy from a Secret of the type ${NOTIFIER_SECRET_TYPE}, or change its type.`
    : undefined;
}

const mentions = new WeakMap<Manifest, boolean>();

function mentionedIn(manifest: Manifest, isSecret: boolean): boolean {
  return ensure(mentions, manifest, () => {
    const rest = isSecret ? { ...manifest, data: undefined } : manifest;
    return mentionsToken(canonicalJson(replaceTokens(rest, (token) => (isChartToken(token) ? '' : undefined))));
  });
}
