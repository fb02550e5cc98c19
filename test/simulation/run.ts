import { setImmediate as nextTurn } from 'node:timers/promises';
import { checkAgents } from './checks/agents.js';
import { checkBudget } from './checks/budget.js';
import { checkCommits } from './checks/commits.js';
import { checkCauses } from './checks/causes.js';
import { Damage } from './checks/damage.js';
import { DeletionCheck } from './checks/deletions.js';
import { EvictionCheck } from './checks/evictions.js';
import { checkForeign } from './checks/foreign.js';
import { countGatewayMilestones } from './checks/gateway/coverage.js';
import { DurabilityCheck } from './checks/gateway/durability.js';
import { checkHostLoad } from './checks/gateway/host-load.js';
import { checkKeys } from './checks/gateway/keys.js';
import { LostReportCheck } from './checks/gateway/lost-reports.js';
import { checkNothingGoesBack } from './checks/gateway/order.js';
import { checkGeneratedValues } from './checks/generated-values.js';
import { checkIgnoredFields } from './checks/ignored-fields.js';
import { checkInUse } from './checks/in-use.js';
import { IsolationCheck } from './checks/isolation.js';
import { JobCheck } from './checks/jobs.js';
import { Journal } from './checks/journal.js';
import { checkLeaders } from './checks/leaders.js';
import { checkLoads } from './checks/loads.js';
import { NotificationCheck } from './checks/notifications.js';
import { OrderCheck } from './checks/ordering.js';
import { checkOrphans } from './checks/orphans.js';
import { checkOverrides } from './checks/overrides.js';
import { checkPushes } from './checks/pushes.js';
import { Reasons } from './checks/reasons.js';
import { Replacements } from './checks/replacements.js';
import { RestartCheck } from './checks/restarts.js';
import { checkSecrets } from './checks/secrets.js';
import { checkSequences } from './checks/sequences.js';
import { checkSilence } from './checks/silence.js';
import { StatusCheck } from './checks/status.js';
import { checkSyncHooks } from './checks/sync-hooks.js';
import { TargetCheck } from './checks/target.js';
import { type History, isFault } from './history/history.js';
import { loadLua } from './loading/lua.js';
import type { Outcome } from './outcome.js';
import { MINUTE, SECOND } from './runtime/scheduler.js';
import { Faults } from './world/faults.js';
import { Operator } from './world/gateway/operator.js';
import { World } from './world/world.js';

/** The fleet is idle after this long without a change. It is longer than a poll, so pending work would have shown. */
const IDLE_MS = 80 * SECOND;
/** How long nothing may be written after a resync. It is longer than a heartbeat and than the longest poll backoff. */
const QUIET_MS = 150 * SECOND;
/** The timeout for a failover. A cluster is Silent after eight minutes, and each hub restart begins that wait again. */
const FAILOVER_MS = 40 * MINUTE;
/** The longest grace, and the longest that a dead hub's claim holds. */
const NOTIFICATION_MS = 30 * MINUTE;
const DEADLINE_MS = 60 * MINUTE;
/** The limit that detects a livelock. A typical history has a few thousand events. */
const MAX_EVENTS = 400_000;

class InvariantViolated extends Error {}

/** One history, from the first commit until the fleet is quiet. */
class Simulation {
  readonly #status: StatusCheck;
  readonly #target: TargetCheck;
  readonly #restarts: RestartCheck;
  readonly #notifications: NotificationCheck;
  readonly #lostReports: LostReportCheck | undefined;
  readonly #operator: Operator | undefined;

  constructor(private readonly world: World) {
    const journal = new Journal(world);
    const damage = new Damage(world, journal);
    const jobs = new JobCheck(world, journal, damage);
    checkSequences(world, journal);
    checkAgents(world);
    checkIgnoredFields(world, journal);
    checkLeaders(world);
    checkLoads(world, journal);
    checkForeign(world, journal);
    checkSecrets(world, journal);
    checkGeneratedValues(world, journal);
    this.#restarts = new RestartCheck(world, journal);
    checkBudget(world, journal);
    checkInUse(world, journal);
    new IsolationCheck(world, journal);
    checkOrphans(world, journal);
    checkSilence(world);
    checkPushes(world);
    this.#notifications = new NotificationCheck(world);
    checkCauses(world);
    checkOverrides(world, journal);
    checkSyncHooks(world, journal);
    const replacements = new Replacements(world, journal);
    new DeletionCheck(world, journal, replacements);
    this.#status = new StatusCheck(world, journal, jobs);
    checkCommits(world);
    new EvictionCheck(world, journal);
    const order = new OrderCheck(world, journal, this.#status);
    const reasons = new Reasons(world, journal, this.#status, damage, replacements, order);
    this.#target = new TargetCheck(world, journal, this.#status, jobs, reasons);
    if (!world.ingress) return;
    this.#operator = new Operator(world);
    const durability = new DurabilityCheck(world, journal);
    this.#lostReports = new LostReportCheck(world, durability);
    checkNothingGoesBack(world, journal, durability);
    checkHostLoad(world);
    checkKeys(world, journal);
    countGatewayMilestones(world, journal);
  }

  #problems(): string[] {
    return [...this.#target.problems(), ...this.#restarts.problems(), ...(this.#lostReports?.problems() ?? [])];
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
    // Give the faults of the last steps time to take effect.
    await this.#wait(Math.max(IDLE_MS, (world.outage?.until ?? 0) - world.scheduler.now));
    world.note('FAULTS STOP');
    world.faulty = false;
    world.calmSince = world.scheduler.now;
    for (const host of world.hosts) host.heal();
    world.ingress?.heal();
    if (world.ingress) world.user.restoreKeys();
    await this.#awaitFailover();
    await this.#settle();
    await this.#awaitNotifications();
  }

  /** Does what only a person can do. */
  #attend(): void {
    const { world } = this;
    // A hub cannot create or recover a ledger from a broken source, so the user pushes a valid one.
    if (world.isHubStuck) world.user.pushValidSource();
    if (this.#operator?.repoint(this.#status.shown?.fleet.ledger.members.values()))
      world.lastChangeAt = world.scheduler.now;
  }

  /** Whatever fails for good must be announced, however the hubs and the receiver fared before. */
  async #awaitNotifications(): Promise<void> {
    const deadline = this.world.scheduler.now + NOTIFICATION_MS;
    for (let missing; (missing = this.#notifications.unannounced()).length > 0;) {
      if (this.world.scheduler.now > deadline) this.world.violate('notifications', `Nobody was told of ${missing}`);
      await this.#wait(MINUTE);
    }
  }

  #wait(ms: number, isOver?: () => boolean): Promise<void> {
    const { world } = this;
    return world.scheduler.runFor(
      ms,
      () => {
        if (world.scheduler.events > MAX_EVENTS)
          world.violate('quiet', `The fleet is still busy after ${MAX_EVENTS} events`);
        if (world.violation) throw new InvariantViolated();
        return this.#status.refresh();
      },
      isOver,
    );
  }

  /** Workloads whose policies allow failover must be running elsewhere before the dead clusters are restarted. */
  async #awaitFailover(): Promise<void> {
    const { world } = this;
    const dead = [...world.sites.values()].filter(({ isDead }) => isDead);
    if (dead.length === 0) return;
    for (const site of world.sites.values()) if (site.hasMissedEvents && !site.isDead) site.resync();
    const deadline = world.scheduler.now + FAILOVER_MS;
    for (let problems; (problems = this.#target.stranded()).length > 0;) {
      if (world.scheduler.now > deadline) world.violate('failover', problems.join('. '));
      this.#attend();
      await this.#wait(MINUTE);
    }
    world.note('DEAD CLUSTERS RETURN');
    for (const site of dead) site.setDead(false);
    world.lastChangeAt = world.scheduler.now;
  }

  /** The fleet must converge without a resync, which would hide a missed wake-up. A resync must then change nothing. */
  async #settle(): Promise<void> {
    const { world } = this;
    const { scheduler, sites } = world;
    const deadline = scheduler.now + DEADLINE_MS;
    for (const site of sites.values()) if (site.hasMissedEvents) site.resync();
    while (scheduler.now < deadline) {
      await this.#wait(Math.max(20 * SECOND, world.lastChangeAt + IDLE_MS - scheduler.now));
      this.#attend();
      if (scheduler.now - world.lastChangeAt < IDLE_MS || this.#problems().length > 0) continue;
      const since = scheduler.now;
      for (const site of sites.values()) site.resync();
      await this.#wait(QUIET_MS);
      if (world.lastChangeAt < since)
        return world.count(this.#target.isWaiting ? 'histories that ended waiting' : 'histories that ended on target');
    }
    const problems = this.#problems();
    if (scheduler.now - world.lastChangeAt < 15 * MINUTE)
      world.violate('quiet', `A hub or agent is still writing an hour after the last fault. ${problems.join('. ')}`);
    else world.violate('convergence', problems.join('. '));
  }
}

/** Runs one history. A process can run only one at a time. */
export async function runHistory(history: History, onTrace?: (line: string) => void): Promise<Outcome> {
  if (history.setup.lua) await loadLua();
  const world = new World(history, onTrace);
  const onRejection = (error) => world.violate('crash', `Unhandled promise rejection: ${error?.stack ?? error}`);
  process.on('unhandledRejection', onRejection);
  try {
    await new Simulation(world).play();
  } catch (error) {
    if (!(error instanceof InvariantViolated)) world.violate('crash', `The simulation threw ${error.stack}`);
  }
  // Node reports unhandled rejections only when its event loop turns, which it does not during a history.
  await nextTurn();
  process.off('unhandledRejection', onRejection);
  return { violation: world.violation, digest: world.digest(), events: world.scheduler.events, reached: world.reached };
}
