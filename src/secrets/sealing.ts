import { type Diagnostic, errorAt, warningAt } from '../api/diagnostics.js';
import { type ResourceKey, describeResource, identityOf } from '../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../api/kubernetes/well-known.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Seal } from '../api/protocol/secrets.js';
import { ensure, groupBy } from '../base/collections.js';
import { plural } from '../base/words.js';
import type { Decision } from '../decide/decide.js';
import type { DecisionInputs } from '../decide/model/inputs.js';
import { HOW_TO_ADD_AGE_KEY } from '../decide/render/sealable.js';
import { formatMib } from '../git/limits.js';
import type { Clock } from '../runtime/clock.js';
import { SEALING_BUDGET, SealingBudget } from './budget.js';
import type { HubAgeKeys } from './keys.js';
import { SealPlan, type SealRequest, isAlreadyPublished, isSealCurrent, showsValues } from './plan.js';
import { byPriority } from './priority.js';
import { rewrapped } from './sealed-work.js';
import { type Encrypters, type SealFailureReason, Sealer } from './sealer.js';

/** Each completes a sentence such as "Secret shop/db is not sent to a: ". */
const FAILURE_MESSAGES: Record<SealFailureReason, string> = {
  NoRecipient: `the Cluster has no key to seal it to. ${HOW_TO_ADD_AGE_KEY}`,
  InvalidRecipient: `${ANNOTATIONS.ageRecipients} holds a key that cannot be encrypted to. Replace that key`,
  CiphertextGone:
    'the source no longer has these values. Release the change to this Secret that is being held, or revert that change',
  SealsTooLarge: `the sealed copies of all Secrets would pass ${formatMib(SEALING_BUDGET.totalBytes)}. Make Secrets smaller, or place them on fewer clusters`,
  MissingAgeKey: 'the hub cannot decrypt its SOPS file. Add the key for that file to --age-key-file',
};

/**
 * Seals the Secrets that the hub's decisions release. Given a clock, each step seals only up to SEALING_BUDGET and
 * leaves the rest to later steps. Without a clock, everything is sealed at once.
 */
export class Sealing {
  /** Kept between steps while seals are pending, so that the costly key agreement runs once for each cluster. */
  readonly #encrypters: Encrypters = new Map();

  constructor(private readonly clock: Clock | undefined) {}

  /** Adds seals to a decision. If no seal changes, the result has the same ledger object as `unsealed`. */
  async seal(
    unsealed: Decision,
    inputs: DecisionInputs,
    keys: HubAgeKeys,
    decideAgain: (inputs: DecisionInputs) => Decision,
  ): Promise<Decision> {
    let decision = unsealed;
    const sealer = new Sealer([inputs.source, ...(inputs.pastSources?.values() ?? [])], keys, this.#encrypters);
    const step = new SealingStep(inputs, sealer, new SealingBudget(this.clock, inputs.ledger.seals));
    let sealed = await step.seal(decision.ledger, () => true);
    const remaining = sealed.waiting.length;
    if (sealed.waiting.some(isChange)) {
      // Decide again with the unsealed Secrets held back, which also holds the workloads that use them. Otherwise a
      // workload would start or restart before its new values had arrived.
      decision = decideAgain({ ...inputs, unsealed: clustersBySecret(sealed.waiting.filter(isChange)) });
      sealed = await step.seal(decision.ledger, (request) => !isChange(request));
    }
    const diagnostics = [...decision.diagnostics, ...sealed.diagnostics];
    if (remaining === 0) {
      this.#encrypters.clear();
      return { ...decision, ledger: sealed.ledger, diagnostics };
    }
    const message = `${plural(remaining, 'copy of a Secret is', 'copies of Secrets are')} waiting to be sealed. The hub seals some at each step, so that other decisions go on.`;
    diagnostics.push(warningAt(undefined, 'SealsPending', message));
    return { ...decision, ledger: sealed.ledger, diagnostics, wakeAt: inputs.now };
  }
}

/** Whether the cluster is getting a new or edited Secret, and not just a new seal of the one that it has. */
const isChange = ({ work, oldWork }: SealRequest): boolean => oldWork?.id !== work.id;

function clustersBySecret(requests: readonly SealRequest[]): Map<ResourceKey, ClusterSet> {
  const bySecret = [...groupBy(requests, ({ secret }) => secret)];
  return new Map(bySecret.map(([secret, some]) => [secret, ClusterSet.of(some.map(({ cluster }) => cluster))]));
}

interface SealFailure {
  readonly request: SealRequest;
  readonly reason: SealFailureReason;
  /** The cluster still has the current values, but sealed to keys that its Cluster no longer lists. */
  readonly isStale: boolean;
}

/** The sealing work of one step. A step may decide twice, and reuses the seals that it made the first time. */
class SealingStep {
  /** By Work id and then cluster. */
  readonly #made = new Map<string, Map<string, Seal | SealFailureReason>>();

  constructor(
    private readonly inputs: DecisionInputs,
    private readonly sealer: Sealer,
    private readonly budget: SealingBudget,
  ) {}

  /** Once the budget is spent, requests that `mayWait` are postponed, and those clusters keep their current Work. */
  async seal(
    decided: Ledger,
    mayWait: (request: SealRequest) => boolean,
  ): Promise<{ ledger: Ledger; diagnostics: Diagnostic[]; waiting: SealRequest[] }> {
    const { ledger: before, source, interpreter } = this.inputs;
    const plan = new SealPlan(before, decided, source);
    const [waiting, failures]: [SealRequest[], SealFailure[]] = [[], []];
    for (const request of byPriority(plan.requests, { before, decided, interpreter })) {
      const known = this.#made.get(request.work.id)?.get(request.cluster);
      if (!known && this.budget.isSpent && mayWait(request) && !(request.isMoving && showsValues(request))) {
        plan.keep(request);
        waiting.push(request);
        continue;
      }
      const made = known ?? (await this.#make(request));
      if (typeof made === 'string') failures.push(recordFailure(plan, request, made));
      else plan.put(request, made);
    }
    const ledger = withSealedSince(withSeals(decided, plan), plan.exposed, before.sequence + 1);
    return { ledger, diagnostics: this.#diagnosticsOf(failures, decided), waiting };
  }

  async #make(request: SealRequest): Promise<Seal | SealFailureReason> {
    const { oldSeal, work, cluster } = request;
    let made: Seal | SealFailureReason = 'SealsTooLarge';
    if (oldSeal && isSealCurrent(request)) made = rewrapped(oldSeal, work);
    else if (!request.recipients || this.budget.hasRoomFor(request)) made = await this.sealer.seal(request);
    if (typeof made !== 'string') this.budget.spend(made, oldSeal);
    ensure(this.#made, work.id, () => new Map<string, Seal | SealFailureReason>()).set(cluster, made);
    return made;
  }

  #diagnosticsOf(failures: readonly SealFailure[], { bindings, members }: Ledger): Diagnostic[] {
    // Skip NoRecipient if the decision has already reported it, if the values are published anyway, or if the cluster
    // is leaving: it has no Cluster that a key could be added to.
    const isUnreported = ({ request, reason }: SealFailure): boolean =>
      reason !== 'NoRecipient' ||
      (!members.get(request.cluster)?.leaving &&
        !isAlreadyPublished(request) &&
        !bindings
          .get(request.secret)
          ?.waits.some((wait) => wait.reason === reason && wait.clusters.has(request.cluster)));
    const groups = groupBy(
      failures.filter(isUnreported),
      (each) => `${each.request.secret} ${each.reason} ${each.isStale}`,
    );
    return [...groups.values()].flatMap((group) =>
      group.slice(0, 1).map(({ request: { secret }, reason, isStale }) => {
        const location = this.inputs.source.templates.get(secret)?.variants[0].location;
        const clusters = ClusterSet.of(group.map(({ request }) => request.cluster)).toString();
        const what = isStale ? 'stays sealed to the old keys of' : 'is not sent to';
        const resource = describeResource(identityOf(secret));
        const message = `${resource} ${what} ${clusters}: ${FAILURE_MESSAGES[reason]}.`;
        const diagnostic = isStale ? warningAt(location, 'StaleSeal', message) : errorAt(location, reason, message);
        // The hub logs `resource` as a field.
        return { ...diagnostic, resource };
      }),
    );
  }
}

/** Records a failed request in the plan. If only the cluster's keys have changed, its old ciphertext is kept. */
function recordFailure(plan: SealPlan, request: SealRequest, reason: SealFailureReason): SealFailure {
  const { oldSeal, work, contents } = request;
  const isStale = oldSeal?.tokens === contents.digest;
  if (isStale) plan.put(request, rewrapped(oldSeal, work));
  else plan.keep(request);
  return { request, reason, isStale };
}

function sameEntries<Value>(a: ReadonlyMap<string, Value>, b: ReadonlyMap<string, Value> = new Map()): boolean {
  if (a.size !== b.size) return false;
  for (const [key, value] of a) if (b.get(key) !== value) return false;
  return true;
}

/** Puts the plan's seals into the ledger. Unchanged maps keep their identity, so that they are not written again. */
function withSeals(decided: Ledger, plan: SealPlan): Ledger {
  const seals = new Map<ResourceKey, ReadonlyMap<string, Seal>>();
  for (const [secret, sealed] of plan.seals) {
    const earlier = decided.seals?.get(secret);
    if (sealed.size > 0) seals.set(secret, earlier && sameEntries(sealed, earlier) ? earlier : sealed);
  }
  return sameEntries(seals, decided.seals) ? decided : { ...decided, seals: seals.size > 0 ? seals : undefined };
}

/**
 * Records, as `sealedSince`, the decision from which each work branch has held no plaintext Secret. The hub then drops
 * the branch's older history. Clusters in the source repository are skipped, since the source holds the plaintext
 * anyway.
 */
function withSealedSince(ledger: Ledger, exposed: ReadonlySet<string>, sequence: number): Ledger {
  const changed = [...ledger.members.values()].flatMap((member) => {
    const isSealed = member.stateRepo !== undefined && !exposed.has(member.name);
    const sealedSince = isSealed ? (member.sealedSince ?? sequence) : undefined;
    return sealedSince === member.sealedSince ? [] : [[member.name, { ...member, sealedSince }] as const];
  });
  return changed.length === 0 ? ledger : { ...ledger, members: new Map([...ledger.members, ...changed]) };
}
