// What a Work holds that must not reach a work branch as it is.
import { ensure } from '../../base/collections.js';
import { compareText, digest, objectAt } from '../../base/json.js';
import { type Leaf, leavesOf } from '../../base/leaves.js';
import { type Manifest, type ResourceRef, groupKindOf } from '../kubernetes/identity.js';
import { type TokenField, isChartToken, tokenFieldsOf, valuesIdOf } from './chart-tokens.js';
import { SEALED, isToken, mentionsToken, strayFieldsOf, valuesOf } from './secrets.js';
import type { WorkFile } from './work.js';

/** A summary of the values in a Work, from which the hub decides whether and how to seal it. */
export interface SecretContents {
  /** A digest of the values and tokens. It is stored only in the ledger, next to the Work that it was computed from. */
  readonly digest: string;
  readonly hasTokens: boolean;
  /** The Work holds at least one value of a Secret in plaintext. */
  readonly showsValues: boolean;
  /** False if the Work has no values, or is already sealed, as a Work that was recovered from a work branch can be. */
  readonly isSealable: boolean;
}

const contents = new WeakMap<WorkFile, SecretContents>();

export function secretContentsOf(file: WorkFile): SecretContents {
  return ensure(contents, file, () => {
    const { manifest } = file.work;
    const isSecret = groupKindOf(manifest) === 'Secret';
    const values = isSecret ? valuesOf(manifest) : [];
    const fields = valuesIdsOf(file).length > 0 ? chartFieldsOf(manifest) : [];
    const hasTokens = fields.length > 0 || values.some(([, value]) => isToken(value));
    const showsValues = isSecret && (values.some(([, value]) => !isToken(value)) || strayFieldsOf(manifest).length > 0);
    const isSealed = isSecret && Object.values(objectAt(manifest, 'data') ?? {}).includes(SEALED);
    return {
      digest: digest([...values, ...fields]),
      hasTokens,
      showsValues,
      isSealable: !isSealed && (hasTokens || showsValues),
    };
  });
}

/** The fields that hold a chart's tokens, sorted, since a stored Work has its keys in another order. */
export function chartFieldsOf(manifest: Manifest): TokenField[] {
  return tokenFieldsOf(manifest)
    .filter(({ token }) => isChartToken(token))
    .sort((a, b) => compareText(a.pointer, b.pointer));
}

/** The renders of charts whose tokens a manifest holds, sorted. */
export function valuesIdsIn(manifest: Manifest): string[] {
  return [...new Set(tokenFieldsOf(manifest).flatMap(({ token }) => valuesIdOf(token) ?? []))].sort();
}

const NONE: readonly string[] = [];
const valuesIds = new WeakMap<WorkFile, readonly string[]>();

/** Like `valuesIdsIn`, but parses only a Work that mentions a token. The hub never parses most stored Works. */
export function valuesIdsOf(file: WorkFile): readonly string[] {
  return ensure(valuesIds, file, () => (mentionsToken(file.text) ? valuesIdsIn(file.work.manifest) : NONE));
}

const broken = new WeakMap<WorkFile, boolean>();

/** Whether a chart's token is only a part of some field. */
export function hasBrokenToken(file: WorkFile): boolean {
  const isBroken = ({ leaf }: Leaf): boolean =>
    typeof leaf === 'string' && /ENC\[gitmada:(generated|encrypted)\b/.test(leaf) && !isChartToken(leaf);
  return ensure(broken, file, () => mentionsToken(file.text) && leavesOf(file.work.manifest).some(isBroken));
}

/** Whether a cluster may get a sealed copy in place of this Work. */
export function mayBeSealed(resource: ResourceRef, file: WorkFile): boolean {
  return groupKindOf(resource) === 'Secret' || valuesIdsOf(file).length > 0;
}
