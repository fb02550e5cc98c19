// npm run soak -- [--minutes 20] [--gateway] [--json FILE]. See docs/internals/testing.md.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { formatTable } from '../../src/base/table.js';
import { minutesFrom, npmScript } from '../support/command-line.js';
import { listCounts } from '../support/figures.js';
import { runOnFleet } from '../support/long-run.js';
import { issueKeys } from '../support/signed-fleet.js';
import { Churn } from './churn.js';
import { MEASURES, inUnit, judge } from './flatness.js';
import { gauged, inventoryOf, usageOf } from './gauges.js';
import { relayTo } from './relay.js';

const MEMBERS = ['a', 'b'];
/**
 * Only this agent's connections are cut. A cut also closes leaked connections, so the other agent is there to show
 * leaks.
 */
const RELAYED = 'a';
const ROUND_MS = 3000;
const SAMPLE_MS = 10_000;

const command = npmScript('soak')
  .description('Runs a hub and two agents under steady churn, and fails if their memory, disk or open handles grow.')
  .option('--minutes <m>', 'how long the churn lasts; the first quarter is warm-up', minutesFrom(3), 20)
  .option('--gateway', "have the agents use the hub's gateway, and cut one's connections to it too")
  .option('--json <file>', 'also write every sample there')
  .parse();
const { minutes, gateway, json } = command.opts();
if (process.platform !== 'linux') command.error('error: the soak reads /proc, so it needs Linux.');

function startDaemons(fleet, keys, relay) {
  const { sandbox, dir } = fleet;
  const samplers = { hub: gauged('hub', dir, (env) => sandbox.startHub(keys.flagsOf('hub'), env)) };
  for (const name of MEMBERS) {
    const flags = [...keys.flagsOf(name), ...(name === RELAYED ? relay.flags : [])];
    const sample = gauged(name, dir, (env, home) => sandbox.startAgent(name, [...flags, '--state-dir', home], env));
    samplers[`agent ${name}`] = async () => ({ ...(await sample()), inventory: await inventoryOf(fleet, name) });
  }
  return samplers;
}

/** Prints a table of the verdicts, and returns true if no measure grows. */
function report(samples) {
  const verdicts = Object.entries(samples).flatMap(([daemon, series]) =>
    Object.entries(MEASURES)
      .filter(([measure]) => measure in series[0])
      .map(([measure, rule]) => ({
        daemon,
        ...rule,
        ...judge(
          series.map((each) => each[measure]),
          rule.allowance,
        ),
      })),
  );
  const rows = verdicts.map(({ daemon, title, unit, thirds, rise, allowance, grows }) => [
    daemon,
    title,
    ...[...thirds, rise, allowance].map((value) => inUnit(value, unit)),
    grows ? 'GROWS' : 'flat',
  ]);
  console.log(
    formatTable([['DAEMON', 'MEDIAN OF', 'FIRST THIRD', 'SECOND', 'LAST', 'RISE', 'ALLOWED', 'VERDICT'], ...rows]),
  );
  return verdicts.every(({ grows }) => !grows);
}

await runOnFleet(MEMBERS, { interval: '1s', gateway }, async (fleet, signal) => {
  const keys = await issueKeys(fleet);
  const relay = await relayTo(fleet.member(RELAYED), join(fleet.dir, 'relay.kubeconfig'), fleet.sandbox.gateway);
  const churn = new Churn(fleet, keys, relay);
  const first = await churn.begin();
  const samplers = startDaemons(fleet, keys, relay);
  await fleet.applied(first);

  const start = performance.now();
  const repositoryBefore = usageOf(fleet.sandbox.repo.path).disk;
  const every = async (periodMs, step) => {
    for (let turn = 0; performance.now() - start < minutes * 60_000; turn++) {
      await Promise.all([step(turn), delay(periodMs, undefined, { signal })]);
    }
  };
  const samples = Object.fromEntries(Object.keys(samplers).map((daemon) => [daemon, []]));
  await Promise.all([
    every(ROUND_MS, (round) => churn.round(round)),
    every(SAMPLE_MS, async (turn) => {
      for (const [daemon, sample] of Object.entries(samplers)) samples[daemon].push(await sample());
      if (json) writeFileSync(json, JSON.stringify(samples));
      const heaps = Object.entries(samples).map(([daemon, series]) => `${daemon} ${inUnit(series.at(-1).heap, 'MiB')}`);
      if (turn % 6 === 0) console.error(`Minute ${turn / 6} of ${minutes}. Live heap: ${heaps.join(', ')}`);
    }),
  ]);
  await churn.caughtUp();

  const flat = report(samples);
  const pods = fleet.sandbox.members.flatMap(({ kubelet }) => kubelet.journal());
  const writes = (await Promise.all(MEMBERS.map((name) => fleet.agentWrites(name)))).flat();
  const counts = {
    ...churn.counts,
    decisions: (await fleet.read()).fleet.ledger.sequence,
    'writes by agents': writes.length,
    'pods that succeeded': pods.filter(({ event }) => event === 'Succeeded').length,
  };
  const grown = usageOf(fleet.sandbox.repo.path).disk - repositoryBefore;
  console.log(`In ${minutes} minutes: ${listCounts(counts)}.`);
  console.log(`The git repository, which keeps history and is not judged, grew by ${inUnit(grown, 'MiB')}.`);
  console.log(flat ? 'All is flat.' : 'FAILED: something grows.');
  return flat;
});
