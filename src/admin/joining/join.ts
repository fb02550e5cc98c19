import { GATEWAY_REPO, stateRepoOf } from '../../api/protocol/cluster-access.js';
import type { FleetSettings } from '../../api/source/source.js';
import { groupBy } from '../../base/collections.js';
import { shellWord } from '../../base/shell.js';
import { LABEL_CASE } from '../../source/assemble/label-case.js';
import { originUrlOf } from '../../source/files/work-tree.js';
import type { Reporter } from '../reporter.js';
import { SourceFolder } from '../source-folder.js';
import { ClusterFiles } from './cluster-files.js';
import { type Enrolment, type JoinStep, enrol } from './enrolment.js';
import { type Install, installCommand, installScript, serverUrl } from './install-script.js';
import { HUB_KEYS_FILE, type HubPublicKeys, KeyStore, readHubKeys } from './key-store.js';
import type { Site } from './site.js';

interface JoinOptions {
  readonly dir: string;
  readonly step: JoinStep;
  readonly keysDir?: string;
  /** The agents' repository if the source names no gateway or state repository. Default: the folder's origin. */
  readonly repo?: string;
}

/**
 * Writes each site's Cluster to the source, and its private keys and install script to the key store. Every edit is
 * checked before any file is written.
 */
export async function joinSites(
  sites: readonly Site[],
  { dir, step, keysDir, repo }: JoinOptions,
  reporter: Reporter,
): Promise<void> {
  const folder = await SourceFolder.open(dir);
  const hub = await readHubKeys(dir);
  if (!hub) {
    throw new Error(
      `${dir} has no ${HUB_KEYS_FILE}. Run "gitmada init ${shellWord(dir)}", or put the hub's public key in that file.`,
    );
  }
  const store = KeyStore.at(keysDir, hub.label, dir);
  const files = new ClusterFiles(folder);
  const enrolments: Enrolment[] = [];
  for (const site of sites) {
    const enrolment = await enrol(site, files.get(site.name), step, store);
    await files.put(enrolment.cluster);
    enrolments.push(enrolment);
  }
  reporter.warn(
    (await files.check()).filter(({ code }) => code === LABEL_CASE),
    dir,
  );

  // Save the private keys first. After a crash, the source must not list a public key whose private half is lost.
  for (const { owner, newKeys } of enrolments) if (newKeys) await store.add(owner, newKeys);
  const written = await files.write();
  for (const file of written) reporter.wrote(file);

  const [{ fleet }, sourceRepo] = [folder.source, repo ?? (await originUrlOf(dir))];
  const commands = await writeInstallScripts(enrolments, { store, hub, fleet, sourceRepo, step }, reporter);
  if (written.length === 0) reporter.note('The source already has these Clusters and keys, so it was not changed.');
  if (commands.length > 0) for (const line of nextSteps(step, commands, store)) reporter.note(line);
}

interface ScriptOptions {
  readonly store: KeyStore;
  readonly hub: HubPublicKeys;
  readonly fleet: FleetSettings;
  readonly sourceRepo: string | undefined;
  readonly step: JoinStep;
}

/** Writes a script for each site whose newest keys are on this machine, and returns the commands that run them. */
async function writeInstallScripts(
  enrolments: readonly Enrolment[],
  { store, hub, fleet, sourceRepo, step }: ScriptOptions,
  reporter: Reporter,
): Promise<string[]> {
  const commands: string[] = [];
  for (const { cluster, owner, keys } of enrolments) {
    if (!store.has(owner, keys.at(-1) ?? '')) {
      reporter.note(
        `${cluster.name} gets no install script: its keys are not in ${store.dir}. Check --keys-dir, or use --rotate.`,
      );
      continue;
    }
    const stateRepo = stateRepoOf(cluster, fleet);
    const install: Install = {
      role: 'agent',
      context: cluster.name,
      keys: keys.filter((key) => store.has(owner, key)),
      ...(stateRepo === GATEWAY_REPO ? { gateway: fleet.gateway } : { repo: serverUrl(stateRepo ?? sourceRepo) }),
      values: { cluster: cluster.name, hubKeys: hub.keys },
    };
    await store.writeScript(owner, installScript(install));
    const script = store.scriptOf(owner);
    commands.push(step === 'Join' ? installCommand(script, install) : `KUBE_CONTEXT=CONTEXT sh ${shellWord(script)}`);
  }
  return commands;
}

function nextSteps(step: JoinStep, commands: readonly string[], store: KeyStore): string[] {
  // One example of each form, since only the sites that have a state repository need a credential.
  const forms = groupBy(commands, (command) => command.slice(0, command.indexOf(' sh ')));
  const run = [...forms.values()].map(([example]) => `     ${example}`);
  if (commands.length > 1)
    run.push(`   Each of the ${commands.length} sites has its own: ${store.scriptOf('clusters/NAME')}`);
  if (step === 'Join') {
    return [
      `Private keys are in ${store.dir}. Back that folder up.`,
      '1. Commit and merge the source.',
      '2. Install the agent:',
      ...run,
    ];
  }
  if (step === 'Retire')
    return ['1. Commit and merge the source.', '2. Take the old age key out of the cluster:', ...run];
  return [
    '1. Commit and merge the source, and let "gitmada wait" return. The hub then accepts both the old and the new keys.',
    '2. Give the agent the new keys. It needs no restart:',
    ...run,
    '3. Once the agent has reported with them, within a few minutes, run this command with --retire in place of --rotate.',
  ];
}
