import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Document, Scalar, YAMLMap, isMap, isScalar } from 'yaml';
import type { Diagnostic } from '../../api/diagnostics.js';
import { API_VERSIONS } from '../../api/kubernetes/well-known.js';
import type { Cluster } from '../../api/source/cluster.js';
import { type Json, canonicalJson, stringAt } from '../../base/json.js';
import { type EncodedText, decodeText, encodeText } from '../../base/text.js';
import { editObject } from '../../base/yaml/edit.js';
import type { YamlPath } from '../../base/yaml/values.js';
import { formatDiagnostics } from '../../cli/output.js';
import { loadSource } from '../../fleet/loading.js';
import { readDirectory } from '../../source/directory.js';
import type { SourceFolder } from '../source-folder.js';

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

/** The parts of a Cluster that joining sets. */
export type ClusterFields = Pick<Cluster, 'name' | 'labels' | 'annotations' | 'spec'>;

export const blankCluster = (name: string): ClusterFields => ({
  name,
  labels: {},
  annotations: {},
  spec: { syncMode: 'Pull' },
});

const fingerprint = ({ name, labels, annotations, spec }: ClusterFields): string =>
  canonicalJson({ name, labels, annotations, spec });

interface Draft extends EncodedText {
  readonly before: Buffer | undefined;
  text: string;
}

/** Edits of Cluster files, which stay in memory until all of them are known to have the effect that was meant. */
export class ClusterFiles {
  readonly #drafts = new Map<string, Draft>();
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
    const draft = known ? await this.#open(known.location.file) : this.#create(name);
    const isWanted = (object: Json): boolean =>
      stringAt(object, 'apiVersion') === API_VERSIONS.cluster &&
      stringAt(object, 'kind') === 'Cluster' &&
      stringAt(object, 'metadata', 'name') === name;
    const edit = (document: Document, path: YamlPath): void =>
      change(document, path, known ?? blankCluster(name), wanted);
    // An edit that finds no place is caught by `check`.
    draft.text = editObject(draft.text, isWanted, edit) ?? draft.text;
    this.#expected.set(name, wanted);
  }

  /** Reads the source as it would be. An anchor, a patch or an ignore rule can make an edit miss, or reach too far. Gives its warnings. */
  async check(): Promise<readonly Diagnostic[]> {
    if (this.#drafts.size === 0) return this.folder.loaded.diagnostics;
    const { dir } = this.folder;
    const files = (await readDirectory(dir)).filter(({ path }) => !this.#drafts.has(path));
    for (const [path, draft] of this.#drafts) files.push({ path, kind: 'file', read: () => encodeText(draft) });
    const { usable, diagnostics } = await loadSource(files);
    if (!usable) {
      process.stderr.write(formatDiagnostics(diagnostics, dir));
      throw new Error('The source would have these errors. Nothing was written.');
    }
    const found = new Map(usable.source.clusters.map((cluster) => [cluster.name, fingerprint(cluster)]));
    const name = [...this.#expected.values()].find((each) => found.get(each.name) !== fingerprint(each))?.name;
    if (name === undefined) return diagnostics;
    const location = this.#known.get(name)?.location;
    const problem = location
      ? `${join(dir, location.file)}:${location.line}: ${name} shares fields with another object, or is generated. Write it out in full.`
      : `${join(dir, pathOf(name))} would not be read, because of an ignore rule or a kustomization. Add a Cluster ${name} where yours are, and join again.`;
    throw new Error(`${problem} Nothing was written.`);
  }

  /** Gives the paths. If one cannot be written, the others are put back. */
  async write(): Promise<string[]> {
    const written = new Map<string, Draft>();
    try {
      for (const [path, draft] of this.#drafts) {
        const file = join(this.folder.dir, path);
        await mkdir(dirname(file), { recursive: true });
        await writeFile(file, encodeText(draft), { flag: draft.before ? 'w' : 'wx' });
        written.set(file, draft);
      }
    } catch (error) {
      for (const [file, { before }] of written) await (before ? writeFile(file, before) : rm(file));
      throw error;
    }
    return [...written.keys()];
  }

  async #open(path: string): Promise<Draft> {
    const opened = this.#drafts.get(path);
    if (opened) return opened;
    const before = await readFile(join(this.folder.dir, path));
    return this.#keep(path, { before, ...decodeText(before) });
  }

  #create(name: string): Draft {
    const file = join(this.folder.dir, pathOf(name));
    if (existsSync(file))
      throw new Error(`${file} is there already, and is not the Cluster ${name}. Rename it. Nothing was written.`);
    return this.#keep(pathOf(name), { before: undefined, text: clusterText(name) });
  }

  #keep(path: string, draft: Draft): Draft {
    this.#drafts.set(path, draft);
    return draft;
  }
}

const pathOf = (name: string): string => `clusters/${name}.yaml`;

/** The document is written with no schema, so what could be read as a number or a boolean is quoted here. */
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
    // The old node has the comments.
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
