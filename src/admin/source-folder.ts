import { randomBytes } from 'node:crypto';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { API_VERSIONS } from '../api/kubernetes/well-known.js';
import type { Cluster } from '../api/source/cluster.js';
import type { DeletionApproval, Source } from '../api/source/source.js';
import { stringAt } from '../base/json.js';
import { decodeText, encodeText } from '../base/text.js';
import { UsageError } from '../base/usage-error.js';
import { type ObjectEdit, editObject } from '../base/yaml/edit.js';
import { stringifyYaml } from '../base/yaml/index.js';
import { remoteFrom } from '../cli/environment.js';
import { formatDiagnostics } from '../cli/output.js';
import type { RepoFlags } from '../fleet/credentials/flags.js';
import { FleetReader } from '../fleet/fleet-reader.js';
import type { FleetState } from '../fleet/fleet-state.js';
import { type LoadedSource, loadSource } from '../fleet/loading.js';
import { readDirectory } from '../source/directory.js';
import { cloneRoot, originUrlOf } from '../source/files/work-tree.js';
import { HEARTBEAT_REFS } from '../state/refs.js';

export type OptionalRepoFlags = Omit<RepoFlags, 'repo'> & { readonly repo?: string };

/** A source on disk that a command edits for the user to commit. */
export class SourceFolder {
  private constructor(
    readonly dir: string,
    readonly loaded: LoadedSource,
    readonly source: Source,
  ) {}

  /** A source with errors is not edited: what it means is not known. */
  static async open(dir: string): Promise<SourceFolder> {
    const loaded = await loadSource(await readDirectory(dir));
    if (loaded.usable) return new SourceFolder(dir, loaded, loaded.usable.source);
    process.stderr.write(formatDiagnostics(loaded.diagnostics, dir));
    throw new Error(`${dir} has errors. Mend them first. Nothing was written.`);
  }

  /** The fleet in `--repo`, or else in the folder's `origin`, or else in the folder's own repository. */
  async readFleet(flags: OptionalRepoFlags): Promise<FleetState> {
    return new FleetReader(remoteFrom({ ...flags, repo: flags.repo ?? (await repositoryOf(this.dir)) })).read([
      HEARTBEAT_REFS,
    ]);
  }

  /** Prints the file's path. A file with nothing left in it is removed. */
  async editCluster({ name, location }: Cluster, edit: ObjectEdit): Promise<void> {
    const file = join(this.dir, location.file);
    const isWanted = (object: unknown): boolean =>
      stringAt(object, 'apiVersion') === API_VERSIONS.cluster &&
      stringAt(object, 'kind') === 'Cluster' &&
      stringAt(object, 'metadata', 'name') === name;
    const { text, mark } = decodeText(await readFile(file));
    const edited = editObject(text, isWanted, edit);
    if (edited === undefined)
      throw new Error(
        `${file}:${location.line}: the Cluster is written in a form that cannot be edited. Edit it by hand.`,
      );
    if (/^(---)?\s*$/.test(edited)) await rm(file);
    else await writeFile(file, encodeText({ text: edited, mark }));
    process.stdout.write(`${file}\n`);
  }

  /** Prints the file's path. Each approval has a new name, since the hub never acts on one twice. */
  async addApproval(subject: string, spec: DeletionApproval['spec']): Promise<void> {
    const name = `${subject}-${new Date().toISOString().slice(0, 10)}-${randomBytes(3).toString('hex')}`;
    const file = join(this.dir, 'approvals', `${name}.yaml`);
    const header =
      '# Grants the deletions that are pending when the hub first sees it. After that it can be removed.\n';
    await mkdir(dirname(file), { recursive: true });
    await writeFile(
      file,
      header + stringifyYaml({ apiVersion: API_VERSIONS.gitmada, kind: 'DeletionApproval', metadata: { name }, spec }),
      { flag: 'wx' },
    );
    process.stdout.write(`${file}\n`);
  }
}

export async function repositoryOf(dir: string): Promise<string> {
  const root = cloneRoot(dir);
  if (root === undefined)
    throw new UsageError(`${dir} is in no git repository. Name the fleet's repository with --repo.`);
  const origin = await originUrlOf(root);
  if (origin === undefined) return root;
  return origin.startsWith('.') ? resolve(root, origin) : origin;
}
