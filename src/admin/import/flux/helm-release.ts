import { hash } from 'node:crypto';
import { SOPS_START } from '../../../api/protocol/secrets.js';
import { type JsonObject, objectsAt, stringAt } from '../../../base/json.js';
import { shortList } from '../../../base/words.js';
import type { App, ChartOrigin, PostRenderer, Release, ValuesLayer } from '../model.js';
import {
  type Context,
  NEEDS_CREDENTIALS,
  NO_IMPERSONATION,
  checkRemoteChart,
  fieldsOf,
  pathRules,
  splitChartUrl,
} from '../read/context.js';
import { entriesOf } from '../read/entries.js';
import type { Fields } from '../read/fields.js';
import { repositoryPath } from '../read/own-url.js';
import { mappingIn, nameOf } from '../read/repository.js';
import { exactVersion } from '../read/versions.js';
import { named } from '../targets.js';
import { mergeLayers, setValue, typedValue } from '../values.js';
import { type Applied, idOf, namespaceOf, referenceIn, reportPlainSecret } from './cluster-objects.js';
import type { Cluster } from './kustomization.js';

const MAX_RELEASE_NAME = 53;

export function releaseNameOf(name: string, targetNamespace?: string, written?: string): string {
  const whole = written ?? (targetNamespace ? `${targetNamespace}-${name}` : name);
  return whole.length <= MAX_RELEASE_NAME ? whole : `${whole.slice(0, 40)}-${hash('sha256', whole).slice(0, 12)}`;
}

/** Reads the fields that a HelmRepository and an OCIRepository share, lets `read` read the rest, and finishes. */
function fromRepository(
  { context, objects }: Cluster,
  id: string,
  reference: Fields,
  read: (spec: Fields, url: string) => ChartOrigin | undefined,
): ChartOrigin | undefined {
  const source = objects.get(id);
  if (!source)
    return void reference.hold(
      'is not applied to this cluster from this repository, so the release was left out. Write its Chart by hand.',
    );
  const fields = fieldsOf(context, source);
  const spec = fields.at('spec').skip('interval', 'timeout', 'type', 'layerSelector', 'passCredentials');
  spec.reportIfSet({ secretRef: NEEDS_CREDENTIALS, serviceAccountName: NEEDS_CREDENTIALS });
  spec.reportIfSet({ verify: "was not converted: gitmada does not check a chart's signature." });
  if ((spec.string('provider') ?? 'generic') !== 'generic') spec.at('provider').report(NEEDS_CREDENTIALS);
  const origin = read(spec, spec.string('url') ?? '');
  const isPlain = spec.boolean('insecure');
  fields.finish();
  reference.holds.push(...fields.holds, ...source.holds);
  return origin && isPlain ? { ...origin, plainHttp: true } : origin;
}

function runningVersion(release: JsonObject): string | undefined {
  const version = stringAt(objectsAt(release, 'status', 'history')[0], 'chartVersion');
  return version ?? stringAt(release, 'status', 'lastAppliedRevision');
}

const LOOK_UP = 'flux get helmreleases -A';

function fromOciRepository(
  cluster: Cluster,
  id: string,
  reference: Fields,
  release: JsonObject,
): ChartOrigin | undefined {
  return fromRepository(cluster, id, reference, (spec, url) => {
    if (!checkRemoteChart(spec.at('url'), url, undefined)) return undefined;
    const ref = spec.at('ref');
    const [range, tag] = [ref.text('semver'), ref.text('tag')?.replace('_', '+')];
    if (ref.has('digest'))
      ref.at('digest').report('was not converted: a Chart names a version. Check that the tag has this digest.');
    const version = exactVersion(cluster.context.repository, {
      chart: url.split('/').at(-1) ?? '',
      version: range ?? tag,
      field: ref.at(range === undefined ? 'tag' : 'semver'),
      // Flux adds the artifact's digest to the version as build metadata.
      running: runningVersion(release)?.replace(/\+[\da-f]{12}$/, ''),
      lookUp: LOOK_UP,
    });
    return { repository: url, version };
  });
}

/** Reads the `spec` of a HelmChart, or of a HelmRelease's template for one. */
function fromChartSpec(
  cluster: Cluster,
  spec: Fields,
  owner: JsonObject,
  release: JsonObject,
): ChartOrigin | undefined {
  const reference = spec.skip('interval').at('sourceRef');
  const id = referenceIn(reference, owner);
  const name = spec.string('chart') ?? '';
  if (!id.startsWith('HelmRepository/')) {
    const path = cluster.sources.resolve(id, name, reference);
    spec.skip('version');
    return path === undefined ? undefined : { path };
  }
  return fromRepository(cluster, id, reference, (source, url) => {
    const { repository, chart } = splitChartUrl(url, name);
    if (!checkRemoteChart(source.at('url'), repository, chart)) return undefined;
    const wanted = { chart, version: spec.text('version'), field: spec.at('version') };
    const version = exactVersion(cluster.context.repository, {
      ...wanted,
      running: runningVersion(release),
      lookUp: LOOK_UP,
    });
    return { repository, chart, version };
  });
}

/** A chart's `valuesFiles` replace its values.yaml. Listed after it, they give the same only if it is among them. */
function chartValuesFiles(
  { context: { repository } }: Cluster,
  spec: Fields,
  origin: ChartOrigin | undefined,
): ValuesLayer[] {
  const paths = spec.strings('valuesFiles').map((path) => repositoryPath(path) ?? path);
  const isOptional = spec.boolean('ignoreMissingValuesFiles');
  if (paths.length === 0) return [];
  const defaults = origin && 'path' in origin ? repositoryPath(`${origin.path}/values.yaml`) : undefined;
  const layers = paths.flatMap((file) => {
    const values = repository.mapping(file);
    return values ? [{ file, values }] : [];
  });
  if (defaults === undefined || (layers.length < paths.length && !isOptional))
    spec
      .at('valuesFiles')
      .hold("are not all in this repository. Copy them into the source, and list them in the Chart's valuesFiles.");
  else if (!paths.includes(defaults))
    spec
      .at('valuesFiles')
      .report("replaced the chart's values.yaml, and are now merged over it. Check the defaults that they lack.");
  return defaults === undefined ? [] : layers.filter(({ file }, index) => index > 0 || file !== defaults);
}

function chartOf(
  cluster: Cluster,
  spec: Fields,
  release: JsonObject,
): { origin?: ChartOrigin; files: ValuesLayer[]; hadVersionSuffix?: boolean } {
  const read = (chart: Fields, owner: JsonObject): ReturnType<typeof chartOf> => {
    const origin = fromChartSpec(cluster, chart, owner, release);
    const hadVersionSuffix = chart.string('reconcileStrategy') === 'Revision' && origin && 'path' in origin;
    return { origin, files: chartValuesFiles(cluster, chart, origin), hadVersionSuffix };
  };
  if (!spec.has('chartRef')) return read(spec.at('chart').skip('metadata').at('spec'), release);
  const reference = spec.at('chartRef');
  const id = referenceIn(reference, release);
  if (id.startsWith('ExternalArtifact/')) {
    const path = cluster.sources.resolve(id, '', reference);
    return { origin: path === undefined ? undefined : { path }, files: [] };
  }
  const helmChart = id.startsWith('HelmChart/') ? cluster.objects.get(id) : undefined;
  if (!helmChart)
    return { origin: fromOciRepository(cluster, id, reference, release), files: [], hadVersionSuffix: true };
  const fields = fieldsOf(cluster.context, helmChart);
  const chart = read(fields.at('spec'), helmChart.value);
  fields.finish();
  spec.holds.push(...fields.holds, ...helmChart.holds);
  return chart;
}

/** The text that a `valuesFrom` entry stands for. If it is not at hand, the reason is listed. */
function referencedText(
  { objects }: Cluster,
  reference: Fields,
  release: JsonObject,
): { text: string; holder: Applied } | undefined {
  const holder = objects.get(referenceIn(reference, release));
  const text = holder && entriesOf(holder.value).get(reference.string('valuesKey') ?? 'values.yaml');
  const isOptional = reference.boolean('optional');
  reference.holds.push(...(holder?.holds ?? []));
  if (holder && typeof text === 'string') return { text, holder };
  if (text === null)
    reference.hold(
      "is encrypted. Put those values in a values file, encrypt it with SOPS, and list it in the Chart's valuesFiles.",
    );
  else if (isOptional)
    reference.report('is not in the repository, and was taken to be absent. Check that the clusters lack it too.');
  else
    reference.hold(
      "is not in the repository. Put those values in a file, encrypted with SOPS if they are secret, and list it in the Chart's valuesFiles.",
    );
  return undefined;
}

/** Flux merges `valuesFrom` in order and then `values`, but an entry with a `targetPath` beats both. */
function valuesOf(cluster: Cluster, spec: Fields, release: JsonObject): ValuesLayer[] {
  const { repository } = cluster.context;
  const layers: ValuesLayer[] = [];
  const settings: { reference: Fields; name: string; text: string }[] = [];
  for (const reference of spec.items('valuesFrom')) {
    const name = reference.string('targetPath');
    const found = referencedText(cluster, reference, release);
    if (!found) continue;
    const { text, holder } = found;
    const values = mappingIn(text);
    if (!text.includes(SOPS_START)) reportPlainSecret(reference, holder.value, "in the Chart's values");
    const file = holder.files.find((path) => repository.text(path) === text);
    if (text.includes(SOPS_START) && (name !== undefined || file === undefined))
      reference.hold(
        "is encrypted. Put those values in a values file, encrypt it with SOPS, and list it in the Chart's valuesFiles.",
      );
    else if (name !== undefined) settings.push({ reference, name, text });
    else if (values) layers.push(file === undefined ? { values } : { file, values });
    else reference.hold('does not hold a YAML mapping. Correct it, and import again.');
  }
  const inline = settings.reduce(
    (values, { reference, name, text }) => {
      const quoted = /^(["'])([^]*)\1$/.exec(text)?.[2];
      const result = setValue(values, name, quoted ?? typedValue(text), mergeLayers(layers));
      if (!result) reference.at('targetPath').hold("cannot be converted. Set that value in the Chart's values.");
      return result ?? values;
    },
    spec.object('values') ?? {},
  );
  return [...layers, { values: inline }];
}

function postRenderersOf(spec: Fields): PostRenderer[] {
  const renderers = spec
    .items('postRenderers')
    .map((item) => ({ fields: item.object('kustomize') ?? {}, place: item.place }));
  const common = spec.at('commonMetadata');
  const metadata = { labels: common.object('labels'), annotations: common.object('annotations') };
  if (!metadata.labels && !metadata.annotations) return renderers;
  const patch = JSON.stringify({ apiVersion: 'v1', kind: 'Any', metadata: { name: 'any', ...metadata } });
  return [...renderers, { fields: { patches: [{ patch, target: { name: '.*' } }] }, place: common.place }];
}

/** How Helm is run makes no difference to the objects. gitmada retries until they are applied, and waits for health. */
const HOW_TO_RUN = [
  'timeout',
  'strategy',
  'remediation',
  'disableWait',
  'disableWaitForJobs',
  'cleanupOnFail',
  'serverSideApply',
  'disableOpenAPIValidation',
  'disableSchemaValidation',
  'disableTakeOwnership',
  'replace',
  'createNamespace',
];

function chartSpecOf(spec: Fields): JsonObject {
  const [install, upgrade] = [
    spec.at('install').skip(...HOW_TO_RUN),
    spec.at('upgrade').skip(...HOW_TO_RUN, 'crds', 'force'),
  ];
  spec.skip(
    'interval',
    'timeout',
    'maxHistory',
    'storageNamespace',
    'persistentClient',
    'rollback',
    'uninstall',
    'waitStrategy',
  );
  spec.reportIfSet({
    serviceAccountName: NO_IMPERSONATION,
    healthCheckExprs: 'were not converted. Write a Lua health rule for each kind that needs one.',
  });
  spec
    .at('test')
    .skip('timeout', 'ignoreFailures', 'filters')
    .reportIfSet({ enable: "was not converted: gitmada does not run a chart's tests." });
  const [onInstall, onUpgrade] = [install.boolean('disableHooks'), upgrade.boolean('disableHooks')];
  const skipsCrds = [install.string('crds') === 'Skip', install.boolean('skipCRDs')].includes(true);
  if (onInstall && !onUpgrade)
    install.at('disableHooks').report("was not converted: a Chart's disableHooks covers upgrades too.");
  if (onUpgrade && !onInstall)
    upgrade
      .at('disableHooks')
      .report("became the Chart's disableHooks, which covers installs too. Check that a new cluster needs no hook.");
  return { disableHooks: onUpgrade || undefined, skipCRDs: skipsCrds || undefined };
}

/** Undefined if the chart cannot be named. The caller reads `dependsOn`, and finishes `fields`. */
export function convertRelease(cluster: Cluster, fields: Fields, { value, holds }: Applied): App | undefined {
  const spec = fields.at('spec');
  if (spec.has('kubeConfig'))
    return void spec
      .at('kubeConfig')
      .hold('deploys to another cluster, so the release was left out. Write a Chart for that cluster by hand.');
  const { origin, files, hadVersionSuffix } = chartOf(cluster, spec, value);
  if (!origin) return undefined;
  const targetNamespace = spec.string('targetNamespace');
  const content: Release = {
    type: 'release',
    releaseName: releaseNameOf(nameOf(value), targetNamespace, spec.string('releaseName')),
    namespace: targetNamespace ?? namespaceOf(value),
    origin,
    values: [...files, ...valuesOf(cluster, spec, value)],
    spec: chartSpecOf(spec),
    isInstalled: true,
    hadVersionSuffix,
    postRenderers: postRenderersOf(spec),
  };
  return {
    id: idOf(value),
    name: nameOf(value),
    variant: cluster.name,
    place: fields.place,
    target: named(cluster.name),
    content,
    after: [],
    ignore: pathRules(spec.at('driftDetection').skip('mode').items('ignore')),
    suspended: spec.boolean('suspend'),
    holds: [...fields.holds, ...holds],
  };
}

/** One item for all releases, since some repositories take every chart from an OCIRepository. */
export function reportVersionSuffixes({ findings }: Context, apps: readonly App[]): void {
  const affected = apps.filter(({ content }) => content.type === 'release' && content.hadVersionSuffix);
  const names = [...new Set(affected.map(({ name }) => name))];
  if (affected[0])
    findings.add(
      affected[0].place,
      `Flux adds a suffix to the chart version of ${shortList(names, 5)}, and gitmada does not. Pods that have the version in a label are replaced once, at the adoption. Check the dry run for them.`,
    );
}
