import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { isActive } from '../../src/api/protocol/jobs.js';
import { GatewayFaults } from './gateway-faults.js';
import { Killer, nameOf } from './killer.js';
import { activitySince, unmetExpectations } from './outcome.js';
import { Recorder } from './recorder.js';
import { violationsOf } from './safety.js';
import { Schedule } from './schedule.js';
import { FIRST_INTENT, LEAVING_CLUSTER, MOVING_CLUSTER, filesOf } from './intent.js';

const SAMPLE_MS = 300;
const CHECK_MS = 15_000;
const PAUSE_MS = 3000;
/**
 * How long a step waits for its moment, such as a rollout, and how long a kill waits for a push. Then each goes ahead
 * anyway.
 */
const MOMENT_WAIT_MS = 15_000;
const PUSH_WAIT_MS = 3000;
/** An agent retries a failed apply up to two minutes later. */
const SETTLE_MS = 300_000;
export const QUIET_MS = 20_000;

export class Violation extends Error {}

export class ChaosRun {
  timeline = [];
  /** A `{victim, moments, inPush}` for each kill so far. */
  kills = [];
  #start = Date.now();
  #lastSample;
  #committing;
  #checking;
  #checkedAt = Date.now();
  #failure;

  /** `network` is the GatewayNetwork, if the fleet has a gateway. */
  constructor({ fleet, host, keys, network, signal }) {
    Object.assign(this, { fleet, host, keys, network, signal });
    const note = (text) => this.note(text);
    this.recorder = new Recorder(fleet, host);
    this.killer = new Killer({ fleet, host, keys, network, signal, note });
    this.faults =
      network &&
      new GatewayFaults({
        network,
        note,
        killer: this.killer,
        watch: (ms, isOver) => this.#watch(ms, isOver),
        moments: () => this.#moments(),
        ledger: () => this.#lastSample.ledger,
        updates: () => this.recorder.history.read(),
      });
  }

  note(text) {
    this.timeline.push(`${((Date.now() - this.#start) / 1000).toFixed(1).padStart(7)}s  ${text}`);
    console.error(this.timeline.at(-1));
  }

  async begin() {
    // The user's clone pushes to the repository's path, so that commits go on while the git server is down.
    await this.fleet.copy.git(['remote', 'set-url', 'origin', this.host.path]);
    rmSync(join(this.fleet.copy.dir, 'clusters'), { recursive: true });
    await this.recorder.plantForeignObjects();
    await this.#commit('the first commit', FIRST_INTENT);
    this.killer.startAll();
    await this.fleet.decided(this.recorder.commits[0].commit);
    await this.#converge(0);
  }

  async disturb(seed, minutes) {
    const end = Date.now() + minutes * 60_000;
    const schedule = new Schedule(seed, { gateway: this.network !== undefined });
    for (const { what, intent, after, until, fault, kills } of schedule.steps()) {
      if (after === 'pause') await this.#watch(PAUSE_MS);
      else if (after)
        await this.#watch(after === 'gone' ? end - Date.now() : MOMENT_WAIT_MS, () => this.#moments().includes(after));
      if (Date.now() >= end) break;
      const commit = () => this.#commit(what, intent);
      await (fault ? this.faults.run(fault, commit, MOVING_CLUSTER) : commit());
      if (until) await this.#watch(MOMENT_WAIT_MS, () => this.#moments().includes(until));
      for (const kill of kills) await this.#kill(kill);
    }
  }

  async settle() {
    await this.killer.allBack();
    await this.#commit('faults stop; the last commit', Schedule.last(this.recorder.commits.at(-1).intent));
    await this.#converge(QUIET_MS);
    await this.#checking;
    await this.check(await this.recorder.texts());
  }

  async check(texts = {}) {
    this.record = { ...(await this.recorder.record()), texts };
    // The hub may have acted on a commit whose push has yet to return.
    await this.#committing;
    const violations = [...this.killer.crashes, ...violationsOf(this.record)];
    if (violations.length > 0) throw new Violation(violations.join('\n'));
  }

  async #commit(what, intent) {
    const files = filesOf(
      intent,
      { ...this.keys, stateRepo: this.network?.repoUrl },
      this.recorder.commits.at(-1)?.intent,
    );
    this.#committing = this.fleet.commit(files, what).then((commit) => this.recorder.commits.push({ commit, intent }));
    await this.#committing;
    this.note(what);
  }

  /** With a gateway, a kill of the hub hits the leader, and the work and status branches are in `gitmada/state`. */
  async #aimed(kill) {
    if (!this.network) return kill;
    const push = kill.push && kill.push.ref !== 'ledger' ? { ...kill.push, ref: 'state' } : kill.push;
    return { ...kill, push, hub: await this.network.leader() };
  }

  async #kill(planned) {
    let isReady = false;
    const ready = this.killer.ready(planned).finally(() => (isReady = true));
    await Promise.all([ready, this.#watch(Infinity, () => isReady)]);
    const kill = await this.#aimed(planned);
    if (kill.push) this.host.pauseNextPush(kill.push);
    await this.#watch(kill.push ? PUSH_WAIT_MS : kill.delayMs, () => this.host.isPushPaused);
    const moments = this.#moments().filter((moment) => ['rollout', 'handover'].includes(moment));
    const inPush = this.host.isPushPaused;
    await this.killer.kill(kill);
    this.host.resumePush();
    this.kills.push({ victim: kill.victim, moments, inPush });
    const push = inPush ? [`with ${kill.push.ref} ${kill.push.state === 'prepared' ? 'locked' : 'just moved'}`] : [];
    this.note([`SIGKILL ${nameOf(kill)}`, ...moments.map((moment) => `in a ${moment}`), ...push].join(', '));
  }

  /** The moments that the fleet was in at the last sample, such as `rollout` or `handover`. */
  #moments() {
    const { ledger } = this.#lastSample;
    const shares = [...ledger.runs.values()].flatMap((run) => run.shares).filter(isActive);
    return [
      ...(['Progressing', 'Soaking'].includes(ledger.rollouts.get('web')?.state) ? ['rollout'] : []),
      ...(shares.some(({ withdraw }) => withdraw) ? ['handover'] : []),
      ...(ledger.members.has(LEAVING_CLUSTER) ? [] : ['gone']),
      ...shares
        .filter(({ state, withdraw }) => state === 'Started' && !withdraw)
        .map(({ cluster }) => `a Job runs on ${cluster}`),
    ];
  }

  /** Waits for `ms`, or until `isOver`. Every wait goes through here, so that sampling and checking never pause. */
  async #watch(ms, isOver = () => false) {
    for (const end = Date.now() + ms; ; await delay(SAMPLE_MS, undefined, { signal: this.signal })) {
      this.#lastSample = await this.recorder.sampleStatus();
      if (this.#failure) throw this.#failure;
      if (isOver() || Date.now() >= end) return;
      if (Date.now() - this.#checkedAt > CHECK_MS) this.#checking ??= this.#checkInBackground();
    }
  }

  /** A check takes so long that the run would miss a Job's handover if it waited for the check. */
  async #checkInBackground() {
    await this.check().catch((error) => (this.#failure = error));
    this.#checkedAt = Date.now();
    this.#checking = undefined;
  }

  /** Waits until the fleet is at its target, and nothing has been written for `quietMs`. */
  async #converge(quietMs) {
    const start = Date.now();
    for (;;) {
      await this.#watch(2000);
      const world = { clusters: await this.recorder.clusters(), pods: this.recorder.pods(), status: this.#lastSample };
      const problems = unmetExpectations(this.recorder.commits.at(-1), world);
      if (problems.length === 0) {
        const since = Date.now() - quietMs;
        await this.check();
        problems.push(...activitySince(this.record, since));
      }
      if (problems.length === 0)
        return this.note(`every cluster is at its target${quietMs ? ', and all is quiet' : ''}`);
      if (Date.now() - start > SETTLE_MS)
        throw new Violation([`After ${SETTLE_MS / 1000} s without a fault:`, ...new Set(problems)].join('\n  '));
    }
  }
}
