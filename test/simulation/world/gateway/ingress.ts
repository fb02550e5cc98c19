// What stands between the agents and the hubs' gateways: the public address, and the Lease that elects the active hub.
import { GitError } from '../../../../src/git/errors.js';
import type { Hub } from '../../../../src/hub/hub.js';
import { CLUSTERS, type Fault } from '../../history/history.js';
import type { Process } from '../../runtime/process.js';
import { Random } from '../../runtime/random.js';
import { SECOND } from '../../runtime/scheduler.js';
import type { Host } from '../host.js';
import type { World } from '../world.js';

/** A standby takes over this long after the active hub has crashed or frozen. */
const LEASE_MS = 15 * SECOND;

type FaultOf<Name> = Extract<Fault, { do: Name }>;

/** One process of a hub that serves the gateway. */
export interface Replica {
  readonly host: Host;
  readonly process: Process;
  readonly hub: Hub;
  /** For each open request, a function that fails it. */
  readonly connections: Set<() => void>;
  /** When it was last made active. */
  activeSince?: number;
}

export const gatewayUnreachable = () => new GitError('Unreachable', 'The gateway does not answer.');

export class Ingress {
  readonly #replicas: Replica[] = [];
  readonly #random: Random;
  #holder: Replica | undefined;
  #outage: (FaultOf<'gateway-down'> & { until: number }) | undefined;
  #split: FaultOf<'split-brain'> | undefined;

  constructor(private readonly world: World) {
    this.#random = new Random(world.history.seed, 'ingress');
    world.on('gone', (host: Host) => this.#remove(host));
    world.on('fault', (fault: Fault) => fault.do === 'freeze' && this.#electAfter(LEASE_MS));
  }

  /** The hub that holds the Lease. */
  get holder(): Replica | undefined {
    return this.#holder;
  }

  get hasTwoActiveHubs(): boolean {
    return this.#replicas.filter(({ activeSince }) => activeSince !== undefined).length > 1;
  }

  /** Without a cluster, this is about a hub's probe. */
  outageFor(cluster?: string): 'refuse' | 'hang' | undefined {
    const { how, except, until = 0 } = this.#outage ?? {};
    return this.world.faulty && until > this.world.scheduler.now && !(cluster && cluster === except) ? how : undefined;
  }

  /** A lone hub has no Lease, and is active from its start. */
  add(host: Host, process: Process, hub: Hub): Replica {
    const replica: Replica = { host, process, hub, connections: new Set() };
    this.#replicas.push(replica);
    if (this.world.history.setup.twoHubs) this.#electAfter(SECOND);
    else (this.#holder = replica).activeSince = this.world.scheduler.now;
    return replica;
  }

  replicaOf(process: Process): Replica | undefined {
    return this.#replicas.find((replica) => replica.process === process);
  }

  /** The hub that gets a cluster's next request. A standby forwards to the holder of the Lease. */
  route(cluster?: string): Replica | undefined {
    const replicas = this.#replicas;
    if (!this.#split || this.#split.how === 'unused' || replicas.length < 2) return this.#holder;
    if (this.#split.how === 'switching' || !cluster) return this.#random.pick(replicas);
    return replicas[CLUSTERS.indexOf(cluster) % replicas.length];
  }

  takeDown(fault: FaultOf<'gateway-down'>): boolean {
    this.#outage = { ...fault, until: this.world.scheduler.now + fault.seconds * SECOND };
    if (fault.how === 'refuse') for (const replica of this.#replicas) this.#disconnect(replica);
    return true;
  }

  /** Makes both hubs active, as when neither can reach the Lease. */
  split(fault: FaultOf<'split-brain'>): boolean {
    if (this.#replicas.length < 2) return false;
    this.#split = fault;
    this.#elect();
    this.world.scheduler.after(fault.seconds * SECOND, () => this.#split === fault && this.heal());
    return true;
  }

  /** Gives the Lease to the standby. The former holder runs on, and notices a moment later. */
  changeLeader(): boolean {
    const next = this.#replicas.find((replica) => replica !== this.#holder);
    if (next) this.#elect(next);
    return next !== undefined;
  }

  heal(): void {
    this.#split = undefined;
    this.#elect();
  }

  #remove(host: Host): void {
    const index = this.#replicas.findIndex((replica) => replica.host === host);
    if (index < 0) return;
    const [replica] = this.#replicas.splice(index, 1);
    this.#disconnect(replica);
    if (replica !== this.#holder) return;
    this.#holder = undefined;
    this.#electAfter(replica.process.stopping.signal.aborted ? SECOND : LEASE_MS);
  }

  #disconnect({ connections }: Replica): void {
    for (const fail of [...connections]) fail();
  }

  #electAfter(ms: number): void {
    this.world.scheduler.after(ms, () => this.#elect());
  }

  #elect(chosen?: Replica): void {
    const { world } = this;
    const isAwake = (replica: Replica | undefined) => replica?.process.frozenUntil <= world.scheduler.now;
    const holder = chosen ?? [this.#holder, ...this.#replicas].find(isAwake) ?? this.#holder ?? this.#replicas[0];
    if (holder !== this.#holder) world.emit('hub-elected', holder);
    this.#holder = holder;
    for (const replica of this.#replicas)
      replica.process.after(this.#random.between(1, SECOND), () => this.#tellRole(replica));
  }

  #tellRole(replica: Replica): void {
    const isActive = replica === this.#holder || this.#split !== undefined;
    if (isActive === (replica.activeSince !== undefined)) return;
    this.world.note(`${replica.host.name} is ${isActive ? 'the active hub' : 'a standby'}`);
    replica.activeSince = isActive ? this.world.scheduler.now : undefined;
    replica.hub.setActive(isActive);
    if (!isActive) this.#disconnect(replica);
  }
}
