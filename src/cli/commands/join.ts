import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { ClusterFiles } from '../../admin/joining/cluster-files.js';
import { type Enrolment, type JoinStep, enrol } from '../../admin/joining/enrolment.js';
import { installCommand, installScript, serverUrl } from '../../admin/joining/install-script.js';
import { HUB_KEYS_FILE, KeyStore, readHubKeys } from '../../admin/joining/key-store.js';
import { type Site, siteErrors } from '../../admin/joining/site.js';
import { MAX_CSV_BYTES, parseSites } from '../../admin/joining/sites-csv.js';
import { SourceFolder } from '../../admin/source-folder.js';
import { messageOf } from '../../api/diagnostics.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { shellWord } from '../../base/shell.js';
import { UsageError } from '../../base/usage-error.js';
import { plural } from '../../base/words.js';
import { LABEL_CASE } from '../../source/assemble/label-case.js';
import { originUrlOf } from '../../source/files/work-tree.js';
import { formatDiagnostics, say } from '../output.js';

export interface JoinFlags extends Omit<Site, 'name' | 'labels' | 'zones'> {
  readonly dir: string;
  readonly from?: string;
  readonly ignoreColumn?: string[];
  readonly label?: string[];
  readonly zone?: string[];
  readonly keysDir?: string;
  readonly repo?: string;
  readonly rotate?: boolean;
  readonly retire?: boolean;
}

const SHOWN_PROBLEMS = 50;

export async function join(name: string | undefined, flags: JoinFlags): Promise<void> {
  const step: JoinStep = flags.rotate ? 'Rotate' : flags.retire ? 'Retire' : 'Join';
  const sites = await sitesFrom(name, flags);
  const folder = await SourceFolder.open(flags.dir);
  const hub = await readHubKeys(flags.dir);
  if (!hub) {
    const mend = `Run "gitmada init ${shellWord(flags.dir)}", or put the hub's public key in that file`;
    throw new Error(`${flags.dir} has no ${HUB_KEYS_FILE}. ${mend}.`);
  }
  const store = KeyStore.at(flags.keysDir, hub.label, flags.dir);
  const files = new ClusterFiles(folder);
  const enrolments: Enrolment[] = [];
  for (const site of sites) {
    const enrolment = await enrol(site, files.get(site.name), step, store);
    await files.put(enrolment.cluster);
    enrolments.push(enrolment);
  }
  const misspelt = (await files.check()).filter(({ code }) => code === LABEL_CASE);
  process.stderr.write(formatDiagnostics(misspelt, flags.dir));

  // Private keys first: a key that the source lists must not be one that nobody has.
  for (const { owner, newKeys: made } of enrolments) if (made) await store.add(owner, made);
  const written = await files.write();
  for (const file of written) process.stdout.write(`${file}\n`);

  const fleetRepo = folder.source.fleet.stateRepo ?? flags.repo ?? (await originUrlOf(flags.dir));
  const commands: string[] = [];
  for (const { cluster, owner, keys } of enrolments) {
    if (!store.has(owner, keys.at(-1) ?? '')) {
      say(`${cluster.name} gets no script: its keys are not in ${store.dir}. Check --keys-dir, or use --rotate.`);
      continue;
    }
    const repo = serverUrl(cluster.annotations[ANNOTATIONS.stateRepo] ?? fleetRepo);
    const values = { cluster: cluster.name, hubKeys: hub.keys };
    const held = keys.filter((key) => store.has(owner, key));
    await store.writeScript(owner, installScript({ role: 'agent', context: cluster.name, keys: held, repo, values }));
    const script = store.scriptOf(owner);
    commands.push(step === 'Join' ? installCommand(script, repo) : `KUBE_CONTEXT=CONTEXT sh ${shellWord(script)}`);
  }
  if (written.length === 0) say('The source is as asked already.');
  if (commands.length > 0) for (const line of nextSteps(step, commands, store)) say(line);
}

function nextSteps(step: JoinStep, commands: readonly string[], store: KeyStore): string[] {
  const run = [`     ${commands[0]}`];
  if (commands.length > 1)
    run.push(`   Each of the ${commands.length} sites has its own: ${store.scriptOf('clusters/NAME')}`);
  if (step === 'Join') {
    return [
      `Private keys are in ${store.dir}. Back it up.`,
      '1. Commit and merge the source.',
      '2. Install the agent:',
      ...run,
    ];
  }
  if (step === 'Retire')
    return ['1. Commit and merge the source.', '2. Take the old age key out of the cluster:', ...run];
  return [
    '1. Commit and merge the source, and let "gitmada wait" return. The hub then takes both the old and the new keys.',
    '2. Give the agent the new keys. It needs no restart:',
    ...run,
    '3. Once the agent has reported with them, within a few minutes, run this command with --retire in place of --rotate.',
  ];
}

async function sitesFrom(name: string | undefined, flags: JoinFlags): Promise<readonly Site[]> {
  const { from, provider, region, zone: zones, timeZone, heartbeat, stateRepo } = flags;
  if ((name === undefined) === (from === undefined))
    throw new UsageError('Name one cluster, or a CSV file of them with --from.');
  const labels = new Map(
    (flags.label ?? []).map((pair) => {
      const [, key, value] = /^([^=]*)=(.*)$/s.exec(pair) ?? [];
      if (key === undefined || value === undefined)
        throw new UsageError('--label: write KEY=VALUE, such as tier=edge.');
      return [key, value];
    }),
  );
  const given: Site = { name: name ?? 'any', labels, provider, region, zones, timeZone, heartbeat, stateRepo };
  const faults = siteErrors(given);
  if (faults.length > 0) throw new UsageError(faults.join(' '));
  if (from === undefined) return [given];
  // The flags fill in what a row leaves empty.
  return (await readSites(from, flags.ignoreColumn)).map((row) => ({
    ...given,
    ...row,
    zones: row.zones ?? zones,
    labels: new Map([...labels, ...row.labels]),
  }));
}

async function readSites(file: string, ignored?: readonly string[]): Promise<readonly Site[]> {
  // One byte past the limit is enough to refuse it.
  const bytes = await buffer(createReadStream(file, { end: MAX_CSV_BYTES })).catch((error: unknown) => {
    throw new UsageError(`--from ${file}: ${messageOf(error)}`);
  });
  const { sites, labels, problems } = parseSites(bytes, ignored);
  for (const { line, message } of problems.slice(0, SHOWN_PROBLEMS)) say(`${file}:${line}: ${message}`);
  if (problems.length > 0) throw new Error(`${file} has ${plural(problems.length, 'error')}. Nothing was written.`);
  say(`Read ${plural(sites.length, 'site')}. Columns that are labels: ${labels.join(', ') || 'none'}.`);
  return sites;
}
