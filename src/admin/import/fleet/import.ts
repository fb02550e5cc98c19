import type { SourceLocation } from '../../../api/diagnostics.js';
import { toolOf } from '../../../api/kubernetes/other-tools.js';
import { matchesLabels } from '../../../api/kubernetes/selectors.js';
import { ensure, groupBy } from '../../../base/collections.js';
import { objectAt, stringAt, valueAt } from '../../../base/json.js';
import { shortList } from '../../../base/words.js';
import { isWithin } from '../../../source/files/tree.js';
import type { App, Imported, Manifests } from '../model.js';
import { globToRegExp, labelFrom } from '../names.js';
import {
  type Context,
  NEEDS_CREDENTIALS,
  NO_IMPERSONATION,
  belongsToTool,
  fieldsOf,
  isKind,
  keptNamespace,
  reportLeftOut,
  reportUnreadable,
} from '../read/context.js';
import { Fields } from '../read/fields.js';
import { OTHER_REPOSITORY, OTHER_REVISION, OwnUrl, repositoryPath } from '../read/own-url.js';
import { type Written, nameOf } from '../read/repository.js';
import { EVERY_CLUSTER, type Target, intersect, subtract, union } from '../targets.js';
import { type Bundle, bundleFile, bundleName, contentOf, isBundle } from './content.js';
import { type Options, mergeOptions, readOptions } from './options.js';
import { GROUP, Workspace, workspaceOf } from './targets.js';

/** What a GitRepo says about its bundles. */
interface GitRepo {
  /** Absent for bundles whose GitRepo is not in the repository. */
  readonly name?: string;
  readonly folders: readonly string[];
  readonly target: Target;
  readonly workspace: Workspace;
  /** The clusters of that workspace. */
  readonly members: Target;
  readonly labels?: Record<string, string>;
  readonly namespace?: string;
  readonly keep?: boolean;
  readonly paused?: boolean;
  readonly holds: readonly SourceLocation[];
}

const pathsOf = ({ value }: Written): string[] => {
  const paths = valueAt(value, 'spec', 'paths');
  return Array.isArray(paths) && paths.length > 0 ? paths.map(String) : [''];
};

function readGitRepo(
  context: Context,
  own: OwnUrl,
  gitRepo: Written,
  { workspace, members }: Pick<GitRepo, 'workspace' | 'members'>,
): GitRepo[] {
  const { repository } = context;
  const fields = fieldsOf(context, gitRepo);
  const spec = fields
    .at('spec')
    .skip('paths', 'clientSecretName', 'caBundle', 'insecureSkipTLSVerify', 'pollingInterval', 'disablePolling');
  spec.skip(
    'forceSyncGeneration',
    'correctDrift',
    'deleteNamespace',
    'helmRepoURLRegex',
    'webhookSecret',
    'ociRegistrySecret',
  );
  const url = spec.string('repo') ?? '';
  if (!pathsOf(gitRepo).some((path) => own.is({ url, path: path || '*' }))) {
    spec.at('repo').hold(OTHER_REPOSITORY);
    return [];
  }
  for (const key of ['revision', 'branch']) if (!own.isCheckedOut(spec.text(key))) spec.at(key).hold(OTHER_REVISION);
  spec.reportIfSet({
    serviceAccount: NO_IMPERSONATION,
    helmSecretName: NEEDS_CREDENTIALS,
    helmSecretNameForPaths: NEEDS_CREDENTIALS,
  });
  const tops = pathsOf(gitRepo).flatMap((path, index) => {
    const found = repository.folders.filter((folder) => globToRegExp(repositoryPath(path) ?? '..').test(folder));
    if (found.length === 0)
      spec.at('paths', index).report('is not a folder of this repository, so nothing of it was imported.');
    return found;
  });
  const targets = spec.items('targets').map((target) => workspace.matching(target));
  const selected = (): Target => (targets.length > 0 ? union(targets) : workspace.group('default', spec.at('targets')));
  const read = {
    name: nameOf(gitRepo.value),
    folders: repository.folders.filter(
      (folder) => tops.includes(folder) || (isBundle(context, folder) && tops.some((top) => isWithin(folder, top))),
    ),
    target: workspace.isLocal ? members : selected(),
    workspace,
    members,
    labels: objectAt(gitRepo.value, 'metadata', 'labels') as Record<string, string> | undefined,
    namespace: spec.string('targetNamespace'),
    keep: spec.boolean('keepResources'),
    paused: spec.boolean('paused'),
    holds: [...fields.holds, ...workspace.holds],
  };
  fields.finish();
  return [read];
}

interface Variant {
  readonly name: string;
  readonly target: Target;
  readonly options: Options;
  readonly holds: readonly SourceLocation[];
  /** Later customizations no longer apply. */
  readonly isSettled?: boolean;
}

/** Splits a bundle's clusters by the target customizations that apply to them. */
function variantsOf({ context, folder, fields }: Bundle, workspace: Workspace, target: Target): Variant[] {
  const isLiteral = valueAt(fields.value, 'helm', 'disablePreProcess') === true;
  const takesAll = fields.string('targetCustomizationMode') === 'AllMatches';
  const options = readOptions(context, fields, folder, isLiteral);
  let variants: Variant[] = [{ name: 'default', target, options, holds: [] }];
  for (const [index, customization] of [
    ...fields.items('targets'),
    ...fields.items('targetCustomizations'),
  ].entries()) {
    const matching = workspace.matching(customization);
    const name = customization.string('name') ?? String(index + 1);
    const before = fields.holds.length;
    const [own, deploys] = [
      readOptions(context, customization, folder, isLiteral),
      !customization.boolean('doNotDeploy'),
    ];
    const holds = fields.holds.splice(before);
    const split = (variant: Variant): Variant[] => [
      {
        name: variant.name === 'default' ? name : `${variant.name}-${name}`,
        target: deploys ? intersect(variant.target, matching) : [],
        options: mergeOptions(variant.options, own),
        holds: [...variant.holds, ...holds],
        isSettled: !takesAll,
      },
      { ...variant, target: subtract(variant.target, matching) },
    ];
    variants = variants
      .flatMap((variant) => (variant.isSettled ? variant : split(variant)))
      .filter((each) => each.target.length > 0);
  }
  return variants;
}

interface Converted {
  readonly name: string;
  readonly labels: Record<string, string>;
  readonly fields: Fields;
  readonly apps: readonly App[];
}

function openBundle(context: Context, folder: string, gitRepo: GitRepo): Bundle | undefined {
  const { repository, findings } = context;
  const file = bundleFile(context, folder);
  if (file !== undefined && !repository.mapping(file)) {
    const [error] = repository.yaml(file).errors;
    findings.hold(
      [],
      { file, line: error?.line ?? 1 },
      `The bundle was left out. ${error?.reason ?? 'A fleet.yaml must be one YAML mapping.'}`,
    );
    return undefined;
  }
  const place = { file: file ?? repository.filesIn(folder)[0] ?? folder, line: 1 };
  const [written = { value: {}, placeOf: () => place }] = file === undefined ? [] : repository.documents(file);
  const fields = Fields.of(written, `Bundle ${folder || '.'}`, findings);
  const name = fields.string('name');
  const isNameGuessed = name === undefined && gitRepo.name === undefined;
  return {
    context,
    folder,
    fields,
    isNameGuessed,
    name: name ?? bundleName(gitRepo.name ?? repository.about.name, folder),
  };
}

function namespaceFor({ namespace, defaultNamespace, namespaceLabels, namespaceAnnotations }: Options): Manifests[] {
  if (!namespaceLabels && !namespaceAnnotations) return [];
  return [
    {
      type: 'manifests',
      objects: [keptNamespace(namespace ?? defaultNamespace ?? 'default', namespaceLabels, namespaceAnnotations)],
      files: [],
    },
  ];
}

async function convertBundle(bundle: Bundle, gitRepo: GitRepo): Promise<Converted> {
  const { fields, folder, context } = bundle;
  const overrides = fields.items('overrideTargets').map((target) => gitRepo.workspace.matching(target));
  const variants = variantsOf(
    bundle,
    gitRepo.workspace,
    intersect(overrides.length > 0 ? union(overrides) : gitRepo.target, gitRepo.members),
  );
  fields.reportIfSet({
    rolloutStrategy: 'was not converted. Write a Rollout with its partitions as stages.',
    imageScans: 'were not converted. Let Renovate update image tags instead.',
  });
  const suspended = fields.boolean('paused') || gitRepo.paused;
  const apps: App[] = [];
  for (const { name, target, holds, ...variant } of variants) {
    const options = { ...variant.options, namespace: gitRepo.namespace ?? variant.options.namespace };
    const before = fields.holds.length;
    const content = await contentOf(bundle, options);
    const all = [...gitRepo.holds, ...holds, ...fields.holds];
    fields.holds.splice(before);
    const deployed =
      content?.type === 'manifests'
        ? { ...content, objects: content.objects.filter((each) => !belongsToTool('fleet', each)) }
        : content;
    [...(deployed ? [deployed] : []), ...namespaceFor(options)].forEach((each, index) => {
      const own = labelFrom(folder || context.repository.about.name) + (each === deployed ? '' : '-namespace');
      const settings = {
        keep: options.keep || gitRepo.keep,
        recreate: options.force,
        ignore: options.ignore,
        suspended,
        keepsCrds: true,
      };
      apps.push({
        id: `${bundle.name}/${index}`,
        name: own,
        variant: name,
        place: fields.place,
        target,
        content: each,
        after: [],
        holds: [...all],
        ...settings,
      });
    });
  }
  return {
    name: bundle.name,
    labels: { ...gitRepo.labels, ...(fields.object('labels') as Record<string, string>) },
    fields,
    apps,
  };
}

function addDependencies({ fields, apps }: Converted, all: readonly Converted[]): void {
  for (const dependency of fields.items('dependsOn')) {
    const [name, selector] = [dependency.string('name'), dependency.selector('selector')];
    const awaited = all.filter(
      (other) => other.fields !== fields && (selector ? matchesLabels(selector, other.labels) : other.name === name),
    );
    if (awaited.length === 0)
      dependency.report(
        "names no bundle that was imported, so nothing waits for it. A bundle's name starts with its GitRepo's. Add it to gitmada.io/depends-on.",
      );
    for (const app of apps) app.after.push(...awaited.flatMap((other) => other.apps));
  }
  fields.finish();
}

/** Bundles that no GitRepo here names. Most people keep their GitRepos in Rancher, so these are imported too. */
function withoutGitRepo(context: Context, known: readonly GitRepo[], workspace: Workspace): GitRepo[] {
  const { repository, findings } = context;
  const covered = new Set(known.flatMap(({ folders }) => folders));
  const folders = repository.folders.filter((folder) => isBundle(context, folder) && !covered.has(folder));
  // A repository of plain manifests is one bundle.
  const manifests = repository.find(() => true);
  if (known.length + folders.length === 0 && manifests.length > 0 && !manifests.some(({ value }) => toolOf(value)))
    folders.push('');
  if (folders[0] === undefined) return [];
  const place = { file: bundleFile(context, folders[0]) ?? manifests[0]?.file ?? '', line: 1 };
  const names = shortList(
    folders.map((folder) => folder || '.'),
    3,
  );
  const holds: SourceLocation[] = [];
  // An export has all the GitRepos that there are.
  if (manifests.some(({ value }) => isKind(value, GROUP, 'GitRepo') && stringAt(value, 'metadata', 'uid')))
    findings.hold(holds, place, `No exported GitRepo names ${names}. Leave out of the source what no cluster runs.`);
  else
    findings.add(
      place,
      `No GitRepo in the repository names ${names}, so they go to every cluster. Narrow their targetCluster in fleet.yaml, or put your GitRepos in the folder and import again.`,
    );
  return [{ folders, target: EVERY_CLUSTER, workspace, members: EVERY_CLUSTER, holds }];
}

const topOf = ({ file }: Written): string => file.replace(/\/.*/, '');

/** Lists the manifests that are in no bundle, which an unknown GitRepo may name. Returns their top folders. */
function reportLoose({ repository, findings }: Context, gitRepos: readonly GitRepo[]): Set<string> {
  const isLoose = (path: string): boolean =>
    !gitRepos.flatMap(({ folders }) => folders).some((folder) => isWithin(path, folder)) && !/(^|\/)\./.test(path);
  const loose = repository.find((object) => toolOf(object) !== 'fleet').filter(({ file }) => isLoose(file));
  for (const [top, [first]] of groupBy(loose, topOf))
    findings.add(
      first?.placeOf([]),
      `The manifests in ${top} were left out, because they have no fleet.yaml and no GitRepo here names them. If Fleet deploys them, add either and import again.`,
    );
  return new Set(loose.map(topOf));
}

export async function importFleet(context: Context): Promise<Imported> {
  const { repository, findings } = context;
  const written = repository.find((object) => isKind(object, GROUP, 'GitRepo'));
  const own = new OwnUrl(
    repository,
    written.flatMap((each) =>
      pathsOf(each).map((path) => ({ url: stringAt(each.value, 'spec', 'repo') ?? '', path: path || '*' })),
    ),
  );
  const everything = new Workspace(context);
  const workspaces = new Map<string, Workspace>();
  const workspaceFor = (gitRepo: Written): Workspace =>
    ensure(workspaces, workspaceOf(gitRepo), () => new Workspace(context, workspaceOf(gitRepo)));
  const listed = [everything, ...written.map(workspaceFor)].flatMap(({ clusters }) => [...clusters.keys()]);
  const known = written.flatMap((each) => {
    const workspace = workspaceFor(each);
    return readGitRepo(context, own, each, { workspace, members: workspace.among([...new Set(listed)]) });
  });
  const unknown = withoutGitRepo(context, known, everything);
  const gitRepos = [...known, ...unknown];
  const loose = unknown.length > 0 ? reportLoose(context, gitRepos) : new Set();
  const bundles = await Promise.all(
    gitRepos.flatMap((gitRepo) =>
      gitRepo.folders
        .flatMap((folder) => openBundle(context, folder, gitRepo) ?? [])
        .map((bundle) => convertBundle(bundle, gitRepo)),
    ),
  );
  for (const bundle of bundles) addDependencies(bundle, bundles);
  for (const other of repository.find(
    (object) => toolOf(object) === 'fleet' && !['GitRepo', 'Cluster', 'ClusterGroup'].includes(object.kind),
  ))
    if (!loose.has(topOf(other))) reportLeftOut(context, other, 'Write what it stands for by hand.');
  const apps = bundles.flatMap((bundle) => bundle.apps);
  if (
    apps[0] &&
    repository.find((object) => isKind(object, GROUP, 'Cluster')).length === 0 &&
    gitRepos.some(({ workspace }) => !workspace.isLocal)
  )
    findings.add(
      apps[0].place,
      'Fleet\'s clusters are not in the repository. Add each with "gitmada join NAME --label KEY=VALUE", with the labels that it has in Fleet.',
    );
  reportUnreadable(context, /fleet\.cattle\.io/);
  // The last of each name counts, and that one has its labels if the repository does.
  const clusters = new Map([...workspaces.values(), everything].flatMap((each) => [...each.clusters]));
  return { clusters: [...clusters.values()], apps };
}
