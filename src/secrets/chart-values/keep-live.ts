import { type Manifest, describeResource, groupKindOf, keyOfManifest } from '../../api/kubernetes/identity.js';
import { replaceTokens } from '../../api/protocol/chart-tokens.js';
import type { Token } from '../../api/protocol/secrets.js';
import { chartFieldsOf } from '../../api/protocol/work-contents.js';
import { type Json, objectAt } from '../../base/json.js';
import { holdsData, isGenerated, valuesByToken } from './fields.js';
import type { Failure, RealField } from './masked-release.js';
import { mergeText } from './merge-text.js';

export interface LiveState {
  /** The value that the cluster has in a generated field. */
  readonly valueOf: (field: RealField) => Json | undefined;
  /** The cluster's objects, with real values. */
  readonly previous: readonly Manifest[];
  /** The release's objects as the cluster will get them, with tokens. */
  readonly wanted: readonly Manifest[];
}

/** A shorter part could match unrelated text. */
const MIN_REPLACED_LENGTH = 6;

/** Text as bytes, one to a character, so that a Secret's binary value survives. */
const isEncoded = ({ object, pointer }: RealField): boolean =>
  groupKindOf(object) === 'Secret' && pointer.startsWith('/data/');
const bytesOf = (field: RealField, value: string): string =>
  Buffer.from(value, isEncoded(field) ? 'base64' : 'utf8').toString('latin1');
const withBytes = (field: RealField, bytes: string): RealField => ({
  ...field,
  value: Buffer.from(bytes, 'latin1').toString(isEncoded(field) ? 'base64' : 'utf8'),
});

/** Charts restart their pods through a checksum or a time in the pod template's annotations. */
function isRestartTrigger({ pointer, value }: RealField): boolean {
  const isOnPods = /\/template\/metadata\/(annotations|labels)\//.test(pointer);
  return isOnPods && typeof value === 'string' && /^([\da-f]{8,}$|\d{4}-?\d\d-?\d\d)/.test(value);
}

/**
 * Gives a render's generated fields the cluster's live values. `again` is a second render of the same inputs. A field
 * that is equal in both follows from those inputs, which include what the chart has looked up, so it stays as rendered.
 */
export function keepLive(
  fields: readonly RealField[],
  again: readonly RealField[],
  live: LiveState,
): RealField[] | Failure {
  const others = valuesByToken(again);
  const replacements: (readonly [string, string])[] = [];
  const unclear: RealField[] = [];
  const liveValueOf = (field: RealField): Json | undefined => {
    const value = isGenerated(field) ? live.valueOf(field) : undefined;
    return typeof value === typeof field.value ? value : undefined;
  };
  const merged = fields.map((field) => {
    const [kept, other] = [liveValueOf(field), others.get(field.token)];
    if (kept === undefined || other === field.value || isRestartTrigger(field)) return field;
    if (typeof kept !== 'string' || typeof other !== 'string') return { ...field, value: kept };
    const [ours, theirs] = [bytesOf(field, field.value as string), bytesOf(field, kept)];
    const { text, replaced, mayLoseValue } = mergeText(ours, bytesOf(field, other), theirs);
    if (mayLoseValue) unclear.push(field);
    replacements.push(...replaced.filter(([fresh]) => fresh.length >= MIN_REPLACED_LENGTH));
    return text === theirs ? { ...field, value: kept } : withBytes(field, text);
  });
  if (unclear[0]) return failureAt(unclear[0]);
  const consistent = merged.map((field) => withReplacements(field, replacements));
  // A checksum covers values that the chart made up and that are not kept, so it differs whether or not the data does.
  const isChanged = (field: RealField): boolean =>
    holdsData(field.object) && (liveValueOf(field) ?? field.value) !== field.value;
  if (consistent.some(isChanged) || changesData(valuesByToken(consistent), live)) return consistent;
  return consistent.map((field) =>
    isRestartTrigger(field) ? { ...field, value: liveValueOf(field) ?? field.value } : field,
  );
}

const failureAt = ({ object, pointer }: RealField): Failure => ({
  failure: `The live ${pointer} of ${describeResource(object)} differs too much from the chart's to tell which part was generated. Give the Chart the version and values that the cluster runs, and upgrade afterwards. Or remove that field on the cluster, to get a new value.`,
});

/** A field that is new to the cluster may repeat a password or a certificate that another field has kept. */
function withReplacements(field: RealField, replacements: readonly (readonly [string, string])[]): RealField {
  if (!isGenerated(field) || typeof field.value !== 'string') return field;
  const before = bytesOf(field, field.value);
  const after = replacements.reduce(
    (text, [fresh, live]) => text.replaceAll(fresh, () => live).replaceAll(btoa(fresh), () => btoa(live)),
    before,
  );
  return after === before ? field : withBytes(field, after);
}

/** Whether a Secret or ConfigMap with generated values will differ from the one that the pods have read. */
function changesData(values: ReadonlyMap<Token, Json>, { previous, wanted }: LiveState): boolean {
  const live = new Map(previous.map((object) => [keyOfManifest(object), objectAt(object, 'data')]));
  return wanted.some((manifest) => {
    const before = live.get(keyOfManifest(manifest));
    if (!before || !holdsData(manifest) || !chartFieldsOf(manifest).some(isGenerated)) return false;
    const data =
      objectAt(
        replaceTokens(manifest, (token) => values.get(token)),
        'data',
      ) ?? {};
    return Object.entries(data).some(([key, value]) => (before[key] ?? '') !== value);
  });
}
