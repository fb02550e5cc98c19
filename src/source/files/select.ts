import { errorAt, type Diagnostic } from '../../api/diagnostics.js';
import { compareText } from '../../base/json.js';
import { ancestorsOf, IgnoreRules, parentOf } from './ignore-rules.js';
import { OR_IGNORE, readText } from './read.js';
import { MAX_FILE_BYTES, type SourceFile } from './source-file.js';
import { type SourceTree, linkError } from './tree.js';

const MANIFEST_NAME = /\.(ya?ml|json)$/i;
/**
 * Files that are never manifests: editors' lock files, macOS resource forks, and package managers' large lock files.
 */
const TOOL_FILE = /^\.[#_]|^(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml)$/;
/**
 * A symlink that cannot be followed is an error, because it could stand for a folder of manifests. Links with these
 * names are clearly something else, and are skipped.
 */
const HARMLESS_LINK =
  /^\.|^(LICENSE|NOTICE|README|CODEOWNERS|Makefile)$|\.(md|txt|rst|adoc|pdf|png|jpg|svg|sh|py|toml)$/;

export const KUSTOMIZATION_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
/**
 * The paths that belong to a chart at the top of the source. The other files in that folder are the fleet's own
 * manifests.
 */
const CHART_PART = /^(Chart\.yaml$|(templates|crds|charts)\/)/;

/** The files of a source, sorted by how they are loaded. Each list is in path order. */
export interface SelectedFiles {
  /** Plain manifest files, which are parsed without a build. */
  readonly files: SourceFile[];
  /** The folders that have a kustomization. */
  readonly kustomizations: string[];
  /**
   * Manifest files inside a kustomization's folder or beside a chart's Chart.yaml. They take effect only if a build
   * reads them.
   */
  readonly unread: SourceFile[];
  /** An error for each link or submodule that may hold manifests and cannot be read. */
  readonly diagnostics: Diagnostic[];
}

export function selectFiles(tree: SourceTree): SelectedFiles {
  const diagnostics: Diagnostic[] = [];
  const visible = tree.all.filter(
    ({ path }) => !/(^|\/)(\.[^/]*|node_modules)\//.test(path) && !TOOL_FILE.test(nameOf(path)),
  );

  const rules = new IgnoreRules();
  for (const file of visible.filter(({ path }) => nameOf(path) === '.gitmadaignore')) {
    const target = tree.follow(file);
    const text = typeof target === 'string' ? linkError(file, target) : readText(target);
    if (typeof text === 'string') rules.add(parentOf(file.path), text);
    else diagnostics.push(text);
  }
  const wanted = visible
    .filter(({ path, kind }) => !rules.ignores(path, kind === 'submodule'))
    .sort((a, b) => compareText(a.path, b.path));

  const chartFiles = wanted.filter(marksChart);
  const charts = new Set(chartFiles.map(({ path }) => parentOf(path)));
  const inChart = (path: string): boolean =>
    charts.size > 0 &&
    ancestorsOf(path).some((folder) => charts.has(folder) && (folder !== '' || CHART_PART.test(path)));
  const outsideCharts = wanted.filter(({ path }) => !inChart(path));
  const built = new Set(
    outsideCharts.filter(({ path }) => KUSTOMIZATION_NAMES.includes(nameOf(path))).map(({ path }) => parentOf(path)),
  );
  const isBuilt = (path: string): boolean => built.size > 0 && ancestorsOf(path).some((folder) => built.has(folder));
  const plain = outsideCharts.filter(({ path }) => !isBuilt(path));

  const files = plain.filter(({ path, kind }) => kind === 'file' && MANIFEST_NAME.test(path));
  // A file that is also reached through symlinks is parsed once, so that its objects are not defined twice.
  const taken = new Set(files);
  for (const file of plain) {
    const { path, kind } = file;
    if (kind === 'submodule' && !nameOf(path).startsWith('.')) {
      const message = `A submodule's files are not in the commit. Copy them into the repository, ${OR_IGNORE}.`;
      diagnostics.push(errorAt({ file: path, line: 1 }, 'Submodule', message));
    }
    if (kind !== 'symlink' || (HARMLESS_LINK.test(nameOf(path)) && !MANIFEST_NAME.test(path))) continue;
    const target = tree.follow(file);
    if (typeof target === 'string') diagnostics.push(linkError(file, target));
    else if (MANIFEST_NAME.test(path) && !taken.has(target)) {
      taken.add(target);
      files.push({ path, kind: 'file', id: target.id, size: target.size, read: () => target.read() });
    }
  }
  // These files are parsed only to warn of a Cluster or policy that no build reads. Oversized files are left out: they
  // could not be parsed, and every file in this list is stored in the ledger.
  const unread = wanted.filter(
    ({ path, kind, size = 0 }) =>
      kind === 'file' &&
      size <= MAX_FILE_BYTES &&
      MANIFEST_NAME.test(path) &&
      (inChart(path) ? charts.has(parentOf(path)) : isBuilt(path)),
  );
  for (const { path } of [...files, ...unread, ...chartFiles]) tree.used.files.add(path);
  return { files: files.sort((a, b) => compareText(a.path, b.path)), kustomizations: [...built], unread, diagnostics };
}

/**
 * Whether a file is Helm's Chart.yaml, which makes its folder a chart. A Chart.yaml with `kind: Chart` does not count:
 * it is a manifest of gitmada's own Chart kind.
 */
function marksChart(file: SourceFile): boolean {
  if (nameOf(file.path) !== 'Chart.yaml') return false;
  const text = readText(file);
  return typeof text !== 'string' || !/(^|[{,]\s*)["']?kind["']?\s*:\s*["']?Chart\b/m.test(text);
}

function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}
