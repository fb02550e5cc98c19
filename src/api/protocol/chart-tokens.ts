// The tokens that stand for generated and encrypted values in a chart's objects, of any kind and in any field.
import { ensure } from '../../base/collections.js';
import { type Json, isObject } from '../../base/json.js';
import { leafAt, leavesOf, mapLeaves } from '../../base/leaves.js';
import { type Manifest, groupKindOf } from '../kubernetes/identity.js';
import { formatPointer } from '../kubernetes/ignored-fields.js';
import { type Token, isToken, tokenIn } from './secrets.js';

/** A field that both a generated and an encrypted value flow into counts as generated. */
export type TokenSort = 'generated' | 'encrypted';

export interface ChartTokenParts {
  readonly sort: TokenSort;
  /**
   * A hash of the field's content apart from what is generated. It changes with a setting in a config file that also
   * holds a password, and not with an unrelated value of the Chart.
   */
  readonly content: string;
  /** The render's values id, which changes with the chart and with any of its values. */
  readonly valuesId: string;
  /** A hash of the object's name and the field's pointer. It is the same in every render of a release. */
  readonly field: string;
}

const CHART_TOKEN = /^ENC\[gitmada:(generated|encrypted):([\da-f]{12}):([\da-f]{20}):([\da-f]{12})\]$/;

export function chartTokenFor({ sort, content, valuesId, field }: ChartTokenParts): Token {
  return `ENC[gitmada:${sort}:${content.slice(0, 12)}:${valuesId.slice(0, 20)}:${field.slice(0, 12)}]`;
}

/** Undefined for any other text, and for the token of a value in a SOPS file. */
export function chartTokenParts(token: string): ChartTokenParts | undefined {
  const [, sort, content = '', valuesId = '', field = ''] = CHART_TOKEN.exec(token) ?? [];
  return sort === undefined ? undefined : { sort: sort as TokenSort, content, valuesId, field };
}

/** Starts the `content` of an encrypted field that was rendered without the hub's key. */
export const FROM_STAND_INS = '000000';

export const valuesIdOf = (token: Token): string | undefined => chartTokenParts(token)?.valuesId;

export const isChartToken = (token: string): boolean => CHART_TOKEN.test(token);

const STARTS = ['ENC[gitmada:generated', 'ENC[gitmada:encrypted'].flatMap((start) => [start, btoa(start)]);

/** Whether a chart's token starts anywhere in the text, as it is or in base64. */
export const mentionsChartToken = (text: string): boolean => STARTS.some((start) => text.includes(start));

export const sortOfToken = (token: Token): TokenSort => chartTokenParts(token)?.sort ?? 'encrypted';

/** Whether the path is that of a value in a Secret's `data`, where values and tokens are written in base64. */
export function isSecretData(object: Json, path: readonly string[]): boolean {
  return path.length === 2 && path[0] === 'data' && isObject(object) && isSecret(object as Manifest);
}

const isSecret = (object: Manifest): boolean =>
  typeof object.apiVersion === 'string' && groupKindOf(object) === 'Secret';

function tokenAt(object: Json, leaf: Json, path: readonly string[]): Token | undefined {
  if (typeof leaf !== 'string') return undefined;
  return isSecretData(object, path) ? tokenIn(leaf) : isToken(leaf) ? leaf : undefined;
}

export interface TokenField {
  readonly pointer: string;
  readonly token: Token;
}

const fields = new WeakMap<Manifest, readonly TokenField[]>();

/** Every field of a manifest that is a token, from a chart or from a SOPS file. The manifest must never be mutated. */
export function tokenFieldsOf(manifest: Manifest): readonly TokenField[] {
  return ensure(fields, manifest, () =>
    leavesOf(manifest).flatMap(({ path, leaf }) => {
      const token = tokenAt(manifest, leaf, path);
      return token === undefined ? [] : { pointer: formatPointer(path), token };
    }),
  );
}

/**
 * Replaces each token with what `valueOf` gives, as it is: in a Secret's `data`, that should be base64. A token is kept
 * if it gives undefined.
 */
export function replaceTokens<Value extends Json>(
  object: Value,
  valueOf: (token: Token, path: readonly string[]) => Json | undefined,
): Value {
  return mapLeaves(object, (leaf, path) => {
    const token = tokenAt(object, leaf, path);
    const value = token === undefined ? undefined : valueOf(token, path);
    return value === undefined ? leaf : value;
  });
}

/** For checking an object's syntax: each of a chart's tokens becomes a word that is valid even as a label's value. */
export const withoutTokens = <Value extends Json>(object: Value): Value =>
  replaceTokens(object, (token) => (isChartToken(token) ? 'token' : undefined));

/** Leaves out of each token what changes with unrelated values, so that two renders of an object can be compared. */
export function withoutValuesIds<Value extends Json>(object: Value): Value {
  return replaceTokens(object, (token) => {
    const parts = chartTokenParts(token);
    return parts && `${parts.sort}:${parts.content}`;
  });
}

/** Whether a field's content differs between two renders. Undefined if only one of them had the hub's key. */
export function isContentChanged(before: Token, after: Token): boolean | undefined {
  const [one, other] = [before, after].map(chartTokenParts);
  if (!one || !other) return before !== after;
  if (one.content.startsWith(FROM_STAND_INS) !== other.content.startsWith(FROM_STAND_INS)) return undefined;
  return one.content !== other.content;
}

/** The manifest with the token of `earlier` in each field whose content is not known to have changed. */
export function withEarlierTokens(manifest: Manifest, earlier: Manifest): Manifest {
  const byField = new Map(tokenFieldsOf(earlier).map(({ pointer, token }) => [pointer, token]));
  if (byField.size === 0) return manifest;
  return replaceTokens(manifest, (token, path) => {
    const old = byField.get(formatPointer(path));
    return old === undefined || isContentChanged(old, token) ? undefined : leafAt(earlier, path);
  });
}
