import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { generateSigningKey } from '../../../src/crypto/ssh-keys.js';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { run, waitUntilReady } from '../../../src/sandbox/process.js';
import { LEDGER_REF, statusRef, workRef } from '../../../src/state/refs.js';
import { cluster, clusterPolicy, yamlOf } from '../../support/manifests.js';
import { WEBHOOK_FLAGS, announcePush } from '../webhook.js';
import type { ReconcilerUnderTest } from './delivery.js';
import { until } from './processes.js';
import type { Testbed } from './testbed.js';

const CLUSTER = 'bench';
const MAIN = builtScript('cli/main.js');

/**
 * Commits the Cluster and a policy for everything. Returns the hub's and agent's arguments: the defaults, plus signing.
 */
export async function setUpFleet({ dir, forge, kubeconfig }: Testbed) {
  const [hubKey, agentKey] = [generateSigningKey('hub'), generateSigningKey('agent')];
  const file = (name: string, text: string) => writeFile(join(dir, name), text).then(() => join(dir, name));
  const member = cluster(CLUSTER, { annotations: { 'gitmada.io/agent-keys': agentKey.publicKey } });
  await forge.commit({ 'fleet.yaml': yamlOf(member, clusterPolicy('everything')) });
  return {
    hub: [MAIN, 'hub', '--repo', forge.url, '--signing-key', await file('hub.key', hubKey.privateText)],
    agent: [
      ...[MAIN, 'agent', '--repo', forge.url, '--cluster', CLUSTER, '--kubeconfig', kubeconfig],
      ...['--signing-key', await file('agent.key', agentKey.privateText)],
      ...['--hub-keys', await file('hub.pub', hubKey.publicKey)],
      // The agent's Helm chart also sets a state folder.
      ...['--state-dir', join(dir, 'state')],
    ],
  };
}

const git = ({ forge }: Testbed, ...args: string[]) => run('git', ['-C', forge.path, ...args]);

/** A file of the status branch, read by stock git. */
export const reported = async (testbed: Testbed, file: string) =>
  JSON.parse(await git(testbed, 'show', `${statusRef(CLUSTER)}:${file}`));

/** Whether the status branch shows just the Works of the work branch, applied. */
export async function isReported(testbed: Testbed): Promise<boolean> {
  if (!(await git(testbed, 'for-each-ref', statusRef(CLUSTER)))) return false;
  const blobsOf = async (ref: string) =>
    (await git(testbed, 'ls-tree', '-r', ref, 'works')).match(/\b[\da-f]{40}\b/g) ?? [];
  const [works, shards] = [await blobsOf(workRef(CLUSTER)), await blobsOf(statusRef(CLUSTER))];
  const texts = shards.length > 0 ? (await git(testbed, 'show', ...shards)).split(/^(?=\{)/m) : [];
  const reports: any[] = texts.flatMap((text) => Object.values(JSON.parse(text)));
  const applied = new Set(reports.filter((report) => report.applied).map(({ work }) => work));
  return reports.length === works.length && works.every((work) => applied.has(work));
}

/** A hub and an agent, each with a webhook, on a source that has no workload yet. */
export async function startGitmada(testbed: Testbed): Promise<ReconcilerUnderTest> {
  const { forge, processes } = testbed;
  const commands = await setUpFleet(testbed);
  await forge.push();
  const start = async (name: keyof typeof commands) => {
    const daemon = processes.start(name, process.execPath, [...commands[name], ...WEBHOOK_FLAGS]);
    const address = async () => /"url":"([^"]+)".*"Listening"/.exec(await daemon.log())?.[1];
    await waitUntilReady({ [name]: daemon }, async () => (await fetch(`${await address()}/readyz`)).ok);
    const webhook = `${await address()}/webhook`;
    // A webhook that is lost shows as a slow result, since polling goes on.
    forge.pushes.on('push', (ref) => announcePush(webhook, ref).catch(() => undefined));
    return daemon;
  };
  await start('hub');
  await until(
    'the hub has published',
    async () => forge.pushedAt.has(LEDGER_REF) && forge.pushedAt.has(workRef(CLUSTER)),
  );
  const agent = await start('agent');
  const settled = () => until('the agent reports every Work as applied', () => isReported(testbed));
  await settled();
  return { daemons: [agent], appliesFrom: workRef(CLUSTER), commit: forge.commit, settled, reportsLate: true };
}
