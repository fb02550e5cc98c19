import type { SourceLocation } from '../../api/diagnostics.js';
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { Chart } from '../../api/source/chart.js';
import { type Json, type JsonObject, stringAt, valueAt } from '../../base/json.js';
import { parseYamlDocuments } from '../../base/yaml/index.js';
import { fail } from '../build/failure.js';
import type { BuildOptions } from '../build/workspace.js';
import { type ParsedFile, readDocument } from '../parse/parse-file.js';
import type { Get } from './api-server.js';
import { type Capabilities, type ServedApis, apisDefinedBy, canAskAbout, servedApisOf } from './capabilities.js';
import type { ChartContents, ChartInputs } from './contents.js';
import { redactHelmError } from './errors.js';
import { ABOUT_PASSWORDS, isForOwnObject, missedLookups, withoutPasswordChecks } from './lookups.js';
import { helmTemplate } from './program.js';
import { crdApisOf, renderedKindsOf, traitsOf } from './traits.js';

export type { Capabilities };

export interface HelmRequest {
  readonly chart: Chart;
  readonly inputs: ChartInputs;
  readonly values: JsonObject;
  /** Absent if no cluster's are known. The chart then sees the stable built-in APIs. */
  readonly capabilities?: Capabilities;
  readonly isUpgrade: boolean;
  /** The objects that the chart's `lookup` finds. */
  readonly previous: readonly Manifest[];
  /** The chart generated the values in `previous` without finding any objects. */
  readonly followsInstall?: boolean;
  /**
   * Renders offline with Helm's own version and APIs, as earlier hubs did, whose Works a fleet may still run.
   * `capabilities` and `previous` then have no effect.
   */
  readonly usesHelmDefaults?: true;
}

export interface RenderedObject {
  readonly value: Json;
  /** The path of the chart template that produced the object, relative to the chart's folder. */
  readonly template: string;
}

export interface HelmOutput {
  readonly objects: readonly RenderedObject[];
  readonly schemaSkipped: boolean;
  /** What `lookup` did not find, and is not the release's own. */
  readonly missed?: readonly string[];
}

type Rendered = Omit<HelmOutput, 'schemaSkipped'>;
type Attempt = HelmRequest & { readonly skipsPasswordChecks?: true };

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

/** Renders a chart as `helm install` or `helm upgrade` would on a cluster with these capabilities and objects. */
export async function runHelm(request: HelmRequest, options: BuildOptions): Promise<HelmOutput> {
  const { chart, inputs, values } = request;
  const { asksFor, hasRemoteSchema: schemaSkipped } = traitsOf(inputs, values);
  const { version, apis } = servedApisOf(chart, request.capabilities);
  const render = (own: readonly string[]): Promise<Rendered> =>
    renderFor({ version, apis: [...apis, ...own] }, request, options);

  // `helm install` creates the CRDs in `crds/` before it renders. Only the output tells which dependencies are enabled,
  // so assume that all are, and render again if that was wrong.
  const canSeeCrds =
    !chart.skipCRDs && !request.usesHelmDefaults && (asksFor.exact.length > 0 || asksFor.domains !== undefined);
  const assumed = canSeeCrds ? crdApisOf(inputs).filter((api) => !apis.includes(api) && canAskAbout(asksFor, api)) : [];
  const first = await render(assumed);
  const defined = new Set(first.objects.flatMap(({ value }) => apisDefinedBy(value)));
  const own = assumed.filter((api) => defined.has(api));
  return { ...(own.length === assumed.length ? first : await render(own)), schemaSkipped };
}

async function renderFor(
  served: ServedApis,
  request: Attempt,
  options: BuildOptions,
  triesLeft = 2,
): Promise<Rendered> {
  const { chart, inputs, values, previous } = request;
  const kinds = renderedKindsOf(inputs);
  const release = { name: chart.releaseName, namespace: chart.namespace };
  const rendered = [...kinds];
  const gets: Get[] = [];
  const onGet = (get: Get): void => void gets.push(get);
  const cluster = request.usesHelmDefaults ? undefined : { ...served, previous, rendered, onGet };
  const { files } = request.skipsPasswordChecks ? withoutPasswordChecks(inputs) : inputs;
  const outcome = await helmTemplate({ release, cluster, files, values, flags: flagsOf(request) }, options);
  const subject = `Chart ${chart.namespace}/${chart.name}`;
  if ('output' in outcome) return withMissed(objectsOf(outcome.output, subject, inputs.contents), gets, chart);

  const unexpected = unservedKindsIn(outcome.error).filter((api) => !rendered.includes(api));
  for (const api of unexpected) kinds.add(api);
  if (unexpected.length > 0 && triesLeft > 0) return renderFor(served, request, options, triesLeft - 1);
  // A vendor's suffix, as in v1.31.2-eks-7f9249a, counts as a pre-release, which `kubeVersion: ">=1.25.0"` rules out.
  const version = served.version.replace(/-.*/, '');
  if (version !== served.version && outcome.error.startsWith('chart requires kubeVersion'))
    return renderFor({ ...served, version }, request, options);
  const unchecked = await withoutSecretCheck(outcome.error, gets.at(-1), served, request, options);
  if (unchecked) return unchecked;
  if (cluster && outcome.error.startsWith(UNREADABLE)) await blameTemplate(request, options);
  return failWith(outcome.error, subject, request);
}

function failWith(error: string, subject: string, { inputs, values, previous }: HelmRequest): never {
  const [, template = '', line = '1'] = /[\w.-]+\/((?:charts|templates)\/[^\s:)"]+)(?::(\d+))?/.exec(error) ?? [];
  const reason = redactHelmError(error, values, previous);
  return fail(
    locateTemplate(template, inputs.contents, Number(line)),
    'HelmFailed',
    `Helm cannot render ${subject}: ${reason}`,
  );
}

function withMissed(objects: RenderedObject[], gets: readonly Get[], { encrypted = [] }: Chart): Rendered {
  // A name may be an encrypted value.
  const missed = missedLookups(gets, objects, encrypted.length === 0);
  return { objects, ...(missed.length > 0 && { missed }) };
}

/**
 * Many charts refuse to upgrade unless `lookup` finds their passwords, even in an `existingSecret` that is not theirs.
 * The hub cannot show them that one, so it turns the check off. It is still an upgrade, because a chart may run
 * migrations or keep passwords only then. If the Secret is the chart's own, the check is right, and this returns
 * undefined.
 */
async function withoutSecretCheck(
  error: string,
  last: Get | undefined,
  served: ServedApis,
  request: Attempt,
  options: BuildOptions,
): Promise<Rendered | undefined> {
  if (!request.isUpgrade || request.skipsPasswordChecks || last?.kind !== 'Secret' || last.isFound) return undefined;
  if (!ABOUT_PASSWORDS.test(error.replace(/\S+\/templates\/\S+/g, ''))) return undefined;
  // The checks that an install makes still count.
  const install = await renderFor(served, { ...request, isUpgrade: false }, options);
  if (isForOwnObject(last, install.objects)) return undefined;
  return renderFor(served, { ...request, skipsPasswordChecks: true }, options);
}

function flagsOf({ chart, inputs, values, isUpgrade, usesHelmDefaults }: HelmRequest): string[] {
  const offline = [
    ...(chart.kubeVersion === undefined ? [] : [`--kube-version=${chart.kubeVersion}`]),
    ...chart.apiVersions.map((version) => `--api-versions=${version}`),
  ];
  return [
    ...(chart.skipCRDs ? [] : ['--include-crds']),
    ...(chart.disableHooks ? ['--no-hooks'] : []),
    ...(traitsOf(inputs, values).hasRemoteSchema ? ['--skip-schema-validation'] : []),
    ...(isUpgrade ? ['--is-upgrade'] : []),
    ...(usesHelmDefaults ? offline : []),
  ];
}

/** How Helm's error starts if the templates ran, but gave an object that it cannot read. */
const UNREADABLE = 'unable to build kubernetes objects';

/** Helm does not say which object it cannot read. Offline it reads none, so that output can be searched for it. */
async function blameTemplate(request: HelmRequest, options: BuildOptions): Promise<void> {
  const { chart, inputs } = request;
  for (const { value, template } of (await runHelm({ ...request, usesHelmDefaults: true }, options)).objects) {
    const read: ParsedFile = { templates: [], declarations: [], diagnostics: [] };
    readDocument(template, { value, duplicateKeys: [], lineOf: () => 1 }, read);
    const error = read.diagnostics.find(({ code }) => code === 'WrongType' || code === 'MissingField');
    if (!error) continue;
    const message = `In ${template} of Chart ${chart.namespace}/${chart.name}: ${error.message}`;
    fail(locateTemplate(template, inputs.contents), 'HelmFailed', message);
  }
}

function unservedKindsIn(error: string): string[] {
  if (!error.startsWith(UNREADABLE)) return [];
  return [...error.matchAll(/no matches for kind "([^"]+)" in version "([^"]+)"/g)].map(
    ([, kind, apiVersion]) => `${apiVersion}/${kind}`,
  );
}

function objectsOf(output: string, chart: string, contents: ChartContents): RenderedObject[] {
  return output.split(/^(?=---\r?\n# Source: )/m).flatMap((section) => {
    const template = /^# Source: (?:(?!crds\/)[^/\n]+\/)?(.*)$/m.exec(section)?.[1] ?? '';
    const { documents, errors } = parseYamlDocuments(section);
    if (errors[0])
      fail(locateTemplate(template, contents), errors[0].code, `In ${template} of ${chart}: ${errors[0].reason}`);
    return documents
      .filter(({ value }) => !isTest(value) && !isEmptyList(value))
      .map(({ value }) => ({ value, template }));
  });
}

/** Only `helm test` runs these. `--skip-tests` would also leave out an object that is an install hook as well. */
function isTest(value: Json): boolean {
  const events = stringAt(value, 'metadata', 'annotations', 'helm.sh/hook');
  return events?.split(',').every((event) => /^test(-success)?$/i.test(event.trim())) ?? false;
}

/** What a template gives when it ranges over nothing under `items:`. */
const isEmptyList = (value: Json): boolean =>
  valueAt(value, 'items') === null && (stringAt(value, 'kind') ?? '').endsWith('List');
