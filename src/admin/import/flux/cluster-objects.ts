import type { SourceLocation } from '../../../api/diagnostics.js';
import { type JsonObject, stringAt } from '../../../base/json.js';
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

/** The objects of one cluster that Flux's own objects refer to, by `idOf`. */
export type ClusterObjects = Map<string, Applied>;
