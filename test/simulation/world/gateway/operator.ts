import { GATEWAY_REPO } from '../../../../src/api/protocol/cluster-access.js';
import type { Member } from '../../../../src/api/ledger/ledger.js';
import { WORK_REFS } from '../../../../src/state/refs.js';
import type { Fault } from '../../history/history.js';
import type { World } from '../world.js';

/** Gives agents another `--repo` where the product says that a person has to. Any other agent must find its own way. */
export class Operator {
  /** The clusters whose agents were given a wrong address, or have lost their record of the right one. */
  readonly #misled = new Set<string>();
  /** Each `CLUSTER HOME` at which a cluster has had a work branch. Only there can its agent learn of a move. */
  readonly #homes = new Set<string>();
  #mayAllBeLost = false;

  constructor(private readonly world: World) {
    world.on('fault', (fault: Fault) => {
      if (fault.do === 'repoint' || fault.do === 'wipe' || fault.do === 'restore-cluster')
        this.#misled.add(fault.cluster);
    });
    world.branches.onRef(({ ref, to }) => {
      const name = to && ref.startsWith(WORK_REFS) && ref.slice(WORK_REFS.length);
      if (name) this.#homes.add(`${name} ${world.branches.isOnGateway(name) ? 'gateway' : 'git'}`);
    });
    world.on('rewind', () => (this.#mayAllBeLost = true));
  }

  /** Returns whether an agent was restarted. */
  repoint(members: Iterable<Member> = []): boolean {
    const { sites, user } = this.world;
    const sources = [...user.sources.values()];
    // With `Now` the hub does not wait for the agent, and a cluster that is not a member hears of no move.
    const wasNotTold = (name: string) =>
      !this.#homes.has(`${name} ${sites.get(name).home}`) ||
      sources.some(({ movesNow, clusters }) => movesNow || !clusters.includes(name));
    const lost = [...members].filter(({ name }) => this.#mayAllBeLost || this.#misled.has(name) || wasNotTold(name));
    return lost
      .map(({ name, stateRepo }) => sites.get(name).repoint(stateRepo === GATEWAY_REPO ? 'gateway' : 'git'))
      .includes(true);
  }
}
