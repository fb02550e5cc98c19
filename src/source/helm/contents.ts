import { posix } from 'node:path';
import { type Diagnostic, type SourceLocation, warningAt } from '../../api/diagnostics.js';
import type { Chart, RemoteChart } from '../../api/source/chart.js';
import { stringAt } from '../../base/json.js';
import { BuildError, fail, orFail } from '../build/failure.js';
import { readText } from '../files/read.js';
import type { SourceFile } from '../files/source-file.js';
import { type InputFile, type SourceTree, isWithin } from '../files/tree.js';
import { type Dependency, dependenciesOf, isCopyOf, readYaml } from './dependencies.js';
import { helmIgnores } from './helmignore.js';

/**
 * The inputs for Helm, by their path in the workspace: either files under the folder `chart`, or the archive
 * `chart.tgz`.
 */
export type ChartContents = ReadonlyMap<string, ChartFile | RemoteChart>;

export interface ChartFile extends InputFile {
  /** Set if git ignores the file: the entry that the hub has in its place. */
  readonly onHub?: readonly [path: string, chart: RemoteChart];
}

/** A chart's contents, and the bytes of each entry. */
export interface ChartInputs {
  readonly contents: ChartContents;
  readonly files: ReadonlyMap<string, Buffer>;
}

const MAX_DEPTH = 10;

export function chartContentsOf({ origin, location, encrypted = [] }: Chart, tree: SourceTree): ChartContents {
  if (!('path' in origin)) return new Map([['chart.tgz', origin]]);
  const archive = tree.get(origin.path);
  if (archive) return new Map([['chart.tgz', orFail(tree.input(archive))]]);
  // People keep an encrypted values file beside the chart's values.yaml. Helm gets its values, and not the file.
  const isValuesFile = (each: InputFile | RemoteChart): boolean =>
    'path' in each && encrypted.some(({ file }) => file === each.path);
  return new Map([...new ChartFolder(origin.path, location, tree).contents].filter(([, each]) => !isValuesFile(each)));
}

/** Warns of each dependency that is read from disk, and that the hub will have to download because git ignores it. */
export function ignoredDependencyWarnings({ origin, location }: Chart, tree: SourceTree): Diagnostic[] {
  if (!('path' in origin) || !tree.all.some(({ ignoredDependencies }) => ignoredDependencies)) return [];
  try {
    return new ChartFolder(origin.path, location, tree).warnings;
  } catch (error) {
    // The render reports it.
    if (error instanceof BuildError) return [];
    throw error;
  }
}

/** Gathers a chart's folder and its dependencies, as `helm dependency build` would leave them. */
class ChartFolder {
  readonly contents = new Map<string, ChartFile | RemoteChart>();
  readonly warnings: Diagnostic[] = [];

  constructor(
    folder: string,
    from: SourceLocation,
    private readonly tree: SourceTree,
  ) {
    this.#add(folder, 'chart', from, 0);
  }

  #add(folder: string, into: string, from: SourceLocation, depth: number): void {
    const file = posix.join(folder, 'Chart.yaml');
    if (!readYaml(file, this.tree))
      fail(from, 'MissingFile', `The source has no ${file}. A Chart's path starts at the top of the source.`);
    if (depth > MAX_DEPTH) {
      const message = `Dependencies nest more than ${MAX_DEPTH} deep, or form a cycle. Remove this dependency.`;
      fail(from, 'TooDeeplyNested', message);
    }
    // A chart at the top of the source shares its folder with the fleet's manifests, so take only the chart's standard
    // files.
    const files = this.tree.all.filter(({ path }) => (folder === '' ? OF_A_CHART.test(path) : isWithin(path, folder)));
    const rules = this.tree.get(posix.join(folder, '.helmignore'));
    const ignores = helmIgnores(rules ? orFail(readText(orFail(this.tree.input(rules)))) : '');
    this.#copy(
      files.filter((each) => each === rules || !ignores(within(folder, each))),
      folder,
      into,
    );

    const charts = posix.join(folder, 'charts');
    const vendored = files.map((each) => within(charts, each));
    // Helm knows a dependency by the name in its Chart.yaml, which need not be that of its folder.
    const names = vendored
      .filter((path) => /^[^/._][^/]*\/Chart\.yaml$/.test(path))
      .map((path) => stringAt(readYaml(posix.join(charts, path), this.tree)?.value, 'name'));
    const missing = dependenciesOf(folder, this.tree).filter(
      ({ name }) => !names.includes(name) && !vendored.some((path) => isCopyOf(name, path)),
    );
    const onDisk = this.#addIgnored(folder, into, missing);
    for (const dependency of missing.filter((each) => !onDisk.includes(each))) this.#obtain(dependency, into, depth);
  }

  #copy(files: readonly SourceFile[], folder: string, into: string, onHub?: ChartFile['onHub']): void {
    for (const each of files)
      this.contents.set(posix.join(into, within(folder, each)), { ...orFail(this.tree.input(each)), onHub });
  }

  #obtain({ name, place, hasRepository, folder, remote }: Dependency, into: string, depth: number): void {
    if (!hasRepository) return;
    if (folder === null) {
      const message = `The dependency ${name} is outside the source. Copy that chart into the source, and correct its file:// path.`;
      fail(place, 'LeavesSource', message);
    }
    if (folder !== undefined) return this.#add(folder, `${into}/charts/${name}`, place, depth + 1);
    if (!remote) {
      const message = `The dependency ${name} needs a repository URL without credentials, and an exact version here or in a committed lock file. Or commit it in charts/, which the chart's .gitignore may hide.`;
      fail(place, 'UnpinnedDependency', message);
    }
    this.contents.set(archivePathOf(name, remote, into), remote);
  }

  /** Adds the dependencies that are in `charts/` on disk but that git ignores, and returns them. */
  #addIgnored(folder: string, into: string, missing: readonly Dependency[]): Dependency[] {
    const charts = posix.join(folder, 'charts');
    const ignored = this.tree.get(posix.join(folder, 'Chart.yaml'))?.ignoredDependencies?.() ?? [];
    const copyOf = ({ name, remote }: Dependency): SourceFile[] =>
      ignored.filter((each) => isCopyOf(name, within(charts, each), remote?.version));
    const found = missing.filter((each) => typeof each.folder !== 'string' && copyOf(each).length > 0);
    const [first] = found;
    if (!first) return [];
    const names = [...new Set(found.map(({ name }) => name))].join(', ');
    const problem = `git ignores the copy of ${names} in ${charts}`;
    const fix = `Run "git add --force ${charts}", or take it out of .gitignore.`;
    const lost = found.find(({ remote, hasRepository }) => !remote || !hasRepository);
    if (lost) {
      const message = `${problem}, and the hub cannot download ${lost.name}, which has no repository URL or no exact version. ${fix}`;
      fail(lost.place, 'IgnoredDependency', message);
    }
    const message = `${problem}. It is used here, but the hub will download its own. ${fix}`;
    this.warnings.push(warningAt(first.place, 'IgnoredDependency', message));
    for (const each of found) {
      const { name, remote } = each;
      this.#copy(copyOf(each), folder, into, remote && [archivePathOf(name, remote, into), remote]);
    }
    return found;
  }
}

const archivePathOf = (name: string, { version }: RemoteChart, into: string): string =>
  `${into}/charts/${name}-${version}.tgz`;

const within = (folder: string, { path }: SourceFile): string => posix.relative(`/${folder}`, `/${path}`);

const OF_A_CHART =
  /^((Chart|requirements)\.(yaml|lock)$|values\.(yaml|schema\.json)$|\.helmignore$|(templates|crds|charts|files)\/)/;
