import { replaceTokens } from '../../../../src/api/protocol/chart-tokens.js';
import { renderMasked } from '../../../../src/source/helm/masking/index.js';
import { realValuesOf, renderReal } from '../../../../src/source/helm/masking/real-values.js';
import { CHART_YAML } from '../../programs.js';

export const buildOptions = (more = {}): any => ({
  env: process.env,
  timeLimitMs: 60_000,
  outputLimitBytes: 2 ** 24,
  ...more,
});

/** A request to install a chart with this one template. */
export function requestFor(template: string, { files = {}, chart = {}, ...more }: any = {}): any {
  const all = Object.entries<string>({ 'Chart.yaml': CHART_YAML, 'templates/all.yaml': template, ...files });
  return {
    chart: { name: 'web', releaseName: 'web', namespace: 'apps', apiVersions: [], ...chart },
    inputs: { contents: new Map(), files: new Map(all.map(([path, text]) => [`chart/${path}`, Buffer.from(text)])) },
    values: {},
    isUpgrade: false,
    previous: [],
    ...more,
  };
}

export const mask = (request, options = buildOptions()) => renderMasked(request, options);

export const upgradeOf = (request, previous) => ({ ...request, isUpgrade: true, previous });
export const manifestsOf = ({ objects }) => objects.map(({ value }) => value);
export const objectIn = (output, name) => manifestsOf(output).find(({ metadata }) => metadata.name === name);

/** The fields that have a token, as `name/pointer`. */
export const fieldsOf = (output, test = (field): unknown => field) =>
  (output.masked?.fields ?? [])
    .filter(test)
    .map(({ object, pointer }) => output.objects[object].value.metadata.name + pointer)
    .sort();

/** The masked output with one cluster's real values. */
export async function filled(output, request, options = buildOptions()) {
  const real: any = realValuesOf(output, await renderReal(request, options));
  if (real.problem) throw new Error(real.problem);
  return { objects: manifestsOf(output).map((each) => ({ value: replaceTokens(each, (t) => real.values.get(t)) })) };
}

export const configMap = (name: string, data: Record<string, string>) =>
  `---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n${Object.entries(data)
    .map(([key, value]) => `  ${key}: ${value}\n`)
    .join('')}`;
