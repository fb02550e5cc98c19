import { setTimeout as delay } from 'node:timers/promises';
import type { SourceLocation } from '../../api/diagnostics.js';
import { describeResource } from '../../api/kubernetes/identity.js';
import type { Chart } from '../../api/source/chart.js';
import { formatPath } from '../../api/source/schemas/check.js';
import { type Json, type JsonObject, canonicalJson, digest, stringAt } from '../../base/json.js';
import { type YamlPath, parseYamlDocuments, stringifyYaml } from '../../base/yaml/index.js';
import { fail } from '../build/failure.js';
import { scalarsIn, redactStderr } from '../build/stderr.js';
import { type BuildOptions, Workspace } from '../build/workspace.js';
import { type ChartContents, refersOutside, textsIn } from './contents.js';

export interface RenderedObject {
  readonly value: Json;
  /** The path of the chart template that produced the object, relative to the chart's folder. */
  readonly template: string;
}

export interface HelmOutput {
  readonly objects: readonly RenderedObject[];
  readonly schemaSkipped: boolean;
}

/** The source location of a chart template. Undefined if the template came from an archive. */
export function locateTemplate(template: string, contents: ChartContents, line = 1): SourceLocation | undefined {
  const file = contents.get(`chart/${template}`);
  return file && 'path' in file ? { file: file.path, line } : undefined;
}

/**
 * Renders a chart with `helm template`. Helm runs twice, and differing output is an error: a random or time-based value
 * would change the Works each time the hub restarts.
 */
export async function renderChart(
  { name, namespace, kubeVersion, apiVersions, disableHooks }: Chart,
  values: JsonObject,
  { contents, files }: { readonly contents: ChartContents; readonly files: ReadonlyMap<string, Buffer> },
  options: BuildOptions,
): Promise<HelmOutput> {
  const chart = `Chart ${namespace}/${name}`;
  let [schemaSkipped, readsClock] = [false, false];
  for (const text of textsIn(files.values())) {
    schemaSkipped ||= refersOutside(text);
    readsClock ||= /\{\{[^{}]*\bnow\b/.test(text);
  }
  const args = [
    'template',
    `--namespace=${namespace}`,
    '--values=values.yaml',
    '--include-crds',
    ...(kubeVersion === undefined ? [] : [`--kube-version=${kubeVersion}`]),
    ...apiVersions.map((version) => `--api-versions=${version}`),
    ...(disableHooks ? ['--no-hooks'] : []),
    ...(schemaSkipped ? ['--skip-schema-validation'] : []),
    ...['--', name, files.has('chart.tgz') ? './chart.tgz' : './chart'],
  ];
  const [first, second] = await Workspace.use(options, async (workspace) => {
    for (const [path, content] of files) await workspace.write(path, content);
    await workspace.write('values.yaml', stringifyYaml(values));
    const run = async (): Promise<string> => {
      const outcome = await workspace.run('helm', args);
      if ('output' in outcome) return outcome.output;
      const [, template = '', line = '1'] =
        /[\w.-]+\/((?:charts|templates)\/[^\s:)"]+)(?::(\d+))?/.exec(outcome.stderr) ?? [];
      const reason = redactStderr(outcome.stderr, scalarsIn(values));
      return fail(
        locateTemplate(template, contents, Number(line)),
        'HelmFailed',
        `Helm cannot render ${chart}: ${reason}`,
      );
    };
    const output = await run();
    // The chart calls `now`. Wait a second, or both runs could print the same time and hide the difference.
    if (readsClock) await delay(1000);
    return [output, await run()] as const;
  });
  const objects = objectsOf(first, chart, contents);
  if (first !== second) compare(objects, objectsOf(second, chart, contents), chart, contents);
  return { objects, schemaSkipped };
}

function objectsOf(output: string, chart: string, contents: ChartContents): RenderedObject[] {
  return output.split(/^(?=---\r?\n# Source: )/m).flatMap((section) => {
    const template = /^# Source: (?:(?!crds\/)[^/\n]+\/)?(.*)$/m.exec(section)?.[1] ?? '';
    const { documents, errors } = parseYamlDocuments(section);
    if (errors[0])
      fail(locateTemplate(template, contents), errors[0].code, `In ${template} of ${chart}: ${errors[0].reason}`);
    return documents.map(({ value }) => ({ value, template }));
  });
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
