import assert from 'node:assert/strict';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { generateSigningKey } from '../../../src/crypto/ssh-keys.js';
import { reservePorts } from '../../../src/sandbox/ports.js';
import type { Daemon } from '../../../src/sandbox/process.js';
import { cloneWorkingCopy } from '../../../src/sandbox/working-copy.js';
import { issueCertificate } from '../../git/links.js';
import { gitmada } from '../../support/gitmada.js';
import { startRelay } from '../../support/tcp-relay.js';
import type { GitBackend } from '../agents/hosts.js';
import { startHub, until } from '../agents/hub.js';
import { countTraffic } from '../agents/traffic.js';
import { cpuSecondsOf, memoryOf } from '../cluster/processes.js';
import { logLines } from '../fleet/rig.js';
import { clusterName, upTo } from '../fleet/source.js';
import { webhookFlags } from '../webhook.js';
import { startLink } from './link.js';
import { FOLLOWED_SITES, Sites } from './sites.js';
import { CHANGED_KEY, PUSHES_PER_MINUTE, gatewaySource } from './source.js';

export interface Plan {
  readonly clusters: number;
  readonly isLight: boolean;
  readonly dir: string;
  readonly progress: (text: string) => void;
}

/** A line of hub-probe.js. */
interface Sighting {
  readonly at: number;
  /** The clusters whose report now has a new version of the changed Deployment applied. */
  readonly known: string[];
  readonly silent: string[];
}

const PROBE = new URL('hub-probe.js', import.meta.url).href;

export type Rig = Awaited<ReturnType<typeof buildRig>>;

/** Starts a hub with a gateway on the host, and one agent for each cluster, and stops them when `work` ends. */
export async function withRig<Result>(host: GitBackend, plan: Plan, work: (rig: Rig) => Promise<Result>) {
  const cleanups: (() => unknown)[] = [];
  try {
    return await work(await buildRig(host, plan, cleanups));
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

async function buildRig(host: GitBackend, plan: Plan, cleanups: (() => unknown)[]) {
  const { dir, clusters, isLight, progress } = plan;
  const stopLater = <Part extends { stop(): unknown }>(part: Part) => (cleanups.push(() => part.stop()), part);
  const { apiServer: gatewayPort, etcdPeer: webhookPort, release } = await reservePorts();
  cleanups.push(release);
  const gateway = `https://127.0.0.1:${gatewayPort}`;
  const { caFile } = issueCertificate(dir, 'gateway');
  const hubKey = generateSigningKey('hub');
  const source = gatewaySource(clusters, gateway);
  // The user's own pushes go straight to the host, and so take nothing from the hub's budget.
  const copy = await cloneWorkingCopy(host.url.replace('//', `//ops:${host.token}@`), join(dir, 'copy'));
  const firstCommit = await copy.commit('Start', source.files);
  const traffic = stopLater(await countTraffic(host.url, PUSHES_PER_MINUTE));

  let announcedAt = 0;
  const webhooks = await startRelay(webhookPort, (client) =>
    client.on('data', (chunk) => chunk.includes('"refs/heads/main"') && (announcedAt ||= Date.now())),
  );
  await host.addWebhook(`http://127.0.0.1:${stopLater(webhooks).port}/webhook`);

  const probeFile = join(dir, 'probe.jsonl');
  await writeFile(probeFile, '');
  const tls = ['--gateway-cert-file', join(dir, 'gateway.pem'), '--gateway-key-file', join(dir, 'gateway.key')];
  const options = {
    flags: ['--gateway', `127.0.0.1:${gatewayPort}`, ...tls, ...webhookFlags(webhookPort)],
    nodeFlags: ['--import', PROBE],
    variables: { PROBE_FILE: probeFile, PROBE_KEY: CHANGED_KEY, NODE_EXTRA_CA_CERTS: caFile },
  };
  const newHub = async () => stopLater(await startHub(traffic.url, host.token, hubKey.privateText, dir, options));
  let hub: Daemon = await newHub();
  let earlierPeak = 0;

  const links = new Map<string, Awaited<ReturnType<typeof startLink>>>();
  // A relay for every site would take CPU time from the hub.
  for (const index of upTo(FOLLOWED_SITES)) links.set(clusterName(index), stopLater(await startLink(gatewayPort)));
  const sites = stopLater(new Sites(caFile));
  cleanups.push(() => {
    for (const [text, count] of [...sites.warnings].slice(0, 10)) progress(`agents warned ${count} times: ${text}`);
  });

  return {
    ...plan,
    host,
    traffic,
    sites,
    links,
    firstCommit,
    startAgents() {
      const urlOf = (name: string) => links.get(name)?.url ?? gateway;
      const all = source.sites.map(({ name, privateText }) => ({ name, privateText, url: urlOf(name) }));
      sites.start({ sites: all, hubKey: hubKey.publicKey, isLight });
    },
    until: (what: string, holds: () => unknown, everyMs = 100) =>
      until(what, hub, everyMs, () => (assert.ok(sites.running, 'A process of agents has ended.'), holds())),
    /** Pushes with the git command. `landedAt` is when that returned or the webhook came, whichever was first. */
    async push(files: Record<string, string>) {
      for (const [path, text] of Object.entries(files)) await writeFile(join(copy.dir, path), text);
      await copy.git(['commit', '--quiet', '--message', 'Change one image', ...Object.keys(files)]);
      const commit = (await copy.git(['rev-parse', 'HEAD'])).trim();
      const startedAt = Date.now();
      announcedAt = 0;
      await copy.git(['push', '--quiet', 'origin', 'HEAD']);
      return { commit, startedAt, landedAt: announcedAt || Date.now() };
    },
    /** When the webhook for the last push came. */
    announcedAt: () => announcedAt,
    /** Runs `gitmada wait`, and returns when it ended. */
    async wait(commit: string) {
      const args = ['wait', commit, '--repo', traffic.url, '--timeout', '10m'];
      const { code, stderr } = await gitmada(args, { env: { GITMADA_TOKEN: host.token } });
      assert.equal(code, 0, `gitmada wait: ${stderr.slice(-2000)}`);
      return Date.now();
    },
    sightings: async (): Promise<Sighting[]> => logLines(await readFile(probeFile, 'utf8')),
    hubCpuSeconds: () => cpuSecondsOf(hub),
    hubPeakMegabytes: () => Math.max(earlierPeak, memoryOf([hub], 'VmHWM')),
    /** Kills the hub and starts another. Returns when it was killed. */
    async restartHub() {
      earlierPeak = memoryOf([hub], 'VmHWM');
      const killedAt = Date.now();
      await hub.stop('SIGKILL');
      sites.mark();
      hub = await newHub();
      return killedAt;
    },
  };
}
