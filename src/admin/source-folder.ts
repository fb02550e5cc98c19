import { randomBytes } from 'node:crypto';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { API_VERSIONS } from '../api/kubernetes/well-known.js';
import type { Cluster } from '../api/source/cluster.js';
import type { DeletionApproval, Source } from '../api/source/source.js';
import { stringAt } from '../base/json.js';
import { decodeText, encodeText } from '../base/text.js';
import { type ObjectEdit, editObject } from '../base/yaml/edit.js';
import { stringifyYaml } from '../base/yaml/index.js';
import type { FleetState } from '../fleet/fleet-state.js';
import { FleetContext } from '../fleet/load-context.js';
import { type LoadedSource, loadSource } from '../fleet/loading.js';
import { readDirectory } from '../source/directory.js';
import { HEARTBEAT_REFS } from '../state/refs.js';
import { type OptionalRepoFlags, fleetReaderFor } from './repository.js';
import { SourceErrors } from './source-errors.js';

/** A source in a local folder. Commands such as `cordon` and `approve` edit its files, and the user commits them. */
export class SourceFolder {
  private constructor(
    readonly dir: string,
    readonly loaded: LoadedSource,
    readonly source: Source,
  ) {}

  /** Loads the folder. Throws if the source has errors, since the effect of an edit could then not be known. */
  static async open(dir: string): Promise<SourceFolder> {
    const loaded = await loadSource(await readDirectory(dir));
    if (loaded.usable) return new SourceFolder(dir, loaded, loaded.usable.source);
    throw new SourceErrors(`${dir} has errors. Fix them first. Nothing was written.`, dir, loaded.diagnostics);
  }

  /** The fleet in `--repo`, or else in the folder's `origin`, or else in the folder's own repository. */
  async readFleet(flags: OptionalRepoFlags): Promise<FleetState> {
    return (await fleetReaderFor(flags, this.dir)).read([HEARTBEAT_REFS]);
  }

  /** Reads the fleet, and loads the folder again, as the hub would for that fleet's clusters. */
  async loadForFleet(flags: OptionalRepoFlags): Promise<{ state: FleetState; loaded: LoadedSource }> {
    const reader = await fleetReaderFor(flags, this.dir);
    const state = await reader.read([HEARTBEAT_REFS]);
    const loaded = await reader.sources.inFiles(await readDirectory(this.dir), new FleetContext(state, Date.now()));
    return { state, loaded };
  }

  /** Edits or removes a Cluster in its file, and returns the file's path. A file that ends up empty is deleted. */
  async editCluster({ name, location }: Cluster, edit: ObjectEdit): Promise<string> {
    const file = join(this.dir, location.file);
    const { text, mark } = decodeText(await readFile(file));
    const edited = editObject(text, isCluster(name), edit);
    if (edited === undefined)
      throw new Error(
        `${file}:${location.line}: the Cluster is written in a form that cannot be edited. Edit it by hand.`,
      );
    if (/^(---)?\s*$/.test(edited)) await rm(file);
    else await writeFile(file, encodeText({ text: edited, mark }));
    return file;
  }

  /**
   * Writes a DeletionApproval, and returns the file's path. Its name is random, because the hub acts on each approval
   * only once.
   */
  async addApproval(subject: string, spec: DeletionApproval['spec']): Promise<string> {
    const name = `${subject}-${new Date().toISOString().slice(0, 10)}-${randomBytes(3).toString('hex')}`;
    const file = join(this.dir, 'approvals', `${name}.yaml`);
    const header =
      '# An approval works once. It covers the deletions that are waiting when you merge it, and can then be removed.\n';
    await mkdir(dirname(file), { recursive: true });
    await writeFile(
      file,
      header + stringifyYaml({ apiVersion: API_VERSIONS.gitmada, kind: 'DeletionApproval', metadata: { name }, spec }),
      { flag: 'wx' },
    );
    return file;
  }
}

/** Matches the YAML object of the Cluster with this name. */
export const isCluster =
  (name: string) =>
  (object: unknown): boolean =>
    stringAt(object, 'apiVersion') === API_VERSIONS.cluster &&
    stringAt(object, 'kind') === 'Cluster' &&
    stringAt(object, 'metadata', 'name') === name;
