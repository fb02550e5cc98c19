import { type Manifest, type ResourceRef, groupKindOf, keyOf } from '../../api/kubernetes/identity.js';
import { parsePointer } from '../../api/kubernetes/ignored-fields.js';
import { sortOfToken } from '../../api/protocol/chart-tokens.js';
import type { GeneratedObject } from '../../api/protocol/sealed-fields.js';
import type { Token } from '../../api/protocol/secrets.js';
import { groupBy } from '../../base/collections.js';
import type { Json } from '../../base/json.js';
import type { RealField } from './masked-release.js';

export const isGenerated = ({ token }: { readonly token: Token }): boolean => sortOfToken(token) === 'generated';

/** A hook that is a Pod runs as a Job. */
export const runsOnce = (object: Pick<ResourceRef, 'apiVersion' | 'kind'>): boolean =>
  ['Job.batch', 'Pod'].includes(groupKindOf(object));

export const holdsData = (object: Pick<ResourceRef, 'apiVersion' | 'kind'>): boolean =>
  ['Secret', 'ConfigMap'].includes(groupKindOf(object));

/** Names a field in every render of a chart. */
export const placeOf = ({ object, pointer }: Pick<RealField, 'object' | 'pointer'>): string =>
  `${keyOf(object)} ${pointer}`;

export const valuesByToken = (fields: readonly RealField[]): Map<Token, Json> =>
  new Map(fields.map(({ token, value }) => [token, value]));

function byObject(fields: readonly RealField[]): [ResourceRef, RealField[]][] {
  const groups = [...groupBy(fields, ({ object }) => keyOf(object)).values()];
  return groups.map((own) => [(own[0] as RealField).object, own]);
}

export function generatedObjectsOf(fields: readonly RealField[]): GeneratedObject[] {
  const lasting = fields.filter((field) => isGenerated(field) && !runsOnce(field.object));
  return byObject(lasting).map(([ref, own]) => ({ ref, pointers: [...new Set(own.map(({ pointer }) => pointer))] }));
}

/** The Secrets and ConfigMaps of these fields, with no other data. That is all that `lookup` needs to keep them. */
export function dataObjectsOf(fields: readonly RealField[]): Manifest[] {
  const inData = fields.filter(({ object, pointer }) => holdsData(object) && pointer.startsWith('/data/'));
  return byObject(inData).map(([{ apiVersion, kind, ...metadata }, own]) => ({
    apiVersion,
    kind,
    metadata,
    data: Object.fromEntries(own.map(({ pointer, value }) => [parsePointer(pointer)[1] ?? '', value])),
  }));
}
