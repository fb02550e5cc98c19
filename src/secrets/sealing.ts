import { type Diagnostic, errorAt, warningAt } from '../api/diagnostics.js';
import { type ResourceKey, describeResource, identityOf } from '../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../api/kubernetes/well-known.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Seal } from '../api/protocol/secrets.js';
import { ensure, groupBy } from '../base/collections.js';
import type { Decision } from '../decide/decide.js';
import type { DecisionInputs } from '../decide/model/inputs.js';
import { HOW_TO_ADD_AGE_KEY } from '../decide/render/sealable.js';
import { formatMib } from '../git/limits.js';
import type { Clock } from '../runtime/clock.js';
import { SEALING_BUDGET, SealingBudget, byPriority } from './budget.js';
import type { HubAgeKeys } from './keys.js';
import { type SealRequest, SealPlan, isSealCurrent, isAlreadyPublished, showsValues } from './plan.js';
import { rewrapped } from './sealed-work.js';
import { type Encrypters, type SealFailureReason, Sealer } from './sealer.js';

const OBSTACLES: Record<SealFailureReason, string> = {
  NoRecipient: `the Cluster has no key to seal it to. ${HOW_TO_ADD_AGE_KEY}`,
  InvalidRecipient: `${ANNOTATIONS.ageRecipients} holds a key that cannot be encrypted to. Replace it`,
  CiphertextGone: 'the source no longer has these values. Let the change that is waiting through, or revert it',
  SealsTooLarge: `the sealed copies of all Secrets would pass ${formatMib(SEALING_BUDGET.totalBytes)}. Make Secrets smaller, or place them on fewer clusters`,
  MissingAgeKey: 'the hub cannot decrypt it. Give the hub the key of its SOPS file',
};

/** Seals the Secrets of a hub's decisions. With a clock, each step does a bounded part and the rest waits. */
export class Sealing {
  /** Kept from step to step while seals remain, so that each cluster's key agreement is done once. */
  readonly #encrypters: Encrypters = new Map();

  constructor(private readonly clock: Clock | undefined) {}

  /** The decision with its seals. Its ledger is the very one that was decided if no seal changes. */
  async decide(
    inputs: DecisionInputs,
    keys: HubAgeKeys,
    decide: (inputs: DecisionInputs) => Decision,
  ): Promise<Decision> {
    let decision = decide(inputs);
    const sealer = new Sealer([inputs.source, ...(inputs.pastSources?.values() ?? [])], keys, this.#encrypters);
    const step = new SealingStep(inputs, sealer, new SealingBudget(this.clock, inputs.ledger.seals));
    let sealed = await step.seal(decision.ledger, () => true);
    const remaining = sealed.waiting.length;
    if (sealed.waiting.some(isChange)) {
      // Or a workload would start, or restart, before the values that it is meant to have were there.
      decision = decide({ ...inputs, unsealed: clustersBySecret(sealed.waiting.filter(isChange)) });
      sealed = await step.seal(decision.ledger, (order) => !isChange(order));
    }
    const diagnostics = [...decision.diagnostics, ...sealed.diagnostics];
    if (remaining === 0) {
      this.#encrypters.clear();
      return { ...decision, ledger: sealed.ledger, diagnostics };
    }
    const message = `${remaining} copies of Secrets are waiting to be sealed. The hub seals some at each step, so that other decisions go on.`;
    diagnostics.push(warningAt(undefined, 'SealsPending', message));
    return { ...decision, ledger: sealed.ledger, diagnostics, wakeAt: inputs.now };
  }
}

const isChange = ({ work, was }: SealRequest): boolean => was?.id !== work.id;

function clustersBySecret(orders: readonly SealRequest[]): Map<ResourceKey, ClusterSet> {
  const bySecret = [...groupBy(orders, ({ secret }) => secret)];
  return new Map(bySecret.map(([secret, some]) => [secret, ClusterSet.of(some.map(({ cluster }) => cluster))]));
}

interface Failure {
  readonly order: SealRequest;
  readonly obstacle: SealFailureReason;
  /** The cluster has the values all the same, under keys that it no longer lists. */
  readonly isStale: boolean;
}

/** The sealing of one step, which may have to decide twice. */
class SealingStep {
  /** By Work and cluster. */
  readonly #made = new Map<string, Map<string, Seal | SealFailureReason>>();

  constructor(
    private readonly inputs: DecisionInputs,
    private readonly sealer: Sealer,
    private readonly budget: SealingBudget,
  ) {}

  /** A cluster for which no seal is made keeps what it has. */
  async seal(
    decided: Ledger,
    mayWait: (order: SealRequest) => boolean,
  ): Promise<{ ledger: Ledger; diagnostics: Diagnostic[]; waiting: SealRequest[] }> {
    const { ledger: before, source, interpreter } = this.inputs;
    const plan = new SealPlan(before, decided, source);
    const [waiting, failures]: [SealRequest[], Failure[]] = [[], []];
    for (const order of byPriority(plan.requests, { before, decided, interpreter })) {
      const known = this.#made.get(order.work.id)?.get(order.cluster);
      if (!known && this.budget.isSpent && mayWait(order) && !(order.isMoving && showsValues(order))) {
        plan.keep(order);
        waiting.push(order);
        continue;
      }
      const made = known ?? (await this.#make(order));
      if (typeof made === 'string') failures.push(fail(plan, order, made));
      else plan.put(order, made);
    }
    const ledger = withSealedSince(withSeals(decided, plan), plan.exposed, before.sequence + 1);
    return { ledger, diagnostics: this.#describe(failures, decided), waiting };
  }

  async #make(order: SealRequest): Promise<Seal | SealFailureReason> {
    const { old, work, cluster } = order;
    let made: Seal | SealFailureReason = 'SealsTooLarge';
    if (old && isSealCurrent(order)) made = rewrapped(old, work);
    else if (!order.recipients || this.budget.hasRoomFor(order)) made = await this.sealer.seal(order);
    if (typeof made !== 'string') this.budget.spend(made, old);
    ensure(this.#made, work.id, () => new Map<string, Seal | SealFailureReason>()).set(cluster, made);
    return made;
  }

  #describe(failures: readonly Failure[], { bindings, members }: Ledger): Diagnostic[] {
    // The decision has already said which clusters it holds a Secret for. One that is leaving can be given no key.
    const isNews = ({ order, obstacle }: Failure): boolean =>
      obstacle !== 'NoRecipient' ||
      (!members.get(order.cluster)?.leaving &&
        !isAlreadyPublished(order) &&
        !bindings
          .get(order.secret)
          ?.waits.some((wait) => wait.reason === obstacle && wait.clusters.has(order.cluster)));
    const groups = groupBy(failures.filter(isNews), (each) => `${each.order.secret} ${each.obstacle} ${each.isStale}`);
    return [...groups.values()].flatMap((alike) =>
      alike.slice(0, 1).map(({ order: { secret }, obstacle, isStale }) => {
        const location = this.inputs.source.templates.get(secret)?.variants[0].location;
        const clusters = ClusterSet.of(alike.map(({ order }) => order.cluster)).toString();
        const what = isStale ? 'stays sealed to the old keys of' : 'is not sent to';
        const message = `${describeResource(identityOf(secret))} ${what} ${clusters}: ${OBSTACLES[obstacle]}.`;
        return isStale ? warningAt(location, 'StaleSeal', message) : errorAt(location, obstacle, message);
      }),
    );
  }
}

function fail(plan: SealPlan, order: SealRequest, obstacle: SealFailureReason): Failure {
  const { old, work, contents } = order;
  const isStale = old?.tokens === contents.digest;
  if (isStale) plan.put(order, rewrapped(old, work));
  else plan.keep(order);
  return { order, obstacle, isStale };
}

function sameEntries<Value>(a: ReadonlyMap<string, Value>, b: ReadonlyMap<string, Value> = new Map()): boolean {
  if (a.size !== b.size) return false;
  for (const [key, value] of a) if (b.get(key) !== value) return false;
  return true;
}

/** Keeps each map that has not changed, so that it is not written or projected again. */
function withSeals(decided: Ledger, plan: SealPlan): Ledger {
  const seals = new Map<ResourceKey, ReadonlyMap<string, Seal>>();
  for (const [secret, sealed] of plan.seals) {
    const earlier = decided.seals?.get(secret);
    if (sealed.size > 0) seals.set(secret, earlier && sameEntries(sealed, earlier) ? earlier : sealed);
  }
  return sameEntries(seals, decided.seals) ? decided : { ...decided, seals: seals.size > 0 ? seals : undefined };
}

/** A work branch starts again at `sealedSince`. In the source's own repository that would hide nothing. */
function withSealedSince(ledger: Ledger, exposed: ReadonlySet<string>, sequence: number): Ledger {
  const changed = [...ledger.members.values()].flatMap((member) => {
    const isSealed = member.stateRepo !== undefined && !exposed.has(member.name);
    const sealedSince = isSealed ? (member.sealedSince ?? sequence) : undefined;
    return sealedSince === member.sealedSince ? [] : [[member.name, { ...member, sealedSince }] as const];
  });
  return changed.length === 0 ? ledger : { ...ledger, members: new Map([...ledger.members, ...changed]) };
}
