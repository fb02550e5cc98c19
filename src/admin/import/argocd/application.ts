import { posix } from 'node:path';
import { SYNC_WAVE } from '../../../api/kubernetes/depends-on.js';
import { ARGO_HOOK, listedIn } from '../../../api/kubernetes/foreign-hooks.js';
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../../api/kubernetes/keep-marks.js';
import { type JsonObject, canonicalJson, isObject, objectAt, stringAt, valueAt } from '../../../base/json.js';
import { BuildError } from '../../../source/build/failure.js';
import { mergeValues } from '../../../source/helm/values.js';
import type { App, IgnoreRule, Manifests, Release } from '../model.js';
import { escapeRegExp } from '../names.js';
import { belongsToTool, keptNamespace, subjectOf } from '../read/context.js';
import { Fields, type Located } from '../read/fields.js';
import { OTHER_REPOSITORY, OTHER_REVISION, repositoryPath } from '../read/own-url.js';
import { attempt, reasonOf } from '../read/programs.js';
import { nameOf } from '../read/repository.js';
import { type Target, named, namesOf } from '../targets.js';
import { mergeLayers } from '../values.js';
import { type Application, VARIABLE, type World } from './application-set.js';
import { EXPORT_CLUSTERS } from './generators.js';
import { type Setting, releaseOf, remoteChartOf } from './helm.js';
import { directoryOf, kustomizationOf } from './manifests.js';

/** What one source deploys, and the objects of Argo CD's own among it. */
export interface Deployed {
  readonly content: Manifests | Release;
  readonly children: readonly Located[];
}

const PHASES: Record<string, string> = {
  'pre-install': 'PreSync',
  'pre-upgrade': 'PreSync',
  'post-install': 'PostSync',
  'post-upgrade': 'PostSync',
};

/** Argo CD runs Helm's hooks as its own even outside a chart, where gitmada knows only Argo CD's annotations. */
function withSyncHook(object: Manifest): Manifest {
  const { annotations = {} } = object.metadata;
  const phases = new Set(listedIn(object, 'helm.sh/hook').flatMap((event) => PHASES[event] ?? []));
  if (phases.size === 0 || annotations[ARGO_HOOK] !== undefined) return object;
  const weight = annotations['helm.sh/hook-weight'];
  const added = { [ARGO_HOOK]: [...phases].join(), ...(weight !== undefined && { [SYNC_WAVE]: weight }) };
  return { ...object, metadata: { ...object.metadata, annotations: { ...added, ...annotations } } };
}

function splitOff({ context, parentFolders }: World, content: Manifests, source: Fields): Deployed {
  const own = content.objects.filter((object) => belongsToTool('argocd', object));
  const children = own.map((object) => context.repository.locate(object, content.files, source.place));
  if (own.length > 0 && content.base) parentFolders.add(content.base.folder);
  return {
    content: { ...content, objects: content.objects.filter((object) => !own.includes(object)).map(withSyncHook) },
    children,
  };
}

export const MAKES_APPLICATIONS = /^\s*kind: *["']?(Application(Set)?|AppProject)\b/m;

/** A chart of the repository. One that makes Applications is rendered now, so that those are imported in its place. */
export async function chartIn(setting: Setting, source: Fields, path: string): Promise<Deployed | undefined> {
  const { repository, programs } = setting.context;
  const release = releaseOf(setting, source, { path });
  const files = repository.filesIn(path);
  for (const file of files) repository.reached.add(file);
  const template = files.find((file) => MAKES_APPLICATIONS.test(repository.text(file) ?? ''));
  if (template === undefined) return { content: release, children: [] };
  const objects = await attempt(() =>
    programs.helm(repository.tree, path, { ...release, values: mergeLayers(release.values) }),
  );
  if (!Array.isArray(objects)) {
    const reason =
      objects instanceof BuildError ? reasonOf(objects) : 'Commit its dependencies in charts/, and import again.';
    return void source.at('path').hold(`is a chart that makes Applications, and cannot be rendered offline. ${reason}`);
  }
  const own = objects.filter((object) => belongsToTool('argocd', object));
  if (own.length === 0) return { content: release, children: [] };
  if (own.length < objects.length)
    source
      .at('path')
      .report(
        'is a chart that makes Applications too. Its other objects were written as plain manifests, so maintain those from now on.',
      );
  const children = own.map((value) => ({ value, placeOf: repository.locateInTemplates(value, files, template) }));
  const base = { folder: path, entries: [], defaultNamespace: release.namespace };
  return {
    content: { type: 'manifests', base, objects: objects.filter((object) => !own.includes(object)), files: [] },
    children,
  };
}

async function readFolder(setting: Setting, source: Fields, folder: string): Promise<Deployed | undefined> {
  const { repository } = setting.context;
  if (valueAt(source.value, 'plugin') !== undefined)
    return void source
      .at('plugin')
      .hold(
        `is a program that gitmada does not run, so ${folder || 'the folder'} was left out. Replace the files there with its output as YAML, remove this field, and import again.`,
      );
  const isPlain = source.has('directory') && !source.has('helm') && !source.has('kustomize');
  if (!isPlain && !source.has('kustomize') && repository.isChart(folder)) return chartIn(setting, source, folder);
  const content =
    !isPlain && repository.isKustomization(folder)
      ? await kustomizationOf(setting, source, folder)
      : directoryOf(setting, source, folder);
  return content && splitOff(setting, content, source);
}

async function readSource(
  setting: Setting,
  source: Fields,
  running: string | undefined,
): Promise<Deployed | undefined> {
  const {
    own,
    context: { repository },
  } = setting;
  const url = source.skip('name', 'ref').string('repoURL') ?? '';
  if (source.has('chart') || url.startsWith('oci://')) {
    const origin = remoteChartOf(setting, source, running);
    return origin && { content: releaseOf(setting, source, origin), children: [] };
  }
  if (source.has('ref') && !source.has('path')) return void source.skip('targetRevision');
  const folder = repositoryPath(source.string('path'));
  if (!own.is({ url, path: folder ?? '' })) return void source.at('repoURL').hold(OTHER_REPOSITORY);
  if (folder === undefined || !repository.tree.hasFolder(folder))
    return void source.at('path').hold('is not a folder of this repository, so nothing of it was imported.');
  if (!own.isCheckedOut(source.text('targetRevision'))) source.at('targetRevision').hold(OTHER_REVISION);
  // These files override the source's options. Argo CD Image Updater writes them.
  const overrides = ['.argocd-source.yaml', `.argocd-source-${setting.name}.yaml`].map(
    (name) => repository.mapping(posix.join(folder, name)) ?? {},
  );
  const { helm, kustomize, directory, plugin } = overrides.reduce(
    mergeValues,
    isObject(source.value) ? source.value : {},
  );
  return source.readAs({ helm, kustomize, directory, plugin }, (options) => readFolder(setting, options, folder));
}

/** The JSON pointer for a jq path such as `.webhooks[]?.clientConfig.caBundle`. Undefined if it filters or computes. */
export function pointerOf(expression: string): string | undefined {
  const steps = [
    ...expression.trim().matchAll(/\.([A-Za-z_]\w*)\??|\.?\[(\d*)\]\??|\.?\["([^"\\]+)"\]\??|\."([^"\\]+)"\??|([^])/g),
  ];
  if (steps.some((step) => step[5] !== undefined)) return undefined;
  const segments = steps.map(([, key, index, bracketed, quoted]) => key ?? bracketed ?? quoted ?? (index || '*'));
  return segments.map((segment) => `/${segment.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('') || undefined;
}

function ignoreRuleOf(rule: Fields): IgnoreRule {
  const pattern = (key: string): string | undefined => rule.string(key)?.split('*').map(escapeRegExp).join('.*');
  const fromJq = rule.strings('jqPathExpressions').flatMap((expression, index) => {
    const pointer = pointerOf(expression);
    if (pointer === undefined)
      rule.at('jqPathExpressions', index).report('is not a plain path. List its fields in gitmada.io/ignore-fields.');
    return pointer ?? [];
  });
  rule.reportIfSet({
    managedFieldsManagers:
      'was not converted. If the manifest sets fields that those managers change, list them in gitmada.io/ignore-fields.',
  });
  const filter = {
    group: pattern('group'),
    kind: pattern('kind'),
    namespace: pattern('namespace'),
    name: pattern('name'),
  };
  return { filter, pointers: [...rule.strings('jsonPointers'), ...fromJq], place: rule.place };
}

/** These change how objects are written or compared, and not what they are. The agent creates missing namespaces. */
const HARMLESS_OPTIONS =
  /^(CreateNamespace|ServerSideApply|Validate|ApplyOutOfSyncOnly|PruneLast|PrunePropagationPolicy=(foreground|background)|RespectIgnoreDifferences|SkipDryRunOnMissingResource|FailOnSharedResource|ClientSideApplyMigration|Replace|Force|Prune=(true|false)|Delete=(true|false))(=|$)/i;

function syncPolicyOf(policy: Fields): Pick<App, 'keep' | 'recreate'> {
  const options = policy.skip('retry').strings('syncOptions');
  options.forEach((option, index) => {
    if (!HARMLESS_OPTIONS.test(option))
      policy
        .at('syncOptions', index)
        .report(
          'was not converted. Set it on the objects, in argocd.argoproj.io/sync-options, where gitmada honours it.',
        );
  });
  const automated = policy.at('automated').skip('selfHeal', 'allowEmpty');
  const [isAutomated, prunes] = [
    automated.boolean('enabled') !== false && isObject(automated.value),
    automated.boolean('prune'),
  ];
  if (!isAutomated)
    automated.report(
      'is off, but gitmada applies every commit. Review changes in pull requests, or use a Rollout or a suspension.',
    );
  const keep = !isAutomated || !prunes || options.some((option) => /^(Prune|Delete)=(false|confirm)$/i.test(option));
  return { keep, recreate: options.includes('Force=true') && options.includes('Replace=true') };
}

function managedNamespace(policy: Fields, namespace: string): Manifests[] {
  const metadata = policy.at('managedNamespaceMetadata');
  const [labels, annotations] = [metadata.object('labels'), metadata.object('annotations')];
  return labels || annotations
    ? [{ type: 'manifests', objects: [keptNamespace(namespace, labels, annotations)], files: [] }]
    : [];
}

function targetOf({ clusters }: World, { target }: Application, destination: Fields): Target | undefined {
  if (!target) {
    const name = clusters.of(destination);
    return name === undefined ? undefined : named(name);
  }
  if (VARIABLE.test(`${destination.string('server')} ${destination.string('name')}`)) return target;
  return void destination.hold(
    `is the same for clusters that are not in the repository, so the Application was left out. ${EXPORT_CLUSTERS}`,
  );
}

/** Whether an App still has a variable where gitmada fills in none. Only a Chart's values can have one. */
function hasStrayVariable(content: Manifests | Release): boolean {
  if (content.type === 'manifests') return VARIABLE.test(canonicalJson(content.base));
  const { values, ...rest } = content;
  return VARIABLE.test(canonicalJson(rest)) || canonicalJson(values).includes('${cluster.server}');
}

const ANNOTATION_ADVICE = {
  'notifications.argoproj.io/': 'Write a Notifier in its place.',
  'argocd-image-updater.argoproj.io/': 'Let Renovate update image tags instead.',
};

function reportAnnotations(annotations: Fields): void {
  for (const [prefix, advice] of Object.entries(ANNOTATION_ADVICE)) {
    const key = Object.keys(annotations.value ?? {}).find((each) => each.startsWith(prefix));
    if (key !== undefined) annotations.at(key).report(`was not converted. ${advice}`);
  }
}

function runningVersion(application: JsonObject, index: number): string | undefined {
  const several = valueAt(application, 'status', 'sync', 'revisions');
  const revision = Array.isArray(several) ? several[index] : stringAt(application, 'status', 'sync', 'revision');
  return typeof revision === 'string' && stringAt(application, 'status', 'sync', 'status') === 'Synced'
    ? revision
    : undefined;
}

export async function convertApplication(
  world: World,
  application: Application,
): Promise<{ apps: App[]; children: Located[] }> {
  const { value, set } = application;
  const fields = Fields.of(
    application,
    set === undefined ? subjectOf(value) : `The Application of ApplicationSet ${set}`,
    world.context.findings,
  );
  const spec = fields.skip('operation').at('spec').skip('project', 'revisionHistoryLimit', 'info');
  const namespace = spec.at('destination').string('namespace') ?? 'default';
  const target = targetOf(world, application, spec.at('destination'));
  if (!target) return { apps: [], children: [] };
  const sources = spec.has('sources')
    ? spec.skip('source').items('sources')
    : [
        spec.has('sourceHydrator')
          ? spec.at('sourceHydrator').skip('syncSource', 'hydrateTo').at('drySource')
          : spec.at('source'),
      ];
  const isOwn = (source: Fields): boolean =>
    world.own.is({ url: source.string('repoURL') ?? '', path: '' }) &&
    world.own.isCheckedOut(source.text('targetRevision'));
  const refs = new Map(
    sources.filter((source) => source.has('ref')).map((source) => [source.string('ref') ?? '', isOwn(source)]),
  );
  const exported = world.exported.find((each) => nameOf(each.value) === nameOf(value))?.value ?? value;
  const setting = { ...world, name: nameOf(value), namespace, refs };
  const deployed = (
    await Promise.all(sources.map((source, index) => readSource(setting, source, runningVersion(exported, index))))
  ).flatMap((each) => each ?? []);
  if (deployed.length === 0) return { apps: [], children: [] };
  // Of an object that several sources define, Argo CD takes the last, and the writer takes the first.
  const contents = [
    ...deployed.map(({ content }) => content).reverse(),
    ...managedNamespace(spec.at('syncPolicy'), namespace),
  ];
  if (target === application.target && contents.some(hasStrayVariable))
    spec.hold(
      `needs each cluster's name, address or labels outside Helm values, as in a release's name or a namespace. ${EXPORT_CLUSTERS}`,
    );
  const deploysAnything = contents.some((content) => content.type === 'release' || content.objects.length > 0);
  const policy = deploysAnything ? syncPolicyOf(spec.at('syncPolicy')) : void spec.skip('syncPolicy');
  reportAnnotations(fields.at('metadata', 'annotations'));
  const ignore = spec.items('ignoreDifferences').map(ignoreRuleOf);
  fields.finish();
  const name = nameOf(value).replace(new RegExp(VARIABLE, 'g'), '');
  const apps = contents.map((content, index) => ({
    id: `${name}/${index}`,
    name,
    variant: namesOf(target)?.[0] ?? '',
    place: fields.place,
    target,
    content,
    after: [],
    holds: [...(application.holds ?? []), ...fields.holds],
    ignore,
    ...policy,
    keep: [policy?.keep, application.keep, keepMarkOf({ metadata: { name, ...objectAt(value, 'metadata') } })].some(
      Boolean,
    ),
  }));
  return { apps, children: deployed.flatMap(({ children }) => children) };
}
