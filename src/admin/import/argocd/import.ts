import { posix } from 'node:path';
import type { SourceLocation } from '../../../api/diagnostics.js';
import { syncWaveOf } from '../../../api/kubernetes/depends-on.js';
import type { Manifest } from '../../../api/kubernetes/identity.js';
import { groupBy } from '../../../base/collections.js';
import {
  type Json,
  type JsonObject,
  isObject,
  objectAt,
  objectsAt,
  sameJson,
  stringAt,
  valueAt,
} from '../../../base/json.js';
import { ancestorsOf, parentOf } from '../../../source/files/ignore-rules.js';
import { isWithin } from '../../../source/files/tree.js';
import type { App, Imported } from '../model.js';
import {
  ARGO_SECRET_TYPE,
  type Context,
  NEEDS_CREDENTIALS,
  belongsToTool,
  build,
  labelOf,
  reportLeftOut,
  reportUnreadable,
  subjectOf,
} from '../read/context.js';
import { entriesOf } from '../read/entries.js';
import { Fields, type Located } from '../read/fields.js';
import { OwnUrl, type Reference, repositoryPath } from '../read/own-url.js';
import { type Written, nameOf, withName } from '../read/repository.js';
import { MAKES_APPLICATIONS, chartIn, convertApplication } from './application.js';
import { type Application, type World, expandSet, keepsObjects, sourcesIn } from './application-set.js';
import { ArgoClusters } from './clusters.js';
import { byExistingPaths } from './existing-paths.js';

/** Every repository URL in an object, with the paths that it is used for. */
function referencesIn(value: Json | undefined): Reference[] {
  if (typeof value !== 'object' || value === null) return [];
  const inner = Object.values(value).flatMap(referencesIn);
  const url = stringAt(value, 'repoURL');
  if (url === undefined || !isObject(value)) return inner;
  const paths = [value, ...objectsAt(value, 'directories'), ...objectsAt(value, 'files')].flatMap(
    (each) => stringAt(each, 'path') ?? [],
  );
  // A source with a `ref` lends its files to the others, which is what this repository would be for.
  return [...inner, ...(value.ref === undefined ? paths : ['*']).map((path) => ({ url, path }))];
}

const isOwnedBy = (application: JsonObject, set: JsonObject): boolean =>
  objectsAt(application, 'metadata', 'ownerReferences').some(({ name }) => name === nameOf(set));

const MAX_DEPTH = 20;

class ArgoImport {
  readonly #seen = new Map<string, JsonObject>();

  constructor(
    private readonly world: World,
    /** The ApplicationSets whose exported Applications get a keep mark. */
    private readonly keepingSets: readonly JsonObject[],
  ) {}

  /** Converts some objects that are applied together, and all that they lead to. Their sync waves order them. */
  async convertAll(objects: readonly Located[], holds: readonly SourceLocation[] = [], depth = 0): Promise<App[]> {
    const waves = [...groupBy(objects, ({ value }) => syncWaveOf(withName(value as Manifest)) ?? 0)].sort(
      ([a], [b]) => a - b,
    );
    const all: App[] = [];
    let earlier: App[] = [];
    for (const [, members] of waves) {
      const apps = (await Promise.all(members.map((object) => this.#convert(object, holds, depth)))).flat();
      // Objects that no Application applies are in no sync, so their waves mean nothing.
      if (depth > 0) for (const app of apps) app.after.push(...earlier);
      if (apps.length > 0) earlier = apps;
      all.push(...apps);
    }
    return all;
  }

  async #convert(object: Application, holds: readonly SourceLocation[], depth: number): Promise<App[]> {
    const { context } = this.world;
    const { value } = object;

    if (!this.#isNew(object)) return [];
    if (value.kind === 'ApplicationSet') {
      const exported = this.world.exported.filter((each) => isOwnedBy(each.value, value));
      const made =
        exported.length > 0
          ? exported
          : (await expandSet(this.world, object)).flatMap((each) => byExistingPaths(context, each));
      return (await Promise.all(made.map((each) => this.#convert(each, holds, depth)))).flat();
    }
    if (value.kind !== 'Application') {
      reportOther(context, object);
      return [];
    }
    if (depth > MAX_DEPTH) {
      context.findings.add(
        object.placeOf([]),
        `${subjectOf(value)} is nested more than ${MAX_DEPTH} Applications deep, and was left out.`,
      );
      return [];
    }
    const { apps, children } = await convertApplication(this.world, {
      ...object,
      keep: object.keep ?? this.keepingSets.some((set) => isOwnedBy(value, set)),
      holds: [...holds, ...(object.holds ?? [])],
    });
    return [...apps, ...(await this.convertAll(children, apps[0]?.holds ?? holds, depth + 1))];
  }

  /** An Application often manages itself. Two that differ may belong to two Argo CDs, whose clusters cannot be told apart. */
  #isNew({ value, placeOf, target }: Application): boolean {
    const id = JSON.stringify([
      value.kind,
      stringAt(value, 'metadata', 'namespace') ?? 'argocd',
      nameOf(value),
      target,
    ]);
    const known = this.#seen.get(id);
    if (!known) this.#seen.set(id, value);
    else if (!sameJson(known.spec, value.spec))
      this.world.context.findings.add(
        placeOf([]),
        `${subjectOf(value)} is defined more than once, in different ways, and only the first was imported. If they belong to different Argo CDs, import each from a copy without the others.`,
      );
    return !known;
  }
}

function reportOther(context: Context, object: Located): void {
  const { value, placeOf } = object;
  if (value.kind === 'AppProject') {
    const windows = objectsAt(value, 'spec', 'syncWindows').length > 0 ? ' Write its sync windows in a Rollout.' : '';
    return reportLeftOut(context, object, `gitmada does not restrict what its Applications may deploy.${windows}`);
  }
  if (
    labelOf(value, ARGO_SECRET_TYPE) !== 'cluster' &&
    entriesOf(value).get('type') === 'helm' &&
    entriesOf(value).has('password')
  )
    context.findings.add(placeOf([]), `${subjectOf(value)} ${NEEDS_CREDENTIALS}`);
}

/** A file, kustomization or chart with Argo CD's objects, which someone may have applied by hand. */
interface Start {
  readonly file: string;
  read(): Promise<readonly Located[]>;
}

function startsIn(world: World, written: readonly Written[]): Start[] {
  const { context } = world;
  const { repository, programs, findings } = context;
  const fieldsAt = (file: string): Fields =>
    Fields.of({ value: {}, placeOf: () => ({ file, line: 1 }) }, 'The folder', findings);
  const files = new Set(written.map(({ file }) => file));
  const all = repository.folders
    .filter((folder) => repository.isKustomization(folder))
    .map((folder) => programs.inputsOf(repository.tree, folder));
  const kustomizations = all.filter(
    (inputs) =>
      !inputs.isComponent &&
      [...inputs.files.keys()].some((file) => files.has(file)) &&
      !all.some(({ includes }) => includes.has(inputs.folder)),
  );
  const charts = new Set(
    repository.paths
      .filter((path) => /(^|\/)templates\//.test(path) && MAKES_APPLICATIONS.test(repository.text(path) ?? ''))
      .flatMap((path) => ancestorsOf(path).findLast((folder) => repository.isChart(folder)) ?? []),
  );
  const plain = [...files].filter((file) => !all.some((inputs) => inputs.files.has(file)));
  return [
    ...plain.map((file) => ({ file, read: () => Promise.resolve(written.filter((each) => each.file === file)) })),
    ...kustomizations.map(({ folder, file }) => ({
      file,
      read: async () => {
        world.parentFolders.add(folder);
        const { objects = [], files: read = [] } = (await build(context, { folder }, fieldsAt(file))) ?? {};
        return objects
          .filter((object) => belongsToTool('argocd', object))
          .map((object) => repository.locate(object, read, { file, line: 1 }));
      },
    })),
    ...[...charts].map((folder) => {
      const file = posix.join(folder, 'Chart.yaml');
      const setting = { ...world, name: 'apps', namespace: 'argocd', refs: new Map() };
      return { file, read: async () => (await chartIn(setting, fieldsAt(file), folder))?.children ?? [] };
    }),
  ];
}

export async function importArgoCd(context: Context): Promise<Imported> {
  const { repository } = context;
  const written = repository.find((object) => belongsToTool('argocd', object));
  const exported = written.filter(({ value }) => value.kind === 'Application' && stringAt(value, 'metadata', 'uid'));
  const world = {
    context,
    own: new OwnUrl(
      repository,
      written.flatMap(({ value }) => referencesIn(value)),
    ),
    clusters: new ArgoClusters(context),
    parentFolders: new Set<string>(),
    exported,
  };
  // A parent may change or order its children, so start with what no Application seems to deploy, and end with exports.
  const deployedBy = written.flatMap(({ file, value }) =>
    sourcesIn(objectAt(value, 'spec', 'template') ?? value)
      .filter((source) => valueAt(source, 'path') !== undefined)
      .map((source) => ({
        file,
        folder: repositoryPath(stringAt(source, 'path')?.replace(/[^/]*\{\{[^]*/, '')) ?? file,
      })),
  );
  const isBesideKustomization = (file: string): boolean =>
    repository.isKustomization(parentOf(file)) && written.some((each) => each.file === file);
  const parents = ({ file }: Start): number =>
    deployedBy.filter((parent) => parent.file !== file && isWithin(file, parent.folder)).length +
    Number(isBesideKustomization(file)) +
    (exported.some((each) => each.file === file) ? written.length : 0);
  const converter = new ArgoImport(world, written.map(({ value }) => value).filter(keepsObjects));
  const apps: App[] = [];
  for (const start of startsIn(world, written).sort((a, b) => parents(a) - parents(b))) {
    if (repository.reached.has(start.file)) continue;
    // Commenting an Application out of a kustomization, or moving it to a subfolder, is how people switch it off.
    const isPassedOver = [...world.parentFolders].some((folder) => folder !== '' && isWithin(start.file, folder));
    const message =
      'The Applications here were left out, because the folder that holds them is deployed without them. If Argo CD runs them, move them out of it and import again.';
    if (isPassedOver) context.findings.add({ file: start.file, line: 1 }, message);
    else apps.push(...(await converter.convertAll(await start.read())));
  }
  reportUnreadable(context, /argoproj\.io\/v1alpha1/);
  return { clusters: world.clusters.used, apps };
}
