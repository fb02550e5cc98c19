import { posix } from 'node:path';
import type { SourceLocation } from '../../api/diagnostics.js';
import type { RemoteChart } from '../../api/source/chart.js';
import { CHART_NAME, EXACT_VERSION, REPOSITORY } from '../../api/source/schemas/chart.js';
import { objectsAt, stringAt } from '../../base/json.js';
import { type YamlDocument, parseYamlDocuments } from '../../base/yaml/index.js';
import { fail, orFail } from '../build/failure.js';
import { readText } from '../files/read.js';
import { type SourceTree, resolvePath } from '../files/tree.js';

/** An entry of a chart's `dependencies`. */
export interface Dependency {
  readonly name: string;
  readonly place: SourceLocation;
  /** Whether the entry names a repository. Without one, the dependency has to be in `charts/`. */
  readonly hasRepository: boolean;
  /** For a `file://` repository, its folder in the source. Null if that is outside the source. */
  readonly folder?: string | null;
  /** Set if the repository is a URL and the version is exact, here or in the lock file. */
  readonly remote?: RemoteChart;
}

/** The dependencies of the chart in a folder. As in Helm, requirements.yaml wins over Chart.yaml. */
export function dependenciesOf(folder: string, tree: SourceTree): Dependency[] {
  const read = (name: string): YamlDocument | undefined => readYaml(posix.join(folder, name), tree);
  const requirements = read('requirements.yaml');
  const isOld = objectsAt(requirements?.value, 'dependencies').length > 0;
  const [file, document] = isOld ? ['requirements.yaml', requirements] : ['Chart.yaml', read('Chart.yaml')];
  const lock = isOld ? (read('requirements.lock') ?? read('Chart.lock')) : read('Chart.lock');
  const pins = objectsAt(lock?.value, 'dependencies');
  return objectsAt(document?.value, 'dependencies').map((entry, index) => {
    const place = { file: posix.join(folder, file), line: document?.lineOf(['dependencies', index]) ?? 1 };
    const [name = '', written = ''] = ['name', 'repository'].map((field) => stringAt(entry, field));
    if (!CHART_NAME.test(name))
      fail(place, 'InvalidName', 'A dependency needs the name of a chart. Set its name field.');
    if (written.startsWith('file://'))
      return { name, place, hasRepository: true, folder: resolvePath(folder, written.slice('file://'.length)) ?? null };
    // A lock file keeps the order of the entries, which is all that tells two aliases of one chart apart.
    const pin = [pins[index], ...pins].find((each) => each?.name === name);
    const first = (field: string, pattern: RegExp): string | undefined =>
      [entry, pin].map((each) => stringAt(each, field) ?? '').find((text) => pattern.test(text));
    // For a repository that is named as `@stable`, the lock file has the URL.
    const [repository, version] = [first('repository', REPOSITORY), first('version', EXACT_VERSION)];
    const remote = repository && version ? { repository: repository.replace(/\/+$/, ''), name, version } : undefined;
    return { name, place, hasRepository: written !== '', remote };
  });
}

/** Whether a path in `charts/` is that of a dependency's folder or archive. With a version, no other version counts. */
export function isCopyOf(name: string, path: string, version?: string): boolean {
  if (!path.startsWith(name)) return false;
  const match = /^(?:\/|(?:-v?(\d[^/]*))?\.tgz$)/.exec(path.slice(name.length));
  return match !== null && (!version || !match[1] || match[1] === version.replace(/^v/, ''));
}

export function readYaml(path: string, tree: SourceTree): YamlDocument | undefined {
  const entry = tree.get(path);
  if (!entry) return undefined;
  const { documents, errors } = parseYamlDocuments(orFail(readText(orFail(tree.input(entry)))));
  if (errors[0]) fail({ file: path, line: errors[0].line }, errors[0].code, errors[0].reason);
  return documents[0];
}
