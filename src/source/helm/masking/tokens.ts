import { hash } from 'node:crypto';
import { formatPointer } from '../../../api/kubernetes/ignored-fields.js';
import { type TokenSort, chartTokenFor, isSecretData } from '../../../api/protocol/chart-tokens.js';
import { groupBy } from '../../../base/collections.js';
import { type Json, compareText, digest, stringAt } from '../../../base/json.js';
import { mapLeaves } from '../../../base/leaves.js';
import { type HelmRequest, type RenderedObject, settingsOf } from '../run.js';
import { type Place, keyOfPlace } from './differences.js';
import type { Masked } from './masked-output.js';
import { folded, kindOf, nameOf } from './objects.js';

/** A field that gets a token. */
export interface Hidden extends Place {
  readonly sort: TokenSort;
  /** See `ChartTokenParts`. */
  readonly content: string;
  readonly isRenewed: boolean;
}

/** `valuesHash` stands for the release's values, and gives none of them away. */
export function withTokens(
  objects: readonly RenderedObject[],
  hidden: readonly Hidden[],
  { chart, inputs, previous }: HelmRequest,
  valuesHash: string,
): { objects: RenderedObject[]; masked: Masked } {
  const byObject = groupBy(hidden, ({ object }) => object);
  const filled = (textOf: (field: Hidden) => string): RenderedObject[] =>
    objects.map((object, index) => {
      const fields = new Map(byObject.get(index)?.map((field) => [keyOfPlace(field), field]));
      if (fields.size === 0) return object;
      const value = mapLeaves(folded(object).value, (leaf, path) => {
        const field = fields.get(keyOfPlace({ object: index, path }));
        if (!field) return leaf;
        return isSecretData(object.value, path) ? Buffer.from(textOf(field)).toString('base64') : textOf(field);
      });
      return { ...object, value };
    });

  const files = [...inputs.files].map(([path, bytes]) => `${path} ${hash('sha256', bytes)}`).sort(compareText);
  const output = filled(({ sort, content }) => sort + content).map(({ value }) => digest(value));
  const release = { ...settingsOf(chart), name: chart.name };
  const valuesId = digest([files, release, valuesHash, output.sort(compareText)]);

  const names = namesOf(objects.map(({ value }) => value));
  const tokenOf = ({ sort, content, object, path }: Hidden): string =>
    chartTokenFor({ sort, content, valuesId, field: digest([names[object], path]) });
  const fields = hidden.map((field) => ({
    token: tokenOf(field),
    sort: field.sort,
    object: field.object,
    pointer: formatPointer(field.path),
    ...(field.isRenewed && { isRenewed: true }),
  }));
  return { objects: filled(tokenOf), masked: { valuesId, fields, ...(previous.length > 0 && { hadPrevious: true }) } };
}

/** A chart can define one object several times, so each name says which definition it is. */
function namesOf(objects: readonly Json[]): string[] {
  const seen = new Map<string, number>();
  return objects.map((value) => {
    const name = [kindOf(value), stringAt(value, 'metadata', 'namespace'), nameOf(value)].join('/');
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return `${name}/${seen.get(name)}`;
  });
}
