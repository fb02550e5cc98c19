// Finds what an object's write has to wait for, from the latest results of the other objects.
import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { type OrderEntry, type Wave, allNeedsOf, compareWaves, describeWave } from '../../api/protocol/order.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { ensure } from '../../base/collections.js';
import type { DesiredObject } from '../desired/desired-state.js';
import type { OrderIndex, Ordered } from './order-index.js';

export interface Blocker {
  /** Completes "Deployment shop/web waits for …". */
  readonly awaited: string;
  /** The Work whose report says why that is not healthy. */
  readonly waitsFor?: ResourceKey;
  /** A sentence that says why, if no report can. */
  readonly why?: string;
}

type Obstacle = Omit<Blocker, 'awaited'>;

export interface ObjectStates {
  /** The object's latest report, unless that may be about another version of it. */
  reportOf(desired: DesiredObject): WorkReport | undefined;
  /** Whether the object's Work has a change that has not been written. */
  hasChange(desired: DesiredObject): boolean;
}

/** Remembers its answers, so that a wave costs its size and not its square. Make a new one after any write. */
export class Blockers {
  readonly #ofNeeds = new Map<string, { obstacle?: Obstacle }>();
  readonly #ofUnits = new Map<string, { first?: Obstacle & { wave: Wave } }>();

  constructor(
    private readonly index: OrderIndex,
    private readonly states: ObjectStates,
  ) {}

  of(desired: DesiredObject): Blocker | undefined {
    const entry = this.index.entryOf(desired);
    if (!entry) return undefined;
    for (const need of allNeedsOf(entry)) {
      const obstacle = this.#ofNeed(need, entry);
      const goal = need.startsWith('batch/Job/') ? 'succeed' : 'become healthy';
      if (obstacle) return { ...obstacle, awaited: `${describeKey(need)} to ${goal}` };
    }
    return /* mutant: earlier-waves */ this.#ofEarlierWaves(entry) ?? this.#ofUsed(entry);
  }

  #ofNeed(need: ResourceKey, dependent: OrderEntry): Obstacle | undefined {
    return ensure(this.#ofNeeds, `${need} ${viewOf(dependent)}`, () => {
      for (const member of this.index.membersOf(need)) {
        const obstacle = this.#obstacleIn(member, dependent);
        if (obstacle) return { obstacle };
      }
      return {};
    }).obstacle;
  }

  #ofEarlierWaves(dependent: OrderEntry): Blocker | undefined {
    const { wave } = dependent;
    if (!wave) return undefined;
    const { first } = ensure(this.#ofUnits, `${wave.unit} ${viewOf(dependent)}`, () => {
      for (const member of this.index.wavesOf(wave.unit)) {
        const obstacle = this.#obstacleIn(member, dependent);
        if (obstacle) return { first: { ...obstacle, wave: member.wave } };
      }
      return {};
    });
    if (!first || compareWaves(first.wave, wave) >= 0) return undefined;
    const awaited = `${describeWave(first.wave)} of ${wave.unit} to become healthy`;
    return { waitsFor: first.waitsFor, why: first.why, awaited };
  }

  /** A new revision may not start without the Namespace, CRD or configuration that is waiting. */
  #ofUsed({ uses = [] }: OrderEntry): Blocker | undefined {
    const used = uses
      .flatMap((key) => this.index.membersOf(key))
      .filter(({ entry }) => entry.leavingSince === undefined)
      .flatMap(({ objects }) => objects)
      .find((object) => this.states.hasChange(object) && this.of(object));
    return used && { awaited: `${describeKey(used.key)}, which it needs, to be applied`, waitsFor: used.workKey };
  }

  #obstacleIn({ key, entry, objects }: Ordered, dependent: OrderEntry): Obstacle | undefined {
    const name = describeKey(key);
    if (entry.isMissing) return { why: `${name} has left this cluster, and is not healthy anywhere else.` };
    if (entry.leavingSince !== undefined && dependent.leavingSince === undefined) return undefined;
    if (/* mutant: held-dependency */ isHeldFor(dependent, entry, objects))
      return { why: `The hub has not released the latest revision of ${name}. Its status says why.` };
    if (entry.hasSucceeded) return undefined;
    const unhealthy = awaitedAmong(objects).find((object) => !isHealthy(this.states.reportOf(object)));
    return unhealthy && { waitsFor: unhealthy.workKey };
  }
}

/** All that `#obstacleIn` reads of a dependent. */
const viewOf = ({ heldBy = '', leavingSince }: OrderEntry): string => `${heldBy} ${leavingSince === undefined}`;

/**
 * A dependent that the hub holds too is of an earlier revision, and goes by the Works that the cluster has. Only a
 * Rollout gives a cluster a whole earlier revision, which needs nothing that the Rollout has yet to bring.
 */
function isHeldFor(dependent: OrderEntry, { heldBy }: OrderEntry, objects: Ordered['objects']): boolean {
  if (heldBy === undefined || dependent.heldBy === undefined) return heldBy !== undefined;
  return objects.length === 0 && !(heldBy === 'Rollout' && dependent.heldBy === 'Rollout');
}

/** A Job's closed shares do not count while another one continues their work. */
function awaitedAmong(objects: Ordered['objects']): Ordered['objects'] {
  const open = objects.filter(({ work }) => work.share?.phase !== 'Closed');
  return open.length > 0 ? open : objects;
}

/** A Job is `Healthy` once it has succeeded, and so is an object of a kind that has no status. */
const isHealthy = (report: WorkReport | undefined): boolean =>
  report?.applied === true && /* mutant: dependency-health */ report.health === 'Healthy';
