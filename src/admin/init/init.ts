import fs from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join, relative, sep } from 'node:path';
import git from 'isomorphic-git';
import { gatewayProblem, stateRepoProblem } from '../../api/protocol/cluster-access.js';
import type { Source } from '../../api/source/source.js';
import { UsageError } from '../../base/usage-error.js';
import { loadSource } from '../../fleet/loading.js';
import type { ForgeKind } from '../../forge/address.js';
import { checkWorkflowSettings, workflowFiles } from '../../forge/workflows/files.js';
import { readDirectory } from '../../source/directory.js';
import { cloneRoot, originUrlOf } from '../../source/files/work-tree.js';
import { clusterText } from '../joining/cluster-files.js';
import { type HubSetup, setUpHub } from '../joining/hub-setup.js';
import { serverUrl } from '../joining/install-script.js';
import { HUB_KEYS_FILE } from '../joining/key-store.js';
import type { Reporter } from '../reporter.js';
import { SourceErrors } from '../source-errors.js';
import { forgeNotes, gatewayNotes, hubNotes, nextStep } from './notes.js';
import { SAMPLE_APP, fleetText } from './sample-files.js';

export interface InitFlags {
  readonly clusters?: string[];
  readonly forge?: ForgeKind;
  readonly branch: string;
  readonly installFrom?: string;
  readonly stateRepo?: string;
  readonly gateway?: string;
  readonly keysDir?: string;
  readonly unsigned?: boolean;
}

/** Makes a folder a source, by adding the files that it lacks. No file is overwritten. */
export async function initSource(dir: string, flags: InitFlags, reporter: Reporter): Promise<void> {
  const { forge, branch } = flags;
  await checkUrls(dir, flags);
  const top = cloneRoot(dir);
  const root = top ?? dir;
  const path = relative(root, dir).replaceAll(sep, '/') || '.';
  if (forge) checkWorkflowSettings({ ...flags, path });
  const source = await loadOrCreate(dir);
  checkFleetFile(dir, source, flags);
  const { gateway = source.fleet.gateway, stateRepo = source.fleet.stateRepo } = flags;
  const settings = { ...flags, gateway };
  const workflows = workflowsFor(settings, path, relative(dir, root));
  const manifests = missingManifests(source, settings);
  const hub = await setUpHubIfNew(dir, settings, path);

  const files = new Map([...manifests, ...(hub?.files ?? []), ...workflows]);
  if (files.size === 0) return reporter.note(`${dir} is a source already. Nothing was written.`);
  await writeNewFiles(dir, files, reporter);
  if (top === undefined) await git.init({ fs, dir, defaultBranch: branch });

  const notes = [
    ...(forge ? forgeNotes(forge, settings, hub !== undefined) : []),
    ...(hub ? hubNotes(hub, gateway ?? stateRepo) : []),
    ...(gateway === undefined ? [nextStep(dir, branch, path)] : gatewayNotes(dir, gateway, hub !== undefined)),
  ];
  for (const note of notes) reporter.note(note);
}

async function checkUrls(dir: string, { stateRepo, gateway }: InitFlags): Promise<void> {
  const repoProblem = stateRepo === undefined ? undefined : stateRepoProblem(stateRepo);
  if (repoProblem) throw new UsageError(`--state-repo ${repoProblem}`);
  if (gateway === undefined) return;
  const problem = gatewayProblem(gateway);
  if (problem) throw new UsageError(`--gateway ${problem}`);
  const bare = (url = ''): string => url.replace(/(\.git)?\/?$/, '');
  if (bare(gateway) === bare(serverUrl(await originUrlOf(dir)))) {
    throw new UsageError(
      "--gateway is the source's repository. Give the address at which sites will reach the hub, such as https://gateway.example.com.",
    );
  }
}

/** The CI workflows for `--forge`. `toTop` leads from the source to the top of the repository, where forges look. */
function workflowsFor(flags: InitFlags, path: string, toTop: string): [string, string][] {
  const { forge, branch, installFrom, gateway } = flags;
  if (!forge) return [];
  const files = workflowFiles(forge, { branch, path, installFrom, hasGateway: gateway !== undefined });
  return [...files].map(([name, text]) => [join(toTop, name), text]);
}

async function loadOrCreate(dir: string): Promise<Source> {
  // If the path exists but is a file, `readDirectory` gives a clearer error than `mkdir` would.
  if (!fs.existsSync(dir)) await mkdir(dir, { recursive: true });
  const { usable, diagnostics } = await loadSource(await readDirectory(dir));
  if (usable) return usable.source;
  const message = `${dir} has files that cannot be read. Fix them, or list them in .gitmadaignore. Nothing was written.`;
  throw new SourceErrors(message, dir, diagnostics);
}

/** Refuses a URL that could only be set by editing the existing Fleet file, since `init` never changes a file. */
function checkFleetFile(dir: string, { fleet }: Source, flags: InitFlags): void {
  const field = (['gateway', 'stateRepo'] as const).find((name) => (flags[name] ?? fleet[name]) !== fleet[name]);
  if (field === undefined) return;
  const file = join(dir, fleet.location?.file ?? 'fleet.yaml');
  if (fs.existsSync(file))
    throw new Error(`${file} is there already. Set spec.${field} in the Fleet yourself. Nothing was written.`);
}

/** The Clusters and the Fleet that the source lacks, by path. Only an empty source gets the sample workload. */
function missingManifests({ clusters, templates, policies, fleet }: Source, flags: InitFlags): Map<string, string> {
  // A gateway refuses a Cluster without keys, so its Clusters are left to `gitmada join`.
  const wantsSamples = clusters.length === 0 && flags.gateway === undefined;
  const names = flags.clusters ?? (wantsSamples ? ['member-1', 'member-2'] : []);
  const files = new Map(
    names
      .filter((name) => !clusters.some((known) => known.name === name))
      .map((name) => [`clusters/${name}.yaml`, clusterText(name)]),
  );
  const isEmpty = clusters.length + templates.size + policies.length === 0;
  if (fleet.location === undefined && (isEmpty || flags.stateRepo || flags.gateway))
    files.set('fleet.yaml', fleetText(flags));
  if (isEmpty) files.set('apps/hello.yaml', SAMPLE_APP);
  return files;
}

async function setUpHubIfNew(
  dir: string,
  { unsigned, keysDir, branch, gateway }: InitFlags,
  path: string,
): Promise<HubSetup | undefined> {
  if (unsigned || fs.existsSync(join(dir, HUB_KEYS_FILE))) return undefined;
  return setUpHub(dir, { keysDir, branch, path, gateway });
}

async function writeNewFiles(dir: string, files: ReadonlyMap<string, string>, reporter: Reporter): Promise<void> {
  for (const [name, text] of files) {
    const file = join(dir, name);
    await mkdir(dirname(file), { recursive: true });
    if (fs.existsSync(file)) {
      reporter.note(`${file} is there already, and was left alone.`);
      continue;
    }
    await writeFile(file, text, { flag: 'wx' });
    reporter.wrote(file);
  }
}
