import type { SourceLocation } from '../../../api/diagnostics.js';
import { SOPS_START } from '../../../api/protocol/secrets.js';
import { type JsonObject, stringAt } from '../../../base/json.js';
import { entriesOf } from '../read/entries.js';
import type { Fields, Located } from '../read/fields.js';
import { nameOf } from '../read/repository.js';

/** An object that Flux applied to a cluster. */
export interface Applied extends Located {
  /** The files of the build that it came from. */
  readonly files: readonly string[];
  /** Where it uses a variable whose value is not known. */
  readonly holds: readonly SourceLocation[];
}

export const namespaceOf = (object: JsonObject): string => stringAt(object, 'metadata', 'namespace') ?? 'default';

export const idOf = (object: JsonObject): string =>
  `${stringAt(object, 'kind')}/${namespaceOf(object)}/${nameOf(object)}`;

/** The id of the object that a reference such as `sourceRef` names. */
export function referenceIn(reference: Fields, owner: JsonObject, kind?: string): string {
  reference.skip('apiVersion');
  return `${reference.string('kind') ?? kind}/${reference.string('namespace') ?? namespaceOf(owner)}/${reference.string('name')}`;
}

/** Encrypting the Secret later would not protect the copies of its values. `where` says where those are. */
export function reportPlainSecret(reference: Fields, holder: JsonObject, where: string): void {
  if (holder.kind === 'Secret' && [...entriesOf(holder).values()].some((text) => text && !text.includes(SOPS_START)))
    reference.warn(
      `is a Secret that is not encrypted, and its values are now ${where} too. Move the secret ones to a SOPS file before you commit.`,
    );
}

/** The objects of one cluster that Flux's own objects refer to, by `idOf`. */
export type ClusterObjects = Map<string, Applied>;
