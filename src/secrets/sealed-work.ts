import { type Manifest, groupKindOf } from '../api/kubernetes/identity.js';
import { isChartToken, replaceTokens } from '../api/protocol/chart-tokens.js';
import { SEALED, SEALED_FIELD, type Seal, strayFieldsOf, valuesOf } from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import { ensure } from '../base/collections.js';
import { objectAt, stringAt } from '../base/json.js';
import { encodeWork, storedWork } from '../state/work-file.js';

/**
 * kapp, Rancher and others copy the whole object into these annotations. A Secret that was exported from a cluster may
 * have its plaintext values there, so sealing removes them.
 */
const LAST_APPLIED_ANNOTATIONS = [
  'kapp.k14s.io/original',
  'objectset.rio.cattle.io/applied',
  'banzaicloud.com/last-applied',
];

const isSecret = (manifest: Manifest): boolean => groupKindOf(manifest) === 'Secret';

/** Every value of a Secret is sealed, and of other kinds only a chart's tokens. */
export const secretValuesOf = (manifest: Manifest): [key: string, value: string][] =>
  isSecret(manifest) ? valuesOf(manifest) : [];

/** The Work with a placeholder for each secret value, and the ciphertext of them all in one extra field. */
export function sealedWork({ work }: WorkFile, ciphertext: string | undefined): WorkFile {
  const masked = replaceTokens(work.manifest, (token) => (isChartToken(token) ? SEALED : undefined));
  const manifest = { ...(isSecret(masked) ? maskedSecret(masked) : masked), [SEALED_FIELD]: ciphertext };
  const { id, text } = encodeWork({ ...work, manifest });
  // Keep only the text, and drop the parsed manifest. A ledger may hold 100,000 seals, and the hub seldom reads one.
  return storedWork(id, text);
}

function maskedSecret(secret: Manifest): Manifest {
  const placeholders = (names: readonly string[]): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, SEALED]));
  return {
    ...withoutLastApplied(secret),
    // Also mask the values of fields that a Secret should not have, as a misspelt `stringData` holds secret values
    // too. The field names stay, so that the API server's error names the mistake.
    ...placeholders(strayFieldsOf(secret)),
    data: { ...objectAt(secret, 'data'), ...placeholders(valuesOf(secret).map(([name]) => name)) },
  };
}

function withoutLastApplied(manifest: Manifest): Manifest {
  const { annotations = {} } = manifest.metadata;
  if (!LAST_APPLIED_ANNOTATIONS.some((name) => name in annotations)) return manifest;
  const kept = Object.fromEntries(
    Object.entries(annotations).filter(([name]) => !LAST_APPLIED_ANNOTATIONS.includes(name)),
  );
  return { ...manifest, metadata: { ...manifest.metadata, annotations: kept } };
}

export function ciphertextOf({ file }: Seal): string {
  return stringAt(file.work.manifest, SEALED_FIELD) ?? '';
}

/** Moves a seal's ciphertext into a changed Work with the same values, as after a new label. This needs no key. */
export function rewrapped(seal: Seal, work: WorkFile): Seal {
  return seal.work === work.id ? seal : { ...seal, work: work.id, file: sealedWork(work, ciphertextOf(seal)) };
}

export function isWithheld(seal: Seal): boolean {
  return ciphertextOf(seal) === '' && Object.values(objectAt(seal.file.work.manifest, 'data') ?? {}).includes(SEALED);
}

const withheldWorks = new WeakMap<WorkFile, Seal>();

/**
 * A placeholder Work with no values and no ciphertext. The agent reports that it cannot unseal it, and leaves the live
 * Secret unchanged.
 */
export function withheld(work: WorkFile): Seal {
  return ensure(withheldWorks, work, () => ({ work: work.id, file: sealedWork(work, undefined) }));
}
