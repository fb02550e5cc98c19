// Measures one fleet on one git host: a first sync, one change, and an idle period.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { openRemote } from '../../../src/git/open.js';
import { cloneWorkingCopy } from '../../../src/sandbox/working-copy.js';
import { WORK_REFS } from '../../../src/state/refs.js';
import { readFleet } from '../../../src/status/read/read-fleet.js';
import { AgentPool } from './agent-pool.js';
import { type GitBackend, looseBytes, sizeOf } from './hosts.js';
import { startHub, until } from './hub.js';
import { fleetFiles, workload, workloadFile } from './source.js';
import { type Span, countTraffic } from './traffic.js';

export interface Plan {
  readonly agents: number;
  readonly pushesPerMinute: number;
  readonly agentIntervalMs: number;
  readonly dir: string;
  readonly progress: (text: string) => void;
}

const SHORTEST_STEADY_MS = 20_000;

function runs({ cluster }: AgentPool['members'][number], release: number): boolean {
  const imageOf = (object) => object.spec?.template?.spec.containers[0].image;
  return workload(release).every((wanted) => {
    const live = cluster.get(keyOfManifest(wanted));
    return live && imageOf(live) === imageOf(wanted);
  });
}

/** Whether `gitmada status` would call each object of this commit healthy on each cluster. */
async function isReported(reader: FleetReader, commit: string, { members }: AgentPool): Promise<boolean> {
  const { fleet } = await readFleet(reader);
  const items = [...fleet.ledger.bindings.values()].flatMap((binding) =>
    binding.released.flatMap((group) => group.clusters.names.map((name) => fleet.itemOf(binding, group, name))),
  );
  return (
    fleet.ledger.source.commit === commit &&
    [...fleet.ledger.members.values()].every(({ liveness }) => liveness === 'Reporting') &&
    items.filter(({ applied, health }) => applied && health === 'Healthy').length ===
      members.length * workload(1).length
  );
}

export async function runFleet(host: GitBackend, { agents, pushesPerMinute, agentIntervalMs, dir, progress }: Plan) {
  const pool = new AgentPool(
    Array.from({ length: agents }, (_, index) => ({
      name: `edge-${String(index + 1).padStart(3, '0')}`,
      key: parseSigningKey(generateSigningKey('agent').privateText),
    })),
  );
  const hubKey = generateSigningKey('hub');
  // The benchmark's own requests bypass the proxy, so only those of the hub and the agents are counted.
  const copy = await cloneWorkingCopy(host.url.replace('//', `//ops:${host.token}@`), join(dir, 'copy'));
  const observer = openRemote(host.url, { token: async () => host.token });
  const reader = new FleetReader(observer);
  const size = () => sizeOf(host, dir);

  const first = await copy.commit('Start', { ...fleetFiles(pool.members, pushesPerMinute), ...workloadFile(1) });
  const traffic = await countTraffic(host.url);
  const begin = performance.now();
  const hub = await startHub(traffic.url, host.token, hubKey.privateText, dir);

  async function converge(commit: string, release: number, from: number) {
    let behind = pool.members;
    const isApplied = () => (behind = behind.filter((member) => !runs(member, release))).length === 0;
    const applied = await until(`release ${release} was applied`, hub, 250, isApplied);
    progress(`release ${release} applied after ${Math.round((applied - from) / 1000)} s`);
    const reported = await until(`release ${release} was reported`, hub, 3000, () => isReported(reader, commit, pool));
    progress(`release ${release} reported after ${Math.round((reported - from) / 1000)} s`);
    return { applied: [from, applied] as Span, reported: [from, reported] as Span };
  }

  try {
    const hasPublished = async () => (await observer.listRefs([WORK_REFS])).size === agents;
    const published = await until('the work branches were pushed', hub, 1000, hasPublished);
    pool.start(() => openRemote(traffic.url, { token: async () => host.token }), hubKey.publicKey, agentIntervalMs);
    const firstSync = await converge(first, 1, published);

    const synced = await size();
    const second = await copy.commit('Change one image', workloadFile(2));
    const change = await converge(second, 2, performance.now());
    const changed = await size();

    // A report is pushed with a heartbeat, which replaces the next regular one. Heartbeats return to their normal rate
    // a third of a period later.
    const [{ heartbeatSeconds }] = (await reader.read()).ledger.members.values();
    await delay(change.reported[1] + (heartbeatSeconds * 1000) / 3 - performance.now());
    const before = { refs: await observer.listRefs(['refs/heads/']), ...(await size()) };
    const [quietBytes, quietFrom] = [await looseBytes(host.path), performance.now()];
    await delay(Math.max(SHORTEST_STEADY_MS, (heartbeatSeconds * 1000) / 4));
    const [lastBytes, end] = [await looseBytes(host.path), performance.now()];
    const after = { refs: await observer.listRefs(['refs/heads/']), ...(await size()) };

    assert.deepEqual(after.refs, before.refs, 'A branch moved while nothing changed.');
    assert.ok(await isReported(reader, second, pool), 'The fleet did not stay healthy.');
    for (const { name, applies } of pool.members) assert.equal(applies, workload(1).length + 1, `Applies on ${name}`);
    const { reports, unreadable } = await reader.read();
    assert.deepEqual([reports.size, unreadable.size], [agents, 0], 'Each report must bear the signature of its agent.');

    return {
      traffic,
      heartbeatSeconds,
      warnings: pool.warnings.length,
      spans: {
        publish: [begin, published] as Span,
        firstSync,
        change,
        steady: [quietFrom, end] as Span,
        all: [begin, end] as Span,
      },
      bytes: {
        steady: { loose: lastBytes - quietBytes, packed: after.packed - before.packed },
        change: { loose: changed.loose - synced.loose, packed: changed.packed - synced.packed },
      },
    };
  } finally {
    await Promise.all([pool.stop(), hub.stop()]);
    traffic.stop();
    for (const warning of [...new Set(pool.warnings)].slice(0, 10)) progress(`an agent warned: ${warning}`);
  }
}
