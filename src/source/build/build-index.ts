import type { Builds } from '../../api/source/builds.js';
import { numberAt } from '../../base/json.js';
import type { StoredChart } from '../helm/releases/model.js';
import type { KustomizeOutput } from '../kustomize/build.js';
import type { StoredValues } from './stored-values.js';

/** Builds of another version are not read. The hub then works out from the Works which render each cluster has. */
const VERSION = 1;

/** The content of a source's Builds. docs/internals/formats.md describes it. */
export interface BuildIndex {
  /** By a digest of the kustomization's files. */
  readonly kustomizations: Readonly<Record<string, KustomizeOutput>>;
  /** A Chart that several overlays define has an entry for each. */
  readonly charts: readonly StoredChart[];
}

export function readIndex(builds: Builds | undefined, values: StoredValues): BuildIndex | undefined {
  const index = builds && values.read(builds);
  return numberAt(index, 'version') === VERSION ? (index as BuildIndex) : undefined;
}

/** Undefined if nothing was built. */
export function writeIndex(index: BuildIndex, values: StoredValues): Builds | undefined {
  const isEmpty = index.charts.length === 0 && Object.keys(index.kustomizations).length === 0;
  return isEmpty ? undefined : values.write({ version: VERSION, ...index });
}
