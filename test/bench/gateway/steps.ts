// The things that happen to a fleet. Each checks its own result, and returns what it measured.
import assert from 'node:assert/strict';
import { stat } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { RESTART_BYTES } from '../../../src/gateway/repository/next-state.js';
import { gitEnvironment } from '../../../src/git/transport/local.js';
import { run } from '../../../src/sandbox/process.js';
import { HISTORY_LIMIT } from '../../../src/state/commits.js';
import { LEDGER_REF, STATE_REF } from '../../../src/state/refs.js';
import { percentile } from '../../support/figures.js';
import { looseBytes, sizeOf } from '../agents/hosts.js';
import type { Span } from '../agents/traffic.js';
import type { Rig } from './rig.js';
import { CHANGED_KEY, FAILOVERS, REPLICAS, RESOURCES, changeFile, imageIn } from './source.js';

const DAY_MS = 86_400_000;
/** What one object takes in a pack's index and reverse index. */
const INDEX_ENTRY_BYTES = 32;
/** Four missed heartbeats, and then time for a wrong eviction to show. */
const SILENT_WITHIN_MS = 45_000;

const secondsBetween = (from: number, to: number) => (to - from) / 1000;
const gitOn = ({ host }: Rig, args: string[], input?: string) =>
  run('git', ['--git-dir', host.path, ...args], { env: gitEnvironment(), input });

/** What `work` costs the hub, the agents and the host. */
async function costOf<Result>(rig: Rig, work: () => Promise<Result>) {
  const totals = () => [rig.hubCpuSeconds(), rig.sites.cpuSeconds, rig.traffic.pushedBytes()];
  const before = totals();
  const result = await work();
  const [hubCpu, agentsCpu, pushedBytes] = totals().map((total, at) => total - before[at]);
  return { ...result, hubCpu, agentsCpu, pushedBytes };
}

/** Fails unless each cluster has every object, after exactly one apply for each object and change. */
export async function checkClusters({ sites, clusters }: Rig, changes: number): Promise<void> {
  const states = await sites.states();
  assert.equal(states.length, clusters);
  for (const { name, missing, applies } of states) {
    const own = FAILOVERS.filter(({ victim, spare }) => [victim, spare].includes(name)).length;
    assert.deepEqual({ name, missing, applies }, { name, missing: 0, applies: RESOURCES + own + changes });
  }
}

export async function checkSilent(rig: Rig, expected: string[]): Promise<void> {
  const silent = new Set((await rig.sightings()).flatMap(({ silent }) => silent));
  assert.deepEqual([...silent].sort(), expected, 'The clusters that the hub has ever marked silent');
}

/** Fails unless the host has only the source, the ledger and the state, and has refused no push. */
export async function checkHost(rig: Rig) {
  const refs = (await gitOn(rig, ['for-each-ref', '--format=%(refname)'])).trim().split('\n');
  assert.deepEqual(refs, [LEDGER_REF, STATE_REF, 'refs/heads/main']);
  assert.equal(rig.traffic.count('refused', [0, Infinity]), 0, 'Pushes that the host refused with 429');
  return { refs: refs.length, busiestMinute: rig.traffic.busiestMinute('push', [0, Infinity]) };
}

/** The repository's size, and how near the state branch is to each of the limits at which it drops its history. */
export async function growthOf(rig: Rig) {
  const trailer = async (key: string) =>
    Number(await gitOn(rig, ['log', '-1', `--format=%(trailers:key=${key},valueonly)`, STATE_REF]));
  const filled = [(await trailer('Gitmada-Bytes')) / RESTART_BYTES, (await trailer('Gitmada-Depth')) / HISTORY_LIMIT];
  return { ...(await sizeOf(rig.host, rig.dir)), filled };
}

async function appliedEverywhere(rig: Rig, release: number) {
  const wanted = imageIn(release);
  const applies = () => rig.sites.applies.filter(({ key, image }) => key === CHANGED_KEY && image === wanted);
  await rig.until(`every cluster runs ${wanted}`, () => applies().length >= rig.clusters, 250);
  return applies();
}

export async function firstSync(rig: Rig) {
  const from = Date.now();
  await rig.until('the hub pushed the state', () => gitOn(rig, ['for-each-ref', STATE_REF]), 500);
  rig.startAgents();
  await appliedEverywhere(rig, 0);
  const seconds = secondsBetween(from, await rig.wait(rig.firstCommit));
  await checkClusters(rig, 0);
  return { seconds, hubCpu: rig.hubCpuSeconds(), pushedBytes: rig.traffic.pushedBytes() };
}

/** Replaces one image everywhere. `gitmada wait` starts after the last apply, so that it takes no CPU time from those. */
export function change(rig: Rig, release: number) {
  return costOf(rig, async () => {
    const { commit, startedAt, landedAt } = await rig.push(changeFile(release));
    const applies = await appliedEverywhere(rig, release);
    const waitEndedAt = await rig.wait(commit);
    await checkClusters(rig, release);

    const sightings = (await rig.sightings()).filter(({ at }) => at > startedAt);
    const knownAt = new Map(sightings.flatMap(({ at, known }) => known.map((cluster) => [cluster, at] as const)));
    assert.equal(knownAt.size, rig.clusters, "Clusters whose new report is in the hub's view");
    const applied = applies.map(({ at }) => secondsBetween(landedAt, at));
    return {
      gitPush: secondsBetween(startedAt, landedAt),
      webhook: secondsBetween(landedAt, rig.announcedAt()),
      first: Math.min(...applied),
      all: Math.max(...applied),
      known: percentile(
        applies.map(({ at, cluster }) => secondsBetween(at, knownAt.get(cluster))),
        99,
      ),
      waited: secondsBetween(landedAt, waitEndedAt),
    };
  });
}

/** Changes nothing for this long. Daily growth assumes a push every minute, like those that were seen. */
export async function idle(rig: Rig, ms: number) {
  const { host, traffic } = rig;
  const links = [...rig.links].flatMap(([name, link]) => (FAILOVERS.some(({ victim }) => victim === name) ? [] : link));
  const read = async () => ({
    bytes: await Promise.all(links.map((link) => link.bytes())),
    loose: await looseBytes(host.path),
    tips: (await gitOn(rig, ['rev-parse', LEDGER_REF, STATE_REF, `${STATE_REF}^{tree}`])).trim().split('\n'),
    at: performance.now(),
  });
  const before = await read();
  const { hubCpu, agentsCpu } = await costOf(rig, () => delay(ms, {}));
  const after = await read();
  const span: Span = [before.at, after.at];
  const lengthMs = after.at - before.at;
  const [[ledger, state, tree], [lastLedger, lastState, lastTree]] = [before.tips, after.tips];
  assert.deepEqual([lastLedger, lastTree], [ledger, tree], 'The ledger or the state changed while idle.');

  const busiestLink = (count: 'payload' | 'withHeaders') =>
    (Math.max(...after.bytes.map((bytes, at) => bytes[count] - before.bytes[at][count])) * DAY_MS) / lengthMs;
  // The size of a packed repository varies by more than a few commits take, so these are packed by themselves.
  const name = await gitOn(rig, ['pack-objects', '--quiet', '--revs', `${rig.dir}/idle`], `${lastState}\n^${state}\n`);
  const commits = Number(await gitOn(rig, ['rev-list', '--count', `${state}..${lastState}`]));
  const perDay = (bytes: number) => (bytes / commits) * (DAY_MS / 60_000);
  return {
    hubCores: (hubCpu * 1000) / lengthMs,
    agentsCores: (agentsCpu * 1000) / lengthMs,
    busiestMinute: traffic.busiestMinute('push', span),
    payload: busiestLink('payload'),
    withHeaders: busiestLink('withHeaders'),
    loose: perDay(after.loose - before.loose),
    packed: perDay((await stat(`${rig.dir}/idle-${name.trim()}.pack`)).size + commits * INDEX_ENTRY_BYTES),
  };
}

/** Kills the hub. Returns the seconds until the new one has answered a long poll of every agent. */
export async function restart(rig: Rig): Promise<number> {
  const killedAt = await rig.restartHub();
  let answers: number[];
  const haveAll = async () => (answers = (await rig.sites.states()).map(({ answeredAt }) => answeredAt)).every(Boolean);
  await rig.until('every agent reconnected', haveAll, 3000);
  await delay(Math.min(...answers) + SILENT_WITHIN_MS - Date.now());
  await checkSilent(rig, []);
  return secondsBetween(killedAt, Math.max(...answers));
}

/** Each victim dies just after a heartbeat. Returns the seconds until its spare has all replicas applied. */
export async function failover(rig: Rig): Promise<number[]> {
  const seconds = FAILOVERS.map(async ({ victim, spare, key }) => {
    const link = rig.links.get(victim);
    const diedAt = await link.nextHeartbeat();
    await link.die();
    rig.sites.kill(victim);
    const moved = () =>
      rig.sites.applies.find((apply) => apply.cluster === spare && apply.key === key && apply.replicas === REPLICAS);
    await rig.until(`the replicas of ${victim} moved`, moved);
    assert.ok(moved().at > diedAt, `The replicas of ${victim} moved while it was alive.`);
    return secondsBetween(diedAt, moved().at);
  });
  const result = await Promise.all(seconds);
  await checkSilent(
    rig,
    FAILOVERS.map(({ victim }) => victim),
  );
  return result;
}
