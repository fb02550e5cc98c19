import { setTimeout as delay } from 'node:timers/promises';
import { describeResource } from '../../../api/kubernetes/identity.js';
import { formatPath } from '../../../api/source/schemas/check.js';
import { type Json, canonicalJson, digest, stringAt } from '../../../base/json.js';
import type { YamlPath } from '../../../base/yaml/index.js';
import { fail } from '../../build/failure.js';
import type { BuildOptions } from '../../build/workspace.js';
import type { ChartContents } from '../contents.js';
import { type HelmRequest, type RenderedObject, locateTemplate, runHelm } from '../run.js';
import { traitsOf } from '../traits.js';
import type { MaskedOutput } from './masked-output.js';

/**
 * Renders a chart. Helm runs twice, and differing output is an error: a random or time-based value would change the
 * Works each time the hub restarts.
 */
export async function renderMasked(request: HelmRequest, options: BuildOptions): Promise<MaskedOutput> {
  const { chart, inputs, values } = request;
  const first = await runHelm(request, options);
  // Wait a second, or both runs could print the same time and hide the difference.
  if (traitsOf(inputs, values).readsClock) await delay(1000);
  const second = await runHelm(request, options);
  compare(first.objects, second.objects, `Chart ${chart.namespace}/${chart.name}`, inputs.contents);
  return first;
}

function compare(
  first: readonly RenderedObject[],
  second: readonly RenderedObject[],
  chart: string,
  contents: ChartContents,
): void {
  const alone = (objects: readonly RenderedObject[], others: readonly RenderedObject[]): RenderedObject | undefined => {
    const known = new Set(others.map(({ value }) => digest(value)));
    return objects.find(({ value }) => !known.has(digest(value)));
  };
  const [one, other] = [alone(first, second), alone(second, first)];
  const changed = one ?? other;
  if (!changed) return;
  const field = formatPath(firstDifference(one?.value, other?.value)) || 'The presence';
  const object = describeResource({
    kind: stringAt(changed.value, 'kind') ?? 'an object',
    name: stringAt(changed.value, 'metadata', 'name') ?? '',
  });
  const message = `${field} of ${object} (${changed.template}) differs between two renders of ${chart}. The template generates a random value or reads the clock. Give it a fixed value.`;
  fail(locateTemplate(changed.template, contents), 'UnstableOutput', message);
}

function firstDifference(a: Json | undefined, b: Json | undefined): YamlPath {
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return [];
  const [left, right] = [new Map(Object.entries(a)), new Map(Object.entries(b))];
  const key = [...left.keys(), ...right.keys()].find(
    (each) => canonicalJson(left.get(each)) !== canonicalJson(right.get(each)),
  );
  return key === undefined
    ? []
    : [Array.isArray(a) ? Number(key) : key, ...firstDifference(left.get(key), right.get(key))];
}
