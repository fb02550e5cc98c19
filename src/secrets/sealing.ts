import { type Diagnostic, warningAt } from '../api/diagnostics.js';
import type { ResourceKey } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Seal } from '../api/protocol/secrets.js';
import { ensure, groupBy } from '../base/collections.js';
import { plural } from '../base/words.js';
import type { Decision } from '../decide/decide.js';
import type { DecisionInputs } from '../decide/model/inputs.js';
import type { Clock } from '../runtime/clock.js';
import { applySealPlan } from './apply-plan.js';
import { SealingBudget } from './budget.js';
import { type SealFailure, describeSealFailures } from './failures.js';
import type { HubAgeKeys } from './keys.js';
import { SealPlan, type SealRequest, isSealCurrent, showsValues } from './plan.js';
import { byPriority } from './priority.js';
import { rewrapped } from './sealed-work.js';
import { type Encrypters, type SealFailureReason, Sealer } from './sealer.js';

/**
 * Seals the Secrets that the hub's decisions release. Given a clock, each step seals only up to SEALING_BUDGET and
 * leaves the rest to later steps. Without a clock, everything is sealed at once.
 */
export class Sealing {
  /**
   * One encryption function for each set of cluster keys. Kept between steps while seals are pending, so that age's
   * costly key agreement runs only once for each cluster.
   */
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
    const sources = [inputs.source, ...(inputs.pastSources?.values() ?? [])];
    const sealer = new Sealer(sources, keys, this.#encrypters, inputs.ledger.hashKey?.ciphertext);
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
  const bySecret = [...groupBy(requests, ({ resource }) => resource)];
  return new Map(bySecret.map(([secret, some]) => [secret, ClusterSet.of(some.map(({ cluster }) => cluster))]));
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
      // Postpone the seal if the budget is spent. The exception is a plaintext Secret of a cluster that is moving to
      // another state repository: it is sealed even over budget, so that the plaintext never reaches that repository.
      if (!known && this.budget.isSpent && mayWait(request) && !(request.isMoving && showsValues(request))) {
        plan.keep(request);
        waiting.push(request);
        continue;
      }
      const made = known ?? (await this.#make(request));
      if (typeof made === 'string') failures.push(recordFailure(plan, request, made));
      else plan.put(request, made);
    }
    const ledger = applySealPlan(decided, plan, before.sequence + 1);
    return { ledger, diagnostics: describeSealFailures(failures, decided, source), waiting };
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
}

/** Records a failed request in the plan. If only the cluster's keys have changed, its old ciphertext is kept. */
function recordFailure(plan: SealPlan, request: SealRequest, reason: SealFailureReason): SealFailure {
  const { oldSeal, work, contents } = request;
  const isStale = oldSeal?.tokens === contents.digest;
  if (isStale) plan.put(request, rewrapped(oldSeal, work));
  else plan.keep(request);
  return { request, reason, isStale };
}
