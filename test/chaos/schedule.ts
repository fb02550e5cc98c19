// The seed decides the order of commits and kills. Their timing relative to the daemons differs from run to run.
import { Random } from '../simulation/runtime/random.js';
import { FIRST_INTENT, LEAVING_CLUSTER, MEMBERS, MOVING_CLUSTER } from './intent.js';

export const VICTIMS = ['hub', 'agent', 'API server', 'git server'];
const MAX_JOBS = 4;
const MAX_MAPS = 4;

class ShuffledRandom extends Random {
  #remaining = new Map();

  below(limit) {
    return this.between(0, limit - 1);
  }

  /**
   * Draws without replacement from the list called `name`, and refills it when empty, so that a short run covers every
   * choice.
   */
  draw(name, choices) {
    if (!this.#remaining.get(name)?.length) this.#remaining.set(name, [...choices]);
    const left = this.#remaining.get(name);
    return left.splice(this.below(left.length), 1)[0];
  }
}

const without = (names, name) => names.filter((each) => each !== name);

/**
 * Generates steps of `{what, intent, after, until, kills}`. A step waits for the moment `after`, commits the intent,
 * waits for the moment `until`, and then does its kills. A moment is a state of the fleet, such as `rollout`.
 * With a gateway, a step may have one of the GATEWAY_FAULTS as its `fault`, which is done around its commit.
 */
export class Schedule {
  intent = FIRST_INTENT;
  #random;
  #serial = 1;
  #jobs = 0;

  constructor(seed, { gateway = false } = {}) {
    this.gateway = gateway;
    this.#random = new ShuffledRandom(seed, 'chaos');
  }

  *steps() {
    for (;;) {
      const faults = [this.#loseAcknowledgement, this.#twoActive, this.#changeLeader, this.#refusals, this.#move];
      for (let count = 0; this.gateway && count < 3; count++) yield* this.#random.draw('gateway', faults).call(this);
      yield* this.#random
        .draw('major', [this.#rollout, this.#badRollout, this.#drain, this.#drain, this.#unjoin])
        .call(this);
      const minor = [
        this.#edit,
        this.#rotate,
        this.#deleteVault,
        this.#deleteVault,
        this.#revertJob,
        this.#indexedJob,
        this.#break,
      ];
      for (let count = 0; count < 2; count++) yield* this.#random.draw('minor', minor).call(this);
    }
  }

  /**
   * The intent of the final commit. It ends any bad release, drain or broken commit, so that the fleet has one correct
   * final state. Held deletions of vaults stay held.
   */
  static last(intent) {
    const release = intent.bad.includes(intent.release) ? intent.release + 1000 : intent.release;
    const left = intent.membership === 'left' && { membership: 'approved', unjoins: intent.unjoins + 1 };
    return { ...intent, ...left, release, drained: undefined, broken: false };
  }

  #step(what, change, { until = undefined, after = undefined, cluster = undefined, kills = 1 } = {}) {
    this.intent = { ...this.intent, ...change };
    const kill = () => this.#kill(until, cluster ?? this.#random.pick(MEMBERS));
    return { what, intent: this.intent, after, until, kills: Array.from({ length: kills }, kill) };
  }

  /**
   * Chooses a kill. If it has `push`, the victim dies while a push is paused, with the ref either locked or just moved.
   */
  #kill(until, cluster) {
    const random = this.#random;
    // An API server is slow to restart, so one is killed only in a step that aims at a rollout or a handover.
    const victim = random.draw(`victims ${until}`, until ? VICTIMS : without(VICTIMS, 'API server'));
    const refs = {
      hub: ['ledger', 'work/'],
      agent: [`status/${cluster}`],
      'git server': ['ledger', 'work/', 'status/'],
    };
    const state =
      victim === 'git server'
        ? random.draw('states', ['prepared', 'committed'])
        : random.pick(['prepared', 'committed']);
    const push = refs[victim] && random.below(4) > 0 ? { ref: random.pick(refs[victim]), state } : undefined;
    return {
      victim,
      cluster,
      push,
      delayMs: random.below(800),
      downMs: random.below(3000),
      lockedMs: 4000 + random.below(8000),
    };
  }

  *#rollout() {
    const release = ++this.#serial;
    yield this.#step(`release ${release}`, { release }, { until: 'rollout', kills: 3 });
  }

  *#badRollout() {
    const [good, release] = [this.intent.release, ++this.#serial];
    yield this.#step(
      `bad release ${release}`,
      { release, bad: [...this.intent.bad, release] },
      { until: 'rollout', kills: 2 },
    );
    yield this.#step(`revert to release ${good}`, { release: good }, { after: 'pause' });
  }

  #startJob(isIndexed = false) {
    const { jobs, interrupted } = this.intent;
    const name = `job-${2 * this.#jobs++ + Number(isIndexed)}`;
    const old = jobs.slice(0, Math.max(0, jobs.length + 1 - MAX_JOBS));
    const change = { jobs: [...jobs.slice(old.length), name], interrupted: [...interrupted, ...old] };
    return this.#step(`start ${name}${old.map((each) => `, remove ${each}`).join('')}`, change);
  }

  *#indexedJob() {
    yield this.#startJob(true);
  }

  *#drain() {
    const cluster = this.#random.pick(MEMBERS);
    yield this.#startJob();
    const aim = { after: `a Job runs on ${cluster}`, until: 'handover', cluster, kills: 3 };
    yield this.#step(`drain ${cluster}`, { drained: cluster }, aim);
    yield this.#step(`uncordon ${cluster}`, { drained: undefined }, { after: 'pause', kills: 0 });
  }

  *#unjoin() {
    const approve = { membership: 'approved', unjoins: this.intent.unjoins + 1 };
    const way = this.#random.draw('unjoin', ['at once', 'later', 'never']);
    yield this.#startJob();
    const aim = { after: `a Job runs on ${LEAVING_CLUSTER}`, until: 'handover', cluster: LEAVING_CLUSTER, kills: 2 };
    if (way === 'at once') yield this.#step(`unjoin ${LEAVING_CLUSTER}`, approve, aim);
    else yield this.#step(`remove ${LEAVING_CLUSTER} without approval`, { membership: 'left' }, aim);
    if (way === 'later')
      yield this.#step(`approve the emptying of ${LEAVING_CLUSTER}`, approve, {
        after: 'pause',
        cluster: LEAVING_CLUSTER,
      });
    // `gitmada unjoin` tells the user to wait until the cluster's work branch is gone, so the next join waits for that.
    yield this.#step(
      `join ${LEAVING_CLUSTER} again`,
      { membership: 'joined' },
      { after: way === 'never' ? 'pause' : 'gone' },
    );
  }

  *#loseAcknowledgement() {
    yield { ...this.#startJob(), fault: 'lostAcknowledgement', kills: [] };
  }

  *#twoActive() {
    yield { ...this.#startJob(), fault: 'twoActive', kills: [] };
  }

  *#changeLeader() {
    const cluster = this.#random.pick(MEMBERS);
    yield { ...this.#startJob(), kills: [] };
    const aim = { after: `a Job runs on ${cluster}`, kills: 0 };
    yield { ...this.#step(`drain ${cluster}`, { drained: cluster }, aim), fault: 'leaderChange' };
    yield this.#step(`uncordon ${cluster}`, { drained: undefined }, { after: 'pause', kills: 0 });
  }

  *#refusals() {
    for (const fault of ['hostDown', 'rateLimit']) yield { ...this.#startJob(), after: 'pause', fault, kills: [] };
  }

  *#move() {
    const cluster = MOVING_CLUSTER;
    for (const offGateway of [true, false]) {
      yield { ...this.#startJob(), kills: [] };
      const what = `move ${cluster} ${offGateway ? 'off' : 'onto'} the gateway`;
      const step = this.#step(what, { offGateway }, { after: `a Job runs on ${cluster}`, cluster });
      yield { ...step, fault: offGateway ? 'moveOff' : 'moveOn' };
    }
  }

  *#edit() {
    const name = this.#random.pick(['contested', ...Array.from({ length: MAX_MAPS }, (_, index) => `map-${index}`)]);
    const { maps } = this.intent;
    const { [name]: old, ...others } = maps;
    yield this.#step(`edit ${name}`, { maps: { ...maps, [name]: ++this.#serial } }, { kills: 0 });
    yield this.#step(`delete ${name}`, { maps: others }, { after: 'pause' });
    if (old !== undefined && this.#random.below(2)) yield this.#step(`revert ${name}`, { maps }, { kills: 0 });
  }

  *#rotate() {
    yield this.#step('change the password', { password: ++this.#serial });
  }

  *#deleteVault() {
    const { vaults, held, approved } = this.intent;
    const ways = [...(vaults.length > 0 ? ['hold', 'with'] : []), ...(held.length > 1 ? ['late'] : [])];
    if (ways.length === 0) return;
    const way = held.length === 0 ? 'hold' : this.#random.pick(ways);
    const name = this.#random.pick(way === 'late' ? held : vaults);
    const what = {
      hold: `delete ${name} without approval`,
      with: `delete and approve ${name}`,
      late: `approve ${name}`,
    };
    const change =
      way === 'hold' ? { held: [...held, name] } : { held: without(held, name), approved: [...approved, name] };
    yield this.#step(what[way], { ...change, vaults: without(vaults, name) });
  }

  *#revertJob() {
    const { jobs, interrupted } = this.intent;
    const [name] = jobs;
    if (!name) return;
    yield this.#step(`remove ${name}`, { jobs: jobs.slice(1), interrupted: [...interrupted, name] });
    yield this.#step(`revert the removal of ${name}`, { jobs }, { after: 'pause', kills: 0 });
  }

  *#break() {
    yield this.#step('push a broken commit', { broken: true });
    yield this.#step('fix the broken commit', { broken: false }, { after: 'pause', kills: 0 });
  }
}
