import { type JsonObject, canonicalJson, stringAt } from '../../../base/json.js';
import { resolvePath } from '../../../source/files/tree.js';
import type { ChartOrigin, Release, ValuesLayer } from '../model.js';
import { globToRegExp } from '../names.js';
import { checkRemoteChart, splitChartUrl } from '../read/context.js';
import type { Fields } from '../read/fields.js';
import { repositoryPath } from '../read/own-url.js';
import { mappingIn } from '../read/repository.js';
import { exactVersion } from '../read/versions.js';
import { mergeLayers, setValue, typedValue } from '../values.js';
import { VARIABLE, type World } from './application-set.js';

/** What the sources of one Application share. */
export interface Setting extends World {
  readonly name: string;
  readonly namespace: string;
  /** For each `ref`, whether that source is this repository as it is checked out. */
  readonly refs: ReadonlyMap<string, boolean>;
}

export function remoteChartOf(
  { context }: Setting,
  source: Fields,
  running: string | undefined,
): ChartOrigin | undefined {
  const url = source.string('repoURL') ?? '';
  const name = source.string('chart');
  // Argo CD takes a URL without a scheme for an OCI registry.
  const whole = url.includes('://') ? url : `oci://${url}`;
  const { repository, chart } =
    name === undefined ? { repository: whole, chart: undefined } : splitChartUrl(whole, name);
  if (!checkRemoteChart(source.skip('path').at('repoURL'), repository, chart)) return undefined;
  if (chart === 'argocd-apps')
    return void source
      .at('chart')
      .hold(
        'makes Applications, and is not in the repository. Export them to the folder with kubectl, and import again.',
      );
  const wanted = {
    chart: chart ?? url.split('/').at(-1) ?? '',
    version: source.text('targetRevision'),
    field: source.at('targetRevision'),
  };
  return {
    repository,
    chart,
    version: exactVersion(context.repository, { ...wanted, running, lookUp: 'argocd app get NAME' }),
  };
}

/** Argo CD fills its build environment into parameters and the names of files. */
function withEnvironment({ name, namespace }: Setting, field: Fields, text: string): string {
  const known = new Map(Object.entries({ $: '$', ARGOCD_APP_NAME: name, ARGOCD_APP_NAMESPACE: namespace }));
  return text.replace(/\$(?:(\$|\w+)|\{(\w+)\})/g, (whole, bare?: string, braced?: string) => {
    const value = known.get(bare ?? braced ?? '');
    // The name is not quoted, because it may be a part of a password.
    if (value === undefined)
      field.hold(
        'has a $NAME, which Argo CD replaces with a variable of its own, or else with nothing. Write the value that runs now in the Chart.',
      );
    return value ?? whole;
  });
}

/** The path in this repository of a file that Helm's options name. `folder` is the chart's, if that is here. */
function fileIn({ refs }: Setting, folder: string | undefined, written: string): string | undefined {
  const [, ref, rest] = /^\$([\w-]+)\/(.*)$/.exec(written) ?? [];
  if (ref !== undefined) return refs.get(ref) ? repositoryPath(rest) : undefined;
  if (folder === undefined || written.includes('://')) return undefined;
  return written.startsWith('/') ? repositoryPath(written) : resolvePath(folder, written);
}

function valueFilesOf(setting: Setting, helm: Fields, folder: string | undefined): ValuesLayer[] {
  const { repository } = setting.context;
  const isOptional = helm.boolean('ignoreMissingValueFiles');
  return helm.strings('valueFiles').flatMap((written, index) => {
    const field = helm.at('valueFiles', index);
    // The helm-secrets plugin decrypts a SOPS file, which the hub does by itself.
    const plain = written.replace(/^secrets(\+[\w-]+)?:\/\/(.*\?)?/, '');
    const ref = /^\$(?!ARGOCD_)[\w-]+\//.exec(plain)?.[0] ?? '';
    const path = fileIn(setting, folder, ref + withEnvironment(setting, field, plain.slice(ref.length)));
    // Helm reads the chart's own values.yaml anyway.
    if (written === 'values.yaml' && index === 0) return [];
    const isKnown = path !== undefined && !VARIABLE.test(path);
    const files = isKnown
      ? repository.paths.filter((each) => each === path || (path.includes('*') && globToRegExp(path).test(each)))
      : [];
    const layers = files.flatMap((file) => {
      const values = repository.mapping(file);
      return values ? [{ file, values }] : [];
    });
    if (layers.length < files.length) field.hold('is not a YAML mapping. Correct it, and import again.');
    else if (files.length === 0 && !(isKnown && isOptional))
      field.hold("is not a file of this repository. Copy it into the source, and list it in the Chart's valuesFiles.");
    return layers;
  });
}

/** `valuesObject` does not merge with `values`: it replaces it. */
function inlineValuesOf(helm: Fields): JsonObject {
  const text = helm.string('values');
  const values = helm.object('valuesObject') ?? mappingIn(text ?? '');
  if (!values) helm.at('values').hold('is not a YAML mapping. Correct it, and import again.');
  return values ?? {};
}

function valuesOf(setting: Setting, helm: Fields, folder: string | undefined): ValuesLayer[] {
  const files = valueFilesOf(setting, helm, folder);
  const parameters = helm.items('parameters').map((field) => {
    const text = withEnvironment(setting, field, field.text('value') ?? '');
    const isString = field.boolean('forceString');
    return { field, isString, value: text.startsWith('${') ? text : typedValue(text, isString) };
  });
  const fromFiles = helm.items('fileParameters').map((field) => {
    const path = fileIn(setting, folder, field.string('path') ?? '');
    return { field, value: path === undefined ? undefined : setting.context.repository.text(path) };
  });
  // Helm applies --set, then --set-string, then --set-file.
  const all = [
    ...parameters.filter(({ isString }) => !isString),
    ...parameters.filter(({ isString }) => isString),
    ...fromFiles,
  ];
  const inline = all.reduce((values, { field, value }) => {
    const result =
      value === undefined ? undefined : setValue(values, field.string('name') ?? '', value, mergeLayers(files));
    if (!result) field.hold("cannot be converted. Set that value in the Chart's values.");
    return result ?? values;
  }, inlineValuesOf(helm));
  return [...files, { values: inline }];
}

export function releaseOf(setting: Setting, source: Fields, origin: ChartOrigin): Release {
  const helm = source.at('helm').skip('version', 'passCredentials', 'skipSchemaValidation', 'skipTests');
  const values = valuesOf(setting, helm, stringAt(origin, 'path'));
  const apiVersions = helm.strings('apiVersions');
  return {
    type: 'release',
    releaseName: helm.string('releaseName') ?? setting.name,
    namespace: helm.string('namespace') ?? setting.namespace,
    origin,
    values,
    substitute: VARIABLE.test(canonicalJson(values.at(-1))),
    spec: {
      skipCRDs: helm.boolean('skipCrds') || undefined,
      kubeVersion: helm.text('kubeVersion'),
      apiVersions: apiVersions.length > 0 ? apiVersions : undefined,
    },
    // Argo CD runs a chart's hooks at every sync, so they can run again.
    isInstalled: false,
  };
}
