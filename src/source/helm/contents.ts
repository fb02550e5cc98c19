import { posix } from 'node:path';
import type { SourceLocation } from '../../api/diagnostics.js';
import type { Chart, RemoteChart } from '../../api/source/chart.js';
import { CHART_NAME, EXACT_VERSION, REPOSITORY } from '../../api/source/schemas/chart.js';
import { objectsAt, stringAt } from '../../base/json.js';
import { type YamlDocument, parseYamlDocuments } from '../../base/yaml/index.js';
import { fail, orFail } from '../build/failure.js';
import { readText } from '../files/read.js';
import { type InputFile, type SourceTree, isWithin, resolvePath } from '../files/tree.js';

/**
 * The inputs for Helm, by their path in the workspace: either files under the folder `chart`, or the archive
 * `chart.tgz`.
 */
export type ChartContents = ReadonlyMap<string, InputFile | RemoteChart>;

/** A chart's contents, and the bytes of each entry. */
export interface ChartInputs {
  readonly contents: ChartContents;
  readonly files: ReadonlyMap<string, Buffer>;
}

const MAX_DEPTH = 10;

export function chartContentsOf({ origin, location }: Chart, tree: SourceTree): ChartContents {
  if (!('path' in origin)) return new Map([['chart.tgz', origin]]);
  const archive = tree.get(origin.path);
  if (archive) return new Map([['chart.tgz', orFail(tree.input(archive))]]);
  const contents = new Map<string, InputFile | RemoteChart>();

  const add = (folder: string, into: string, from: SourceLocation, depth: number): void => {
    const file = posix.join(folder, 'Chart.yaml');
    const described =
      readYaml(file, tree) ??
      fail(from, 'MissingFile', `The source has no ${file}. A Chart's path starts at the top of the source.`);
    if (depth > MAX_DEPTH)
      fail(
        from,
        'TooDeeplyNested',
        `Dependencies nest more than ${MAX_DEPTH} deep, or form a cycle. Remove this dependency.`,
      );
    for (const each of tree.all) {
      // A chart at the top of the source shares its folder with the fleet's manifests, so take only the chart's
      // standard files.
      if (folder === '' ? !OF_A_CHART.test(each.path) : !isWithin(each.path, folder)) continue;
      contents.set(posix.join(into, posix.relative(`/${folder}`, `/${each.path}`)), orFail(tree.input(each)));
    }
    // List the committed files before adding any dependency, because a dependency that is committed in charts/ is not
    // downloaded. If Chart.yaml lists two versions of one chart under different aliases, the first version's entry in
    // `contents` would otherwise make the second look committed.
    const committed = [...contents.keys()];
    const locked = objectsAt(readYaml(posix.join(folder, 'Chart.lock'), tree)?.value, 'dependencies');
    objectsAt(described.value, 'dependencies').forEach((dependency, index) => {
      const place = { file, line: described.lineOf(['dependencies', index]) };
      const [name = '', repository = '', wanted = ''] = ['name', 'repository', 'version'].map((field) =>
        stringAt(dependency, field),
      );
      if (!CHART_NAME.test(name))
        fail(place, 'InvalidName', 'A dependency needs the name of a chart. Set its name field.');
      const local = repository.startsWith('file://') ? resolvePath(folder, repository.slice('file://'.length)) : '';
      if (local === undefined)
        fail(
          place,
          'LeavesSource',
          `The dependency ${name} is outside the source. Copy that chart into the source, and correct its file:// path.`,
        );
      const slot = `${into}/charts/${name}`;
      const isVendored = (path: string): boolean =>
        path.startsWith(slot) && /^(\/|(-v?\d[^/]*)?\.tgz$)/.test(path.slice(slot.length));
      if (repository === '' || committed.some(isVendored)) return;
      if (repository.startsWith('file://')) return add(local, slot, place, depth + 1);
      const version = EXACT_VERSION.test(wanted)
        ? wanted
        : (stringAt(
            locked.find((each) => each.name === name),
            'version',
          ) ?? '');
      if (!REPOSITORY.test(repository) || !EXACT_VERSION.test(version)) {
        const message = `The dependency ${name} needs a repository URL without credentials, and an exact version here or in Chart.lock. Or commit it in charts/.`;
        fail(place, 'UnpinnedDependency', message);
      }
      contents.set(`${slot}-${version}.tgz`, { repository: repository.replace(/\/+$/, ''), name, version });
    });
  };
  add(origin.path, 'chart', location, 0);
  return contents;
}

const OF_A_CHART = /^(Chart\.(yaml|lock)$|values\.(yaml|schema\.json)$|\.helmignore$|(templates|crds|charts|files)\/)/;

function readYaml(path: string, tree: SourceTree): YamlDocument | undefined {
  const entry = tree.get(path);
  if (!entry) return undefined;
  const { documents, errors } = parseYamlDocuments(orFail(readText(orFail(tree.input(entry)))));
  if (errors[0]) fail({ file: path, line: errors[0].line }, errors[0].code, errors[0].reason);
  return documents[0];
}
