// npm run chaos -- [--minutes M] [--seed S] [--gateway] [--keep FOLDER]. See docs/internals/testing.md.
import { randomInt } from 'node:crypto';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { formatTable } from '../../src/base/table.js';
import { minutesFrom, npmScript, wholeFrom } from '../support/command-line.js';
import { listCounts } from '../support/figures.js';
import { runOnFleet } from '../support/long-run.js';
import { issueKeys } from '../support/signed-fleet.js';
import { GATEWAY_FAULTS } from './gateway-faults.js';
import { GatewayNetwork } from './gateway-network.js';
import { GitHost } from './git-host.js';
import { ChaosRun, Violation } from './run.js';
import { successesOf } from './safety.js';
import { VICTIMS } from './schedule.js';
import { MEMBERS } from './intent.js';

const command = npmScript('chaos')
  .description('Kills the hub, agents, API servers and the git server of a busy sandbox, and checks the promises.')
  .option('--minutes <m>', 'how long the faults last', minutesFrom(1), 5)
  .option('--seed <s>', 'fixes the order of commits and kills; default: a random one', wholeFrom(0))
  .option('--gateway', 'run two hubs with a gateway, and add the faults that only a gateway has')
  .option('--keep <folder>', 'copy the logs, the audit logs and the repository there at the end')
  .parse();
const { minutes, seed = randomInt(1_000_000), gateway, keep } = command.opts();
if (process.platform !== 'linux') command.error('error: the chaos run needs Linux.');

const during = (kills, moment) => kills.filter(({ moments }) => moments.includes(moment)).length;

function printCounts({ kills, killer, record, faults }) {
  const row = (name, some) =>
    [
      name,
      some.length,
      during(some, 'rollout'),
      during(some, 'handover'),
      some.filter(({ inPush }) => inPush).length,
    ].map(String);
  const rows = VICTIMS.map((name) =>
    row(
      name,
      kills.filter(({ victim }) => victim === name),
    ),
  );
  console.log(
    formatTable([['KILLED', 'TIMES', 'IN A ROLLOUT', 'IN A HANDOVER', 'INSIDE A PUSH'], ...rows, row('all', kills)]),
  );
  const successes = [...successesOf(record).values()];
  const counts = {
    commits: record.commits.length,
    'ref updates': record.updates.length,
    'stale locks': killer.locksLeft,
    'writes by agents': record.writes.length,
    deletes: record.writes.filter(({ verb }) => verb === 'delete').length,
    Jobs: successes.length,
    'shares withdrawn': new Set(record.updates.flatMap(({ ref, withdrawn = [] }) => withdrawn.map((key) => ref + key)))
      .size,
    'Jobs seen to their end': record.statuses.at(-1).complete.length,
    completions: successes.flat().length,
    'readings of status': record.statuses.length,
  };
  console.log(`Checked: ${listCounts(counts)}.`);
  for (const [fault, count] of Object.entries(faults?.counts ?? {})) console.log(`${count} ${GATEWAY_FAULTS[fault]}`);
}

function keepEvidence(dir) {
  for (const path of ['logs', 'git', ...MEMBERS.map((name) => `members/${name}/audit.log`)])
    cpSync(join(dir, path), join(keep, path), { recursive: true });
}

console.error(`Seed ${seed}`);
await runOnFleet(MEMBERS, { interval: '500ms', gateway }, async (fleet, signal, atExit) => {
  const host = new GitHost(fleet);
  atExit(() => host.kill());
  await host.takeOver();
  const network = gateway && (await GatewayNetwork.start(fleet));
  const run = new ChaosRun({ fleet, host, keys: await issueKeys(fleet), network, signal });
  let failure;
  try {
    await run.begin();
    await run.disturb(seed, minutes);
    await run.settle();
    const missed = ['rollout', 'handover'].find((moment) => during(run.kills, moment) === 0);
    if (missed) failure = `No kill fell in a ${missed}, so this run proves too little. Give it more minutes.`;
    const [unseen] = Object.entries(run.faults?.counts ?? {}).find(([, count]) => count === 0) ?? [];
    if (unseen)
      failure = `There were no ${GATEWAY_FAULTS[unseen]}, so this run proves too little. Give it more minutes.`;
  } catch (error) {
    signal.throwIfAborted();
    failure = error instanceof Violation ? error.message : `The run itself broke: ${error.stack}`;
  }
  if (failure) console.log(`${await fleet.logs()}\n--- timeline\n${run.timeline.join('\n')}\n`);
  if (run.record) printCounts(run);
  const again = `npm run chaos -- --seed ${seed} --minutes ${minutes}${gateway ? ' --gateway' : ''}`;
  console.log(failure ? `\nFAILED with seed ${seed}: ${again}\n${failure}` : `No violation with seed ${seed}.`);
  if (keep) {
    await host.kill();
    keepEvidence(fleet.dir);
  }
  return !failure;
});
