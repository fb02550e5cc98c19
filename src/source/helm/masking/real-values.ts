import { parsePointer } from '../../../api/kubernetes/ignored-fields.js';
import type { Token } from '../../../api/protocol/secrets.js';
import type { Json } from '../../../base/json.js';
import { leafAt } from '../../../base/leaves.js';
import type { BuildOptions } from '../../build/workspace.js';
import { type HelmOutput, type HelmRequest, runHelm } from '../run.js';
import type { MaskedOutput } from './masked-output.js';
import { counterpartsIn, describeObject, folded, nameOf, withNamesReplaced } from './objects.js';

/** Each token's value as the API server gets it, so base64 in a Secret's `data`. A problem quotes no value. */
export type RealValues = { readonly values: ReadonlyMap<Token, Json> } | { readonly problem: string };

/** Renders a chart for one cluster, with real generated and decrypted values. `previous` must hold real objects. */
export function renderReal(request: HelmRequest, options: BuildOptions): Promise<HelmOutput> {
  return runHelm(request, options);
}

/** Finds the value of each token of a masked render in a real render of the same chart and values. */
export function realValuesOf({ objects, masked }: MaskedOutput, real: HelmOutput): RealValues {
  const counterparts = counterpartsIn(objects, real.objects);
  // An object with a random name has a stable one in the masked render, and values that mention it must use that.
  const names = new Map(
    objects.flatMap(({ value }, index): [string, string][] => {
      const name = nameOf(counterparts[index]?.value ?? value);
      return name === '' || name === nameOf(value) ? [] : [[name, nameOf(value)]];
    }),
  );
  const renamed = counterparts.map((object) => object && withNamesReplaced(folded(object), names));
  const values = new Map<Token, Json>();
  for (const { token, object, pointer } of masked?.fields ?? []) {
    const value = leafAt(renamed[object]?.value, parsePointer(pointer));
    const ours = objects[object];
    if (value !== undefined) values.set(token, value);
    else
      return {
        problem: `With this cluster's values, the chart renders no ${pointer} in ${ours && describeObject(ours)}`,
      };
  }
  return { values };
}
