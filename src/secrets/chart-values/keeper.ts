import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import { type ChartValues, chartValuesKey } from '../../api/ledger/chart-values.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import { earliest } from '../../base/collections.js';
import { digestCached } from '../../base/json.js';
import { plural } from '../../base/words.js';
import type { Decision } from '../../decide/decide.js';
import { allOf } from '../../decide/features/chart-values/section.js';
import type { DecisionInputs } from '../../decide/model/inputs.js';
import type { ValuesOutlook } from '../../decide/model/values-requests.js';
import type { Clock } from '../../runtime/clock.js';
import type { Logger } from '../../runtime/logger.js';
import type { HubAgeKeys } from '../keys.js';
import type { FindRelease } from './masked-release.js';
import { type Operation, PRIORITY, type SharedRenders, operationsFor } from './operations.js';
import { TaskQueue } from './queue.js';
import type { Outcome } from './release-renderer.js';

export interface KeeperOptions {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly findRelease: FindRelease;
  /** Asks for another step. Without it, as in `hub --once`, a decision waits for the renders that it needs. */
  readonly wake?: () => void;
  /** Once this aborts, no further render starts. */
  readonly signal?: AbortSignal;
  /** Forget values that none of the hub's keys opens. Agents then report the live ones. */
  readonly dropsUnreadable?: boolean;
}

const RETRY_AFTER_MS = 60_000;
/** Each step is a push, so renders that end one after another are gathered for this long. */
const GATHER_MS = 5000;
/** A Chart may need an adoption, a render and a new key in turn. */
const MAX_ROUNDS = 4;

interface Finished {
  readonly values: ChartValues;
  /** The versions of the stored record that these values were made from, and may replace. */
  readonly bases: readonly string[];
}

interface Failed {
  readonly operation: Pick<Operation, 'id' | 'release' | 'ids'>;
  readonly message: string;
  readonly retryAt: number;
}

const versionOf = (values: ChartValues | undefined): string => (values ? digestCached(values) : '');

/**
 * Gets each cluster's real values for Charts, in the background, and adds them to the ledger that the next decision
 * starts from. They reach a cluster only through a pushed ledger, so whichever hub pushes first decides them.
 */
export class ValuesKeeper {
  /** By `chartValuesKey`. Kept until a ledger that was read has them, so that a lost push costs no render. */
  readonly #finished = new Map<string, Finished>();
  /** By the id of the operation. */
  #failed = new Map<string, Failed>();
  readonly #queue = new TaskQueue(({ priority }) => this.#noteDone(priority === PRIORITY.failover));
  /** These hold plaintext, so they are dropped as soon as the queue is empty. */
  readonly #shared: SharedRenders = new Map();
  #decidedAt = 0;

  constructor(private readonly options: KeeperOptions) {
    options.signal?.addEventListener('abort', () => this.#queue.replace([]), { once: true });
  }

  /** Decides with the values that are ready, and starts the renders that the decision waits for. */
  async decide(
    given: DecisionInputs,
    keys: HubAgeKeys,
    decide: (inputs: DecisionInputs) => Decision,
  ): Promise<{ inputs: DecisionInputs; decision: Decision }> {
    const { clock, wake, findRelease } = this.options;
    const recipients = await keys.recipients();
    for (let round = 1; ; round++) {
      const ledger = this.#withFinished(given.ledger, recipients);
      const inputs = { ...given, ledger, valuesOutlook: { recipients, failures: this.#failures() } };
      const decision = decide(inputs);
      const operations = operationsFor(inputs, decision, { keys, recipients, findRelease, shared: this.#shared });
      this.#schedule(operations, given, decision.ledger);
      this.#decidedAt = clock.elapsed();
      if (wake || this.#queue.size === 0 || round === MAX_ROUNDS) {
        const diagnostics = [...decision.diagnostics, ...this.#diagnostics(operations)];
        const retries = [...this.#failed.values()].map(({ retryAt }) => retryAt).filter((at) => at > given.now);
        return { inputs, decision: { ...decision, diagnostics, wakeAt: earliest([decision.wakeAt, ...retries]) } };
      }
      await this.#queue.settled();
    }
  }

  #withFinished(ledger: Ledger, recipients: readonly string[]): Ledger {
    const stored = [...(ledger.chartValues?.values() ?? [])];
    const isLost = ({ recipient }: ChartValues): boolean => recipients.length > 0 && !recipients.includes(recipient);
    const kept = this.options.dropsUnreadable ? stored.filter((each) => !isLost(each)) : stored;
    for (const [key, { bases, values }] of this.#finished) {
      if (/* mutant: values-are-outdated */ !bases.includes(versionOf(ledger.chartValues?.get(key))) || isLost(values))
        this.#finished.delete(key);
    }
    if (kept.length === stored.length && this.#finished.size === 0) return ledger;
    return { ...ledger, chartValues: allOf([...kept, ...[...this.#finished.values()].map(({ values }) => values)]) };
  }

  #failures(): ValuesOutlook['failures'] {
    return new Map(
      [...this.#failed.values()].flatMap(({ operation: { release, ids }, message }) =>
        ids ? [[chartValuesKey(release), { ids, message }] as const] : [],
      ),
    );
  }

  #schedule(operations: readonly Operation[], { ledger: read, now }: DecisionInputs, decided: Ledger): void {
    for (const key of this.#finished.keys()) if (!decided.chartValues?.has(key)) this.#finished.delete(key);
    const wanted = new Set(operations.map(({ id }) => id));
    this.#failed = new Map([...this.#failed].filter(([id]) => wanted.has(id)));
    const isDue = ({ id }: Operation): boolean => (this.#failed.get(id)?.retryAt ?? now) <= now;
    const due = this.options.signal?.aborted ? [] : operations.filter(isDue);
    // The first operation of each release, since each starts from the result of the one before.
    const first = new Map(due.toReversed().map((operation) => [chartValuesKey(operation.release), operation]));
    this.#queue.replace(
      [...first].toReversed().map(([key, operation]) => {
        const bases = [read, decided].map(({ chartValues }) => versionOf(chartValues?.get(key)));
        return { key, priority: operation.priority, run: () => this.#run(operation, bases) };
      }),
    );
  }

  async #run({ run, id, release, ids }: Operation, bases: readonly string[]): Promise<void> {
    const { clock, logger } = this.options;
    const outcome = await run().catch((error: unknown): Outcome => {
      // Any error's message could quote a value.
      logger.error({ ...release, error: error instanceof Error ? error.name : 'unknown' }, 'Could not render values');
      return { failure: 'The hub met an unexpected error. Check its disk space and its Helm program.' };
    });
    this.#failed.delete(id);
    if (!('failure' in outcome)) this.#finished.set(chartValuesKey(release), { values: outcome, bases });
    else {
      const retryAt = clock.now() + RETRY_AFTER_MS;
      this.#failed.set(id, { operation: { id, release, ids }, message: outcome.failure, retryAt });
    }
  }

  #noteDone(isUrgent: boolean): void {
    const { clock, wake } = this.options;
    if (this.#queue.size === 0) this.#shared.clear();
    if (isUrgent || !this.#queue.hasWaiting || clock.elapsed() - this.#decidedAt >= GATHER_MS) wake?.();
  }

  #diagnostics(operations: readonly Operation[]): Diagnostic[] {
    const unadopted = operations.flatMap(({ id, priority, release: { chart, cluster } }) => {
      const failed = priority === PRIORITY.adoption ? this.#failed.get(id) : undefined;
      const message = `The live values of Chart ${chart} on ${cluster} are not adopted, so its objects there stay as they are. ${failed?.message}`;
      return failed ? warningAt(undefined, 'AdoptionFailed', message) : [];
    });
    const oldKey = operations.filter(({ priority }) => priority === PRIORITY.newKey).length;
    const message = `The values of ${plural(oldKey, 'Helm release are', 'Helm releases are')} still stored under an earlier age key of the hub. Keep that key until this warning is gone.`;
    return oldKey > 0 ? [...unadopted, warningAt(undefined, 'SealsPending', message)] : unadopted;
  }
}
