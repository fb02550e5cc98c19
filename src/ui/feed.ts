import { createHash } from 'node:crypto';
import { messageOf } from '../api/diagnostics.js';
import { ensure } from '../base/collections.js';
import type { Decision } from '../decide/decide.js';
import { decideAgain, explainResource } from '../review/explain/explain.js';
import { jitter } from '../runtime/backoff.js';
import { systemClock as clock } from '../runtime/clock.js';
import { DecisionLog } from '../status/history/decision-log.js';
import type { FleetObservation, FleetWatcher } from '../status/read/watcher.js';
import type { FeedStatus, PanelSection } from './protocol.js';
import { clusterSections, decisionSections, resourceSections } from './sections.js';
import { snapshotOf } from './snapshot.js';

/**
 * Polls the fleet and keeps the latest result for the dashboard. All open pages share this one poll of the repository.
 */
export class FleetFeed {
  readonly #log: DecisionLog;
  /**
   * Caches the result of `decideAgain`, which reruns the hub's decision to learn the reasons for each placement. The
   * key, an observation's `statuses`, stays the same object until the ledger, a report or the set of silent clusters
   * changes. So the decision is rerun at most once per change.
   */
  readonly #decisionsByStatus = new WeakMap<FleetObservation['statuses'], Decision>();
  #latest?: { readonly observation: FleetObservation; readonly json: string; readonly version: string };
  #error?: string;

  constructor(
    readonly watcher: FleetWatcher,
    readonly intervalMs: number,
    readonly signal: AbortSignal,
  ) {
    this.#log = new DecisionLog(watcher.reader.remote.main);
  }

  /**
   * Polls until the signal aborts. There is no backoff after an error, because someone is watching and wants to see the
   * repository come back.
   */
  async run(): Promise<void> {
    while (!this.signal.aborted) {
      try {
        const observation = await this.watcher.observe(this.signal);
        const json = JSON.stringify(snapshotOf(observation));
        this.#latest = { observation, json, version: createHash('sha256').update(json).digest('hex') };
        this.#error = undefined;
      } catch (error) {
        this.#error = messageOf(error);
      }
      await clock.sleep(jitter(this.intervalMs, clock), this.signal);
    }
  }

  get status(): FeedStatus {
    const { version, observation } = this.#latest ?? {};
    const { reader, now } = this.watcher;
    return {
      repository: reader.remote.url,
      version,
      now: now(),
      readAt: observation?.now,
      intervalMs: this.intervalMs,
      error: this.#error,
    };
  }

  /** The latest `GridSnapshot`, already serialized as JSON. */
  get snapshot(): string | undefined {
    return this.#latest?.json;
  }

  detail(key: string | undefined, cluster: string | undefined): PanelSection[] {
    const observation = this.#latest?.observation;
    if (!observation) return [];
    if (key === undefined) return clusterSections(observation, cluster ?? '');
    const decision = ensure(this.#decisionsByStatus, observation.statuses, () =>
      decideAgain(observation, observation.now),
    );
    return resourceSections(observation, key, cluster, explainResource(observation, key, observation.now, decision));
  }

  async decisions(key: string | undefined): Promise<PanelSection[]> {
    const tip = this.#latest?.observation.ledgerCommit;
    return tip === undefined ? [] : decisionSections(await this.#log.recent(tip, this.signal), key);
  }
}
