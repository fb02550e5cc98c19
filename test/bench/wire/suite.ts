import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { sum } from '../../../src/base/collections.js';
import { builtScript } from '../../../src/sandbox/built-script.js';
import { startMember } from '../../../src/sandbox/member.js';
import { environmentWithout, logTail, startDaemon } from '../../../src/sandbox/process.js';
import { findPrograms } from '../../../src/sandbox/programs.js';
import { yamlOf } from '../../support/manifests.js';
import { pushReports } from '../fleet/reports.js';
import { Rig, timeGitmada } from '../fleet/rig.js';
import { fleetSource, resource, resourceFile, upTo } from '../fleet/source.js';
import { type Row, type Setting, seriesOf } from '../results.js';
import { startTap } from './tap.js';

const CONFIG_MAP = 11;
const QUIET_POLLS = 16;
/** A push budget under which agents take turns to report, as by default, but wait at most 14 s for a turn. */
const fleetOf = (clusters) => ({
  apiVersion: 'gitmada.io/v1alpha1',
  kind: 'Fleet',
  metadata: { name: 'fleet' },
  spec: { pushesPerMinute: 6 * clusters },
});

/** The bytes of one agent, on a real control plane, in a repository of a thousand clusters. */
export async function measure({ runs, scale, dir, progress }: Setting): Promise<Row[]> {
  const size = Math.max(20, Math.round(1000 * scale));
  const { sites, files } = fleetSource({ clusters: size, resources: size });
  const [own, ...others] = sites;
  const rig = await Rig.start(dir, [...files, ['fleet.yaml', yamlOf(fleetOf(size))]]);
  const tap = await startTap(rig.server.port);
  let member, agent;
  try {
    progress('publishing the fleet');
    const repository = await rig.repository();
    await rig.coldHub(repository);
    await pushReports(repository, others);
    const programs = await findPrograms();
    member = await startMember({ name: own.name, dir: join(dir, 'member'), programs, nodes: { count: 3 } });
    const flags = {
      repo: Object.assign(new URL(repository.url), { port: tap.port }).href,
      cluster: own.name,
      kubeconfig: member.agentKubeconfig,
      interval: '1s',
      'state-dir': join(dir, 'state'),
      'signing-key': rig.save('agent-key', own.privateText),
      'hub-keys': rig.hubPublicKey,
    };
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    agent = startDaemon(process.execPath, [builtScript('cli/main.js'), 'agent', ...args], {
      logFile: join(dir, 'agent.log'),
      env: { ...environmentWithout('GITMADA_'), GITMADA_TOKEN: 'a'.repeat(40) },
    });
    /** The exchanges from `start` on, once the agent has reported and then only polled for a while. */
    const untilQuiet = async (start) => {
      for (const deadline = Date.now() + 600_000; ; await delay(250)) {
        assert(agent.running && Date.now() < deadline, `The agent did not come to rest:\n${await logTail(agent)}`);
        const all = tap
          .exchanges()
          .slice(start)
          .filter(({ kind }) => kind !== 'heartbeat');
        const last = all.findLastIndex(({ kind }) => kind !== 'poll');
        if (all[last]?.kind === 'report' && all.length - last > QUIET_POLLS) return all;
      }
    };
    const assertHealthy = async () => {
      const { stdout } = await timeGitmada(['status', '--repo', repository.url, '-o', 'json']);
      assert.equal(JSON.parse(stdout).clusters.find(({ name }) => name === own.name).healthy, size);
    };
    progress('first sync');
    await untilQuiet(0);
    await assertHealthy();

    const changes = [];
    for (const run of upTo(runs)) {
      progress(`change ${run + 1}`);
      await rig.commit([resourceFile(CONFIG_MAP, run + 1)]);
      await rig.push(repository);
      const start = tap.exchanges().length;
      await rig.coldHub(repository);
      const all = await untilQuiet(start);
      const { metadata, data } = resource(CONFIG_MAP, run + 1);
      const live = await member.request('GET', `/api/v1/namespaces/${metadata.namespace}/configmaps/${metadata.name}`);
      assert.deepEqual(live.body.data, data);
      const bytesOf = (wanted) => sum(all.filter(({ kind }) => kind === wanted).map(({ bytes }) => bytes));
      const polls = all.slice(0, -1).filter(({ kind }) => kind === 'poll');
      const sizes = polls.map(({ bytes }) => bytes);
      // The size varies a little with the number of HTTP chunks. An extra ref in the response would add over 100 bytes.
      assert(
        Math.max(...sizes) - Math.min(...sizes) < 50,
        `Some listing is no plain poll, and goes uncounted: ${sizes}`,
      );
      changes.push({ poll: all.at(-2).bytes, fetch: bytesOf('fetch'), report: bytesOf('report') });
    }
    await assertHealthy();
    const bytes = (figure) => seriesOf('gitmada', 'B', changes, figure);
    const heartbeats = tap.exchanges().filter(({ kind }) => kind === 'heartbeat');
    return [
      { work: 'Idle poll', ours: bytes(({ poll }) => poll), atMost: 1000 },
      {
        work: 'One change: poll, fetch and report',
        ours: bytes(({ poll, fetch, report }) => poll + fetch + report),
        atMost: 5000,
      },
      { work: '… of which the fetch', ours: bytes(({ fetch }) => fetch) },
      { work: '… of which the report, with its heartbeat', ours: bytes(({ report }) => report) },
      { work: 'Heartbeat', ours: seriesOf('gitmada', 'B', heartbeats, (each) => each.bytes) },
    ];
  } finally {
    await agent?.stop();
    await member?.stop();
    tap.stop();
    await rig.server.stop();
  }
}
