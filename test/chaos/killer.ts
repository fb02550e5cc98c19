import { rmSync } from 'node:fs';
import { basename } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { logTail } from '../../src/sandbox/process.js';
import { MEMBERS } from './intent.js';

/** Starts the hub and agents, kills them or a server as the schedule says, and starts each victim again. */
export class Killer {
  locksLeft = 0;
  /** A message for each daemon that exited without being killed. */
  crashes = [];
  #daemons = new Map();
  #returns = new Map();

  constructor({ fleet, host, keys, note, signal }) {
    Object.assign(this, { fleet, host, keys, note, signal });
  }

  startAll() {
    for (const owner of ['hub', ...MEMBERS]) this.#start(owner);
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
    const { victim, cluster, downMs, lockedMs } = kill;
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
      const owner = victim === 'hub' ? 'hub' : cluster;
      const daemon = this.#daemons.get(owner);
      this.#daemons.delete(owner);
      await daemon.stop('SIGKILL');
      comeBack = () =>
        pause(downMs)
          .then(() => this.#start(owner))
          .then(() => this.note(`${nameOf(kill)} is back`));
    }
    const back = comeBack();
    // If the restart fails, `ready` or `allBack` throws the error later.
    back.catch(() => undefined);
    this.#returns.set(nameOf(kill), back);
  }

  #start(owner) {
    const { sandbox } = this.fleet;
    const flags = [...this.keys.flagsOf(owner), '--log-level', 'debug'];
    const daemon = owner === 'hub' ? sandbox.startHub(flags) : sandbox.startAgent(owner, flags);
    this.#daemons.set(owner, daemon);
    void daemon.exited.then(async (code) => {
      if (this.#daemons.get(owner) !== daemon || this.signal.aborted) return;
      this.crashes.push(`The daemon of ${owner} exited by itself, with ${code}:\n${await logTail(daemon)}`);
    });
  }
}

export const nameOf = ({ victim, cluster }) =>
  ['hub', 'git server'].includes(victim) ? `the ${victim}` : `the ${victim} of ${cluster}`;
