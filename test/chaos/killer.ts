import { rmSync } from 'node:fs';
import { basename } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { logTail } from '../../src/sandbox/process.js';
import { REPLICAS } from './gateway-network.js';
import { MEMBERS, MOVING_CLUSTER } from './intent.js';

/** Starts the hub and agents, kills them or a server as the schedule says, and starts each victim again. */
export class Killer {
  locksLeft = 0;
  /** A message for each daemon that exited without being killed. */
  crashes = [];
  #daemons = new Map();
  #returns = new Map();

  /** `network` is the GatewayNetwork, if the fleet has a gateway. */
  constructor({ fleet, host, keys, network, note, signal }) {
    Object.assign(this, { fleet, host, keys, network, note, signal });
  }

  startAll() {
    for (const owner of [...(this.network ? REPLICAS : ['hub']), ...MEMBERS]) this.start(owner);
  }

  /** Resolves when the victim of this kill has restarted after its previous kill. */
  async ready(kill) {
    await this.#returns.get(nameOf(kill));
  }

  async allBack() {
    await Promise.all(this.#returns.values());
  }

  /** Resolves when the victim is dead. The victim restarts in the background. */
  async kill(kill) {
    const { victim, cluster, hub = 'hub', downMs, lockedMs } = kill;
    const pause = (ms) => delay(ms, undefined, { signal: this.signal });
    let comeBack;
    if (victim === 'API server') {
      comeBack = () =>
        this.fleet
          .member(cluster)
          .restartApiServer()
          .then(() => this.note(`${nameOf(kill)} is back`));
    } else if (victim === 'git server') {
      await this.host.kill();
      const locks = this.host.locks();
      this.locksLeft += locks.length;
      comeBack = async () => {
        await pause(downMs);
        await this.host.start();
        this.note('the git server is back');
        if (locks.length === 0) return;
        // Git never removes a stale lock file, and no client can, so this plays the git server's operator.
        await pause(lockedMs);
        for (const lock of locks) rmSync(lock);
        this.note(`the operator removes the stale ${locks.map((lock) => basename(lock)).join(', ')}`);
      };
    } else {
      const owner = victim === 'hub' ? hub : cluster;
      await this.stop(owner);
      comeBack = () =>
        pause(downMs)
          .then(() => this.start(owner))
          .then(() => this.note(`${nameOf(kill)} is back`));
    }
    const back = comeBack();
    // If the restart fails, `ready` or `allBack` throws the error later.
    back.catch(() => undefined);
    this.#returns.set(nameOf(kill), back);
  }

  /** Kills a hub or an agent for good. */
  async stop(owner) {
    const daemon = this.#daemons.get(owner);
    this.#daemons.delete(owner);
    this.network?.running.delete(owner);
    await daemon.stop('SIGKILL');
  }

  start(owner) {
    const {
      fleet: { sandbox },
      network,
    } = this;
    const isHub = !MEMBERS.includes(owner);
    const flags = [...this.keys.flagsOf(isHub ? 'hub' : owner), '--log-level', 'debug'];
    // Only the agent that leaves the gateway now and then has a git token.
    const login =
      network && owner === MOVING_CLUSTER
        ? { GITMADA_TOKEN: sandbox.repo.token, GITMADA_CREDENTIAL_PREFIX: network.repoUrl }
        : {};
    const daemon = isHub
      ? sandbox.startHub([...flags, ...(network?.hubFlags(owner) ?? [])])
      : sandbox.startAgent(owner, flags, login);
    if (isHub) network?.running.add(owner);
    this.#daemons.set(owner, daemon);
    void daemon.exited.then(async (code) => {
      if (this.#daemons.get(owner) !== daemon || this.signal.aborted) return;
      this.crashes.push(`The daemon of ${owner} exited by itself, with ${code}:\n${await logTail(daemon)}`);
    });
  }
}

export const nameOf = ({ victim, cluster }) =>
  ['hub', 'git server'].includes(victim) ? `the ${victim}` : `the ${victim} of ${cluster}`;
