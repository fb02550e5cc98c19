import type { Manifest } from '../../../api/kubernetes/identity.js';
import { parsePointer } from '../../../api/kubernetes/ignored-fields.js';
import type { Token } from '../../../api/protocol/secrets.js';
import { type Json, digest } from '../../../base/json.js';
import { leafAt } from '../../../base/leaves.js';
import { fail } from '../../build/failure.js';
import type { BuildOptions } from '../../build/workspace.js';
import type { HelmOutput, HelmRequest, RenderedObject } from '../run.js';
import { withPlaintexts } from './encrypted-values.js';
import type { MaskedOutput } from './masked-output.js';
import { counterpartsIn, describeObject, folded, namedAs } from './objects.js';
import { fieldFinder } from './previous.js';
import { Renderer } from './renderer.js';

/** Each token's value as the API server gets it, so base64 in a Secret's `data`. A problem quotes no value. */
export type RealValues = { readonly values: ReadonlyMap<Token, Json> } | { readonly problem: string };

export interface RealOutput extends HelmOutput {
  /** A digest of the decrypted values. Guesses can be tested against it, so it must be stored only encrypted. */
  readonly valuesDigest: string;
}

/** Renders a chart for one cluster, with real generated and decrypted values. `previous` must hold real objects. */
export async function renderReal(request: HelmRequest, options: BuildOptions): Promise<RealOutput> {
  const [file] = request.chart.encrypted ?? [];
  if (file && !options.decrypter)
    fail(file, 'MissingAgeKey', 'The SOPS file cannot be decrypted. Start the hub with --age-key-file.');
  const renderer = await Renderer.open(request, options);
  return { ...(await renderer.render({})), valuesDigest: digest(withPlaintexts(request, renderer.plaintexts).values) };
}

/**
 * Finds the value of each token of a masked render in a real render of the same chart and values. A chart may leave out
 * an object because it has found it in `previous`, which then gives the values.
 */
export function realValuesOf(
  { objects, masked }: MaskedOutput,
  real: HelmOutput,
  previous: readonly Manifest[] = [],
): RealValues {
  const findPrevious = fieldFinder(previous.map((value) => ({ value, template: '' })));
  // An object with a random name has a stable one in the masked render, and values that mention it must use that.
  const counterparts = counterpartsIn(objects, namedAs(objects, real.objects).objects.map(folded));
  const values = new Map<Token, Json>();
  for (const { token, object, pointer } of masked?.fields ?? []) {
    const [own, counterpart, path] = [objects[object] as RenderedObject, counterparts[object], parsePointer(pointer)];
    const value = counterpart ? leafAt(counterpart.value, path) : findPrevious(own.value, path);
    if (value === undefined)
      return { problem: `With this cluster's values, the chart renders no ${pointer} in ${describeObject(own)}` };
    values.set(token, value);
  }
  return { values };
}
