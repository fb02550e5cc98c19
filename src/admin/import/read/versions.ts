import { posix } from 'node:path';
import { EXACT_VERSION } from '../../../api/source/schemas/chart.js';
import { objectsAt, stringAt } from '../../../base/json.js';
import type { Fields } from './fields.js';
import type { Repository } from './repository.js';

interface Wanted {
  readonly chart: string;
  /** A version or a range. */
  readonly version?: string;
  /** The field that holds it. */
  readonly field: Fields;
  /** The version that an exported object's status gives. */
  readonly running?: string;
  /** A command that shows the running version. */
  readonly lookUp?: string;
}

/**
 * The exact version of a chart. A range is never guessed at, because a wrong version would upgrade or downgrade a running
 * release. If nothing at hand settles it, the range is returned and the release is held back.
 */
export function exactVersion(repository: Repository, wanted: Wanted): string {
  const { chart, version = '*', field, running, lookUp = 'helm list -A' } = wanted;
  const written = version.replace(/^=\s*/, '');
  if (EXACT_VERSION.test(written)) return written;
  if (running !== undefined && EXACT_VERSION.test(running)) return running;
  const [only, another] = new Set(versionsAtHand(repository, chart).filter((each) => satisfies(each, version)));
  if (only !== undefined && another === undefined) return only;
  const problem = wanted.version === undefined ? 'is not set, which means the latest' : `is the range "${version}"`;
  field.hold(`${problem}. Write the version of ${chart} that runs now in the Chart. "${lookUp}" shows it.`);
  return version;
}

/** The versions of a chart in the repository's lock files and vendored archives. */
function versionsAtHand(repository: Repository, chart: string): string[] {
  return repository.paths.flatMap((path) => {
    const name = posix.basename(path);
    if (name.startsWith(`${chart}-`) && name.endsWith('.tgz')) return name.slice(chart.length + 1, -'.tgz'.length);
    if (!['Chart.lock', 'requirements.lock'].includes(name)) return [];
    return objectsAt(repository.mapping(path), 'dependencies')
      .filter((dependency) => dependency.name === chart)
      .flatMap((dependency) => stringAt(dependency, 'version') ?? []);
  });
}

/** Whether a release version is in a range. False for a pre-release, and for any syntax that is not understood. */
export function satisfies(version: string, range: string): boolean {
  const numbers = /^v?(\d+)\.(\d+)\.(\d+)(\+.*)?$/.exec(version)?.slice(1, 4).map(Number);
  if (!numbers) return false;
  return range.split('||').some((all) =>
    all
      .replace(/(\S+) - (\S+)/, '>=$1 <=$2')
      .replace(/([<>=~^])\s+/g, '$1')
      .trim()
      .split(/[\s,]+/)
      .every((comparison) => meets(numbers, comparison)),
  );
}

function meets(numbers: readonly number[], comparison: string): boolean {
  const [, operator, written] =
    /^([<>!]?=?|[~^])v?((?:\d+|[xX*])(?:\.(?:\d+|[xX*])){0,2})(-[\w.]+)?$/.exec(comparison) ?? [];
  if (written === undefined) return false;
  const bound = (written.match(/^[\d.]*/)?.[0].match(/\d+/g) ?? []).map(Number);
  const orderWithin = (length: number): number =>
    bound
      .slice(0, length)
      .map((part, index) => (numbers[index] ?? 0) - part)
      .find(Boolean) ?? 0;
  const order = orderWithin(3);
  const verdicts: Record<string, boolean> = {
    '>': order > 0,
    '>=': order >= 0,
    '<': order < 0,
    '<=': order <= 0,
    '!=': order !== 0,
    '~': order >= 0 && orderWithin(2) === 0,
    '^': order >= 0 && orderWithin(bound.findIndex(Boolean) + 1 || 3) === 0,
  };
  return verdicts[operator ?? ''] ?? order === 0;
}
