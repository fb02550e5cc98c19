import { setImmediate as nextTurn } from 'node:timers/promises';
import { checkBudget } from './checks/budget.js';
import { Damage } from './checks/damage.js';
import { DeletionCheck } from './checks/deletions.js';
import { EvictionCheck } from './checks/evictions.js';
import { checkForeign } from './checks/foreign.js';
import { checkInUse } from './checks/in-use.js';
import { JobCheck } from './checks/jobs.js';
import { Journal } from './checks/journal.js';
import { checkOrphans } from './checks/orphans.js';
import { checkOverrides } from './checks/overrides.js';
import { Reasons } from './checks/reasons.js';
import { checkSecrets } from './checks/secrets.js';
import { checkSequences } from './checks/sequences.js';
import { checkSilence } from './checks/silence.js';
import { StatusCheck } from './checks/status.js';
import { TargetCheck } from './checks/target.js';
import { type History, isFault } from './history/history.js';
import { loadLua } from './loading/lua.js';
import type { Outcome } from './outcome.js';
import { MINUTE, SECOND } from './runtime/scheduler.js';
import { Faults } from './world/faults.js';
import { World } from './world/world.js';

/** Longer than a poll, so that a fleet with something to do shows it. */
const STILL_MS = 80 * SECOND;
/** Longer than a poll at its longest backoff, and than a heartbeat. */
const QUIET_MS = 150 * SECOND;
/** A cluster is silent after eight minutes, and a hub that restarts counts them again. */
const FAILOVER_MS = 40 * MINUTE;
const DEADLINE_MS = 60 * MINUTE;
/** A usual history takes a few thousand. */
const MOST_EVENTS = 400_000;

class Violated extends Error {}

/** One history, from the first commit until the fleet is quiet. */
class Simulation {
  readonly #status: StatusCheck;
  readonly #target: TargetCheck;

  constructor(private readonly world: World) {
    const journal = new Journal(world);
    const damage = new Damage(world, journal);
    const jobs = new JobCheck(world, journal, damage);
    checkSequences(world, journal);
    checkForeign(world, journal);
    checkSecrets(world, journal);
    checkBudget(world, journal);
    checkInUse(world, journal);
    checkOrphans(world, journal);
    checkSilence(world);
    checkOverrides(world, journal);
    new DeletionCheck(world, journal);
    this.#status = new StatusCheck(world, journal, jobs);
    new EvictionCheck(world, journal);
    const reasons = new Reasons(world, journal, this.#status, damage);
    this.#target = new TargetCheck(world, journal, this.#status, jobs, reasons);
  }

  async play(): Promise<void> {
    const { world } = this;
    const faults = new Faults(world);
    world.user.begin();
    faults.backUp();
    for (const step of world.history.steps) {
      world.cue = step.cue;
      await this.#wait(step.after * SECOND, step.cue ? () => !world.cue : undefined);
      faults.backUp();
      world.note(`STEP ${JSON.stringify(step)}`);
      if (!(isFault(step) ? faults.inject(step) : world.user.act(step))) continue;
      world.count(`step: ${step.do}`);
      if (isFault(step)) world.emit('fault', step);
    }
    // The last faults get their chance too.
    await this.#wait(Math.max(STILL_MS, (world.outage?.until ?? 0) - world.scheduler.now));
    world.note('FAULTS STOP');
    world.faulty = false;
    for (const host of world.hosts) host.heal();
    await this.#outliveDeadClusters();
    await this.#settle();
  }

  #wait(ms: number, isOver?: () => boolean): Promise<void> {
    const { world } = this;
    return world.scheduler.runFor(
      ms,
      () => {
        if (world.scheduler.events > MOST_EVENTS)
          world.violate('quiet', `It is still busy after ${MOST_EVENTS} events`);
        if (world.violation) throw new Violated();
        return this.#status.refresh();
      },
      isOver,
    );
  }

  /** What a policy allows to leave a dead cluster must be running elsewhere before that cluster comes back. */
  async #outliveDeadClusters(): Promise<void> {
    const { world } = this;
    const dead = [...world.sites.values()].filter(({ isDead }) => isDead);
    if (dead.length === 0) return;
    for (const site of world.sites.values()) if (site.hasMissedEvents && !site.isDead) site.resync();
    const deadline = world.scheduler.now + FAILOVER_MS;
    for (let problems; (problems = this.#target.stranded()).length > 0;) {
      if (world.scheduler.now > deadline) world.violate('failover', problems.join('. '));
      if (world.isHubStuck) world.user.pushSound();
      await this.#wait(MINUTE);
    }
    world.note('DEAD CLUSTERS RETURN');
    for (const site of dead) site.setDead(false);
    world.stirredAt = world.scheduler.now;
  }

  /** The fleet must reach its target by itself. A resync, which would hide a missed wake-up, must then change nothing. */
  async #settle(): Promise<void> {
    const { world } = this;
    const { scheduler, sites } = world;
    const deadline = scheduler.now + DEADLINE_MS;
    for (const site of sites.values()) if (site.hasMissedEvents) site.resync();
    while (scheduler.now < deadline) {
      await this.#wait(Math.max(20 * SECOND, world.stirredAt + STILL_MS - scheduler.now));
      // A hub cannot begin or recover a ledger without a source that it can read.
      if (world.isHubStuck) world.user.pushSound();
      if (scheduler.now - world.stirredAt < STILL_MS || this.#target.problems().length > 0) continue;
      const since = scheduler.now;
      for (const site of sites.values()) site.resync();
      await this.#wait(QUIET_MS);
      if (world.stirredAt < since)
        return world.count(this.#target.isWaiting ? 'histories that ended waiting' : 'histories that ended on target');
    }
    const problems = this.#target.problems();
    if (scheduler.now - world.stirredAt < 15 * MINUTE)
      world.violate('quiet', `It is still writing, an hour after the last fault. ${problems.join('. ')}`);
    else world.violate('convergence', problems.join('. '));
  }
}

/** Only one may run at a time in a process. */
export async function runHistory(history: History, onTrace?: (line: string) => void): Promise<Outcome> {
  if (history.setup.lua) await loadLua();
  const world = new World(history, onTrace);
  const onRejection = (error) => world.violate('crash', `A promise was rejected unheard: ${error?.stack ?? error}`);
  process.on('unhandledRejection', onRejection);
  try {
    await new Simulation(world).play();
  } catch (error) {
    if (!(error instanceof Violated)) world.violate('crash', `The simulation threw ${error.stack}`);
  }
  // Node reports rejections only now.
  await nextTurn();
  process.off('unhandledRejection', onRejection);
  return { violation: world.violation, digest: world.digest(), events: world.scheduler.events, reached: world.reached };
}
