import type { SourceLocation } from '../../api/diagnostics.js';
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { Chart } from '../../api/source/chart.js';
import type { ApiEnablement } from '../../api/source/cluster.js';
import type { Json, JsonObject } from '../../base/json.js';
import { parseYamlDocuments, stringifyYaml } from '../../base/yaml/index.js';
import { fail } from '../build/failure.js';
import { scalarsIn, redactStderr } from '../build/stderr.js';
import { type BuildOptions, Workspace } from '../build/workspace.js';
import type { ChartContents, ChartInputs } from './contents.js';
import { traitsOf } from './traits.js';

/** What a cluster tells a chart about itself. */
export interface Capabilities {
  readonly kubernetesVersion: string;
  readonly apis: readonly ApiEnablement[];
}

export interface HelmRequest {
  readonly chart: Chart;
  readonly inputs: ChartInputs;
  readonly values: JsonObject;
  /** Absent if no cluster's are known. The chart then sees the stable built-in APIs. */
  readonly capabilities?: Capabilities;
  readonly isUpgrade: boolean;
  /** The objects that the chart's `lookup` finds. */
  readonly previous: readonly Manifest[];
}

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

/** The fields of a Chart that Helm's output depends on, besides its contents and values. For cache keys. */
export function settingsOf({
  releaseName,
  namespace,
  kubeVersion,
  apiVersions,
  disableHooks,
  skipCRDs,
}: Chart): object {
  return { releaseName, namespace, kubeVersion, apiVersions, disableHooks, skipCRDs };
}

/** Runs `helm template` once. */
export async function runHelm(request: HelmRequest, options: BuildOptions): Promise<HelmOutput> {
  const { inputs, values } = request;
  const { name, namespace, kubeVersion, apiVersions, disableHooks, releaseName, skipCRDs } = request.chart;
  const { contents, files } = inputs;
  const chart = `Chart ${namespace}/${name}`;
  const schemaSkipped = traitsOf(inputs, values).hasRemoteSchema;
  const args = [
    'template',
    `--namespace=${namespace}`,
    '--values=values.yaml',
    ...(skipCRDs ? [] : ['--include-crds']),
    ...(kubeVersion === undefined ? [] : [`--kube-version=${kubeVersion}`]),
    ...apiVersions.map((version) => `--api-versions=${version}`),
    ...(disableHooks ? ['--no-hooks'] : []),
    ...(schemaSkipped ? ['--skip-schema-validation'] : []),
    ...['--', releaseName, files.has('chart.tgz') ? './chart.tgz' : './chart'],
  ];
  const outcome = await Workspace.use(options, async (workspace) => {
    for (const [path, content] of files) await workspace.write(path, content);
    await workspace.write('values.yaml', stringifyYaml(values));
    return workspace.run('helm', args);
  });
  if ('output' in outcome) return { objects: objectsOf(outcome.output, chart, contents), schemaSkipped };
  const [, template = '', line = '1'] =
    /[\w.-]+\/((?:charts|templates)\/[^\s:)"]+)(?::(\d+))?/.exec(outcome.stderr) ?? [];
  const reason = redactStderr(outcome.stderr, scalarsIn(values));
  return fail(locateTemplate(template, contents, Number(line)), 'HelmFailed', `Helm cannot render ${chart}: ${reason}`);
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
