// What takes the place of a Chart's encrypted values where there is no key. SOPS does not hide a value's type or its
// length, and those are often enough to tell which of the chart's branches the hub will take.
import { type Json, digest } from '../../../base/json.js';
import { type Scalar, leafAt, mapLeaves } from '../../../base/leaves.js';
import { parseYamlDocuments } from '../../../base/yaml/index.js';
import { unpacked } from '../archive.js';
import type { HelmOutput, HelmRequest } from '../run.js';
import type { EncryptedInput, Plaintexts } from './encrypted-values.js';
import { isAmountField } from './readable-fields.js';

/** Both orders of `eq .Values.architecture "replication"`. */
const COMPARISON = /\b(?:eq|ne) +(?:[$\w.]*\.(\w+) +"([^"\\]+)"|"([^"\\]+)" +[$\w.]*\.(\w+))/g;

export function standInsFor(inputs: readonly EncryptedInput[], request: HelmRequest): Plaintexts {
  const files = [...unpacked(request.inputs.files)];
  const defaults = files.flatMap(([path, content]) => {
    if (!/^[^/]+\/(charts\/[^/]+\/)*values\.yaml$/.test(path)) return [];
    return { chart: path.split('/').at(-2) ?? '', values: parseYamlDocuments(content.toString()).documents[0]?.value };
  });
  const choices = files
    .filter(([path]) => path.includes('/templates/'))
    .flatMap(([, content]) => [...content.toString().matchAll(COMPARISON)])
    .map(([, key, text, otherText, otherKey]) => ({ key: key ?? otherKey, text: text ?? otherText }));
  const candidatesAt = (path: readonly string[]): (Json | undefined)[] => [
    ...defaults.flatMap(({ chart, values }) => [leafAt(values, path), leafAt({ [chart]: values }, path)]),
    ...choices.filter(({ key }) => key === path.at(-1)).map(({ text }) => text),
  ];
  return new Map(
    inputs.map((input) => {
      const madeUp = madeUpFor(input);
      const fits = (value: Json | undefined): value is Scalar =>
        typeof value !== 'object' &&
        typeof value === typeof madeUp &&
        Buffer.byteLength(String(value)) === input.length;
      return [input.token, candidatesAt(input.path).find(fits) ?? madeUp];
    }),
  );
}

function madeUpFor({ token, type, length }: EncryptedInput): Scalar {
  if (type === 'bool') return length === 'true'.length;
  if (type === 'int' || type === 'float') return 10 ** (Math.min(length, 9) - 1);
  // Charts decode some values and print others, so the text is valid base64.
  return btoa(`stand-in-${digest(token).slice(0, 9)}`);
}

/** A made-up text in a field such as `replicas` would make the object look invalid. */
export function withValidAmounts(output: HelmOutput, standIns: Plaintexts): HelmOutput {
  const texts = [...standIns.values()].filter((value) => typeof value === 'string');
  const isMadeUp = (leaf: Scalar, path: readonly string[]): boolean =>
    typeof leaf === 'string' && texts.some((text) => leaf.includes(text)) && isAmountField(path);
  const objects = output.objects.map((object) => ({
    ...object,
    value: mapLeaves(object.value, (leaf, path) => (isMadeUp(leaf, path) ? 1 : leaf)),
  }));
  return { ...output, objects };
}
