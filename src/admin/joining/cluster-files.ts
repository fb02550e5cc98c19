import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Document, Scalar, YAMLMap, isMap, isScalar } from 'yaml';
import type { Diagnostic } from '../../api/diagnostics.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import type { Cluster } from '../../api/source/cluster.js';
import { canonicalJson } from '../../base/json.js';
import { type EncodedText, decodeText, encodeText } from '../../base/text.js';
import { editObject } from '../../base/yaml/edit.js';
import type { YamlPath } from '../../base/yaml/values.js';
import { loadSource } from '../../fleet/loading.js';
import { readDirectory } from '../../source/directory.js';
import { SourceErrors } from '../source-errors.js';
import { type SourceFolder, isCluster } from '../source-folder.js';

export const clusterText = (
  name: string,
): string => `# An agent started with --cluster ${name} runs what is placed here.
apiVersion: ${API_VERSIONS.cluster}
kind: Cluster
metadata:
  name: "${name}"
spec:
  syncMode: Pull
`;

/** The fields of a Cluster that `gitmada join` sets. */
export type ClusterFields = Pick<Cluster, 'name' | 'labels' | 'annotations' | 'spec'>;

export const blankCluster = (name: string): ClusterFields => ({
  name,
  labels: {},
  annotations: {},
  spec: { syncMode: 'Pull' },
});

const fingerprint = ({ name, labels, annotations, spec }: ClusterFields): string =>
  canonicalJson({ name, labels, annotations, spec });

interface PendingFile extends EncodedText {
  readonly before: Buffer | undefined;
  text: string;
}

/**
 * A batch of edits to Cluster files. The edits stay in memory until `check` has confirmed that each has the intended
 * effect.
 */
export class ClusterFiles {
  readonly #pendingFiles = new Map<string, PendingFile>();
  readonly #known: ReadonlyMap<string, Cluster>;
  readonly #expected: Map<string, ClusterFields>;

  constructor(private readonly folder: SourceFolder) {
    this.#known = new Map(folder.source.clusters.map((cluster) => [cluster.name, cluster]));
    this.#expected = new Map(this.#known);
  }

  get(name: string): Cluster | undefined {
    return this.#known.get(name);
  }

  async put(wanted: ClusterFields): Promise<void> {
    const { name } = wanted;
    const known = this.#known.get(name);
    if (known && fingerprint(known) === fingerprint(wanted)) return;
    const pending = known ? await this.#open(known.location.file) : this.#create(name);
    const edit = (document: Document, path: YamlPath): void =>
      change(document, path, known ?? blankCluster(name), wanted);
    // If the Cluster cannot be found in the file's text, leave the text alone. `check` then reports it.
    pending.text = editObject(pending.text, isCluster(name), edit) ?? pending.text;
    this.#expected.set(name, wanted);
  }

  /**
   * Loads the source with the edits applied, and returns its warnings. Throws unless every Cluster comes out as
   * intended: a YAML anchor, a Kustomize patch or an ignore rule can cancel an edit, or spread it to another Cluster.
   */
  async check(): Promise<readonly Diagnostic[]> {
    if (this.#pendingFiles.size === 0) return this.folder.loaded.diagnostics;
    const { dir } = this.folder;
    const files = (await readDirectory(dir)).filter(({ path }) => !this.#pendingFiles.has(path));
    for (const [path, pending] of this.#pendingFiles)
      files.push({ path, kind: 'file', read: () => encodeText(pending) });
    const { usable, diagnostics } = await loadSource(files);
    if (!usable) throw new SourceErrors('The source would have these errors. Nothing was written.', dir, diagnostics);
    const found = new Map(usable.source.clusters.map((cluster) => [cluster.name, fingerprint(cluster)]));
    const name = [...this.#expected.values()].find((each) => found.get(each.name) !== fingerprint(each))?.name;
    if (name === undefined) return diagnostics;
    const location = this.#known.get(name)?.location;
    const problem = location
      ? `${join(dir, location.file)}:${location.line}: ${name} shares fields with another object, or is generated. Write the Cluster out in full.`
      : `${join(dir, pathOf(name))} would not be read, because of an ignore rule or a kustomization. Add a Cluster ${name} where yours are, and join again.`;
    throw new Error(`${problem} Nothing was written.`);
  }

  /** Writes all the files and returns their paths. If one write fails, the files written before it are restored. */
  async write(): Promise<string[]> {
    const written = new Map<string, PendingFile>();
    try {
      for (const [path, pending] of this.#pendingFiles) {
        const file = join(this.folder.dir, path);
        await mkdir(dirname(file), { recursive: true });
        await writeFile(file, encodeText(pending), { flag: pending.before ? 'w' : 'wx' });
        written.set(file, pending);
      }
    } catch (error) {
      for (const [file, { before }] of written) await (before ? writeFile(file, before) : rm(file));
      throw error;
    }
    return [...written.keys()];
  }

  async #open(path: string): Promise<PendingFile> {
    const opened = this.#pendingFiles.get(path);
    if (opened) return opened;
    const before = await readFile(join(this.folder.dir, path));
    return this.#keep(path, { before, ...decodeText(before) });
  }

  #create(name: string): PendingFile {
    const file = join(this.folder.dir, pathOf(name));
    if (existsSync(file))
      throw new Error(
        `${file} is there already, and is not the Cluster ${name}. Rename that file. Nothing was written.`,
      );
    return this.#keep(pathOf(name), { before: undefined, text: clusterText(name) });
  }

  #keep(path: string, pending: PendingFile): PendingFile {
    this.#pendingFiles.set(path, pending);
    return pending;
  }
}

const pathOf = (name: string): string => `clusters/${name}.yaml`;

/**
 * A YAML node for a string. The document is written without a schema, which quotes nothing, so quote here any text that
 * could be read back as a number or a boolean.
 */
function scalar(text: string): Scalar {
  const node = new Scalar(text);
  if (text.includes('\n')) node.type = 'BLOCK_LITERAL';
  else if (!/^[a-z]/i.test(text) || /^(y|n|yes|no|on|off|true|false|null|e[-+]?\d+)$/i.test(text))
    node.type = 'QUOTE_DOUBLE';
  return node;
}

function change(document: Document, path: YamlPath, before: ClusterFields, after: ClusterFields): void {
  const mapAt = (steps: readonly string[]): YAMLMap => {
    const top: unknown = path.length > 0 ? document.getIn(path) : document.contents;
    let map = isMap(top) ? top : new YAMLMap();
    for (const step of steps) {
      const found = map.get(step);
      const inner = isMap(found) ? found : new YAMLMap();
      if (inner !== found) map.set(step, inner);
      map = inner;
    }
    return map;
  };
  const set = (steps: readonly string[], key: string, value: string): void => {
    const map = mapAt(steps);
    const [old, node] = [map.get(key, true), scalar(value)];
    // Update an existing node in place, to keep its comments.
    if (isScalar(old)) Object.assign(old, { value, type: node.type });
    else map.set(scalar(key), node);
  };
  for (const part of ['labels', 'annotations'] as const) {
    for (const [key, value] of Object.entries(after[part]))
      if (before[part][key] !== value) set(['metadata', part], key, value);
  }
  for (const field of ['provider', 'region'] as const) {
    const value = after.spec[field];
    if (value !== undefined && value !== before.spec[field]) set(['spec'], field, value);
  }
  const { zones } = after.spec;
  if (zones && zones.join() !== before.spec.zones?.join()) {
    mapAt(['spec']).delete('zone');
    mapAt(['spec']).set('zones', document.createNode(zones.map(scalar), { flow: true }));
  }
}
