// The faults that only a fleet with a gateway can have. Each counts only if it is seen to have taken effect.
import { REPLICAS, STRAY_HUB } from './gateway-network.js';

/** Longer than a Lease, and than an agent's backoff after a few failures. */
const WAIT_MS = 45_000;
const OUTAGE_MS = 12_000;
const TWO_ACTIVE_MS = 16_000;

export const GATEWAY_FAULTS = {
  lostAcknowledgement: 'hubs killed between an acknowledgement and its push',
  twoActive: 'times two active hubs both served agents and pushed',
  leaderChange: 'changes of leader in a Job handover',
  hostDown: 'outages of the git host',
  rateLimit: 'rate limits of the git host',
  moveOff: 'moves off the gateway in mid-Job',
  moveOn: 'moves onto the gateway in mid-Job',
};

/** Each method does the fault of its name around `commit`, and returns whether it happened as intended. */
export class GatewayFaults {
  counts = Object.fromEntries(Object.keys(GATEWAY_FAULTS).map((name) => [name, 0]));

  /** `watch(ms, isOver)` waits, `moments()` says what the fleet is doing, and `updates()` reads the history of refs. */
  constructor({ network, killer, watch, moments, updates, ledger, note }) {
    Object.assign(this, { network, killer, watch, moments, updates, ledger, note });
  }

  async run(fault, commit, cluster) {
    await this.killer.allBack();
    const happened = await this[fault](commit, cluster);
    if (happened) this.counts[fault]++;
    this.note(`${happened ? 'counted among' : 'missed, of'} the ${GATEWAY_FAULTS[fault]}`);
  }

  async lostAcknowledgement(commit) {
    const { network, killer } = this;
    await commit();
    const leader = await this.#leader();
    let acknowledged, killed;
    network.onAcknowledged = (report) => {
      network.onAcknowledged = undefined;
      acknowledged = report;
      killed = killer.kill({ victim: 'hub', hub: leader, downMs: 1000 });
    };
    await this.watch(WAIT_MS, () => killed);
    network.onAcknowledged = undefined;
    if (!killed) return false;
    await killed;
    this.note(`SIGKILL the ${leader}, which has just acknowledged ${acknowledged.slice(0, 7)}`);
    // A push that was under way may still land.
    await this.watch(1000);
    return !(await this.updates()).some(({ to }) => to === acknowledged);
  }

  async twoActive(commit) {
    const { network, killer } = this;
    await this.#leader();
    const start = Date.now();
    network.answered.clear();
    killer.start(STRAY_HUB);
    await commit();
    for (let waited = 0; waited < TWO_ACTIVE_MS; waited += 4000) {
      await this.watch(4000);
      network.cut();
    }
    await killer.stop(STRAY_HUB);
    const writers = (await this.updates()).flatMap(({ ref, at, writer }) =>
      ref === 'state' && at > start ? writer : [],
    );
    const bothServed = network.answered.has(STRAY_HUB) && REPLICAS.some((hub) => network.answered.has(hub));
    return bothServed && new Set(writers).size > 1;
  }

  async leaderChange(commit) {
    const leader = await this.#leader();
    await commit();
    await this.watch(WAIT_MS, () => this.moments().includes('handover'));
    const inHandover = this.moments().includes('handover');
    await this.killer.kill({ victim: 'hub', hub: leader, downMs: 20_000 });
    this.note(`SIGKILL the ${leader}, which is the leader`);
    return inHandover && (await this.#leader(leader)) !== leader;
  }

  hostDown(commit) {
    return this.#refuse(503, commit);
  }

  rateLimit(commit) {
    return this.#refuse(429, commit);
  }

  moveOff(commit, cluster) {
    return this.#move(commit, cluster, this.network.repoUrl);
  }

  moveOn(commit, cluster) {
    return this.#move(commit, cluster, 'gateway');
  }

  async #move(commit, cluster, stateRepo) {
    await commit();
    const hasMoved = () => this.ledger().members.get(cluster)?.stateRepo === stateRepo;
    await this.watch(WAIT_MS, hasMoved);
    return hasMoved() && this.moments().includes(`a Job runs on ${cluster}`);
  }

  /** Counts if the host refused a hub, while a hub went on serving agents. */
  async #refuse(status, commit) {
    const { network } = this;
    await this.#leader();
    await commit();
    await this.watch(1000);
    const before = network.refusedByHost;
    network.answered.clear();
    network.hostStatus = status;
    await this.watch(OUTAGE_MS).finally(() => (network.hostStatus = undefined));
    return network.refusedByHost > before && network.answered.size > 0;
  }

  /** Waits until a running replica other than `except` has the Lease. */
  async #leader(except = undefined) {
    for (const end = Date.now() + WAIT_MS; ; await this.watch(500)) {
      const leader = await this.network.leader();
      if ((leader !== except && this.network.running.has(leader)) || Date.now() > end) return leader ?? REPLICAS[0];
    }
  }
}
