import type { Manifest } from '../api/kubernetes/identity.js';
import { SEALED, SEALED_FIELD, type Seal, strayFieldsOf, valuesOf } from '../api/protocol/secrets.js';
import type { WorkFile } from '../api/protocol/work.js';
import { ensure } from '../base/collections.js';
import { objectAt, stringAt } from '../base/json.js';
import { encodeWork, storedWork } from '../state/work-file.js';

/** Other tools keep a copy of the whole object in these, so an exported Secret has its values there too. */
const COPIES = ['kapp.k14s.io/original', 'objectset.rio.cattle.io/applied', 'banzaicloud.com/last-applied'];

/** The Work with a mark in place of each value. */
export function sealedWork({ work }: WorkFile, ciphertext: string | undefined): WorkFile {
  const { manifest } = work;
  const marks = (names: readonly string[]): Record<string, string> =>
    Object.fromEntries(names.map((name) => [name, SEALED]));
  const { id, text } = encodeWork({
    ...work,
    manifest: {
      ...withoutCopies(manifest),
      // The API server refuses them whatever they hold, and names them in its answer.
      ...marks(strayFieldsOf(manifest)),
      data: { ...objectAt(manifest, 'data'), ...marks(valuesOf(manifest).map(([name]) => name)) },
      [SEALED_FIELD]: ciphertext,
    },
  });
  // A ledger may hold 100,000 of these, and the hub seldom looks inside one.
  return storedWork(id, text);
}

function withoutCopies(manifest: Manifest): Manifest {
  const { annotations = {} } = manifest.metadata;
  if (!COPIES.some((name) => name in annotations)) return manifest;
  const kept = Object.fromEntries(Object.entries(annotations).filter(([name]) => !COPIES.includes(name)));
  return { ...manifest, metadata: { ...manifest.metadata, annotations: kept } };
}

export function ciphertextOf({ file }: Seal): string {
  return stringAt(file.work.manifest, SEALED_FIELD) ?? '';
}

/** The same values in another Work, as after a new label or a suspension. It takes no key. */
export function rewrapped(seal: Seal, work: WorkFile): Seal {
  return seal.work === work.id ? seal : { ...seal, work: work.id, file: sealedWork(work, ciphertextOf(seal)) };
}

export function isWithheld(seal: Seal): boolean {
  return ciphertextOf(seal) === '' && Object.values(objectAt(seal.file.work.manifest, 'data') ?? {}).includes(SEALED);
}

const withheldWorks = new WeakMap<WorkFile, Seal>();

/** The Work without its values. An agent reports that it cannot open it, and leaves the live Secret as it is. */
export function withheld(work: WorkFile): Seal {
  return ensure(withheldWorks, work, () => ({ work: work.id, file: sealedWork(work, undefined) }));
}
