import { createHash } from 'node:crypto';
import { messageOf } from '../api/diagnostics.js';
import { ensure } from '../base/collections.js';
import type { Decision } from '../decide/decide.js';
import { explainResource, decideAgain } from '../review/explain/explain.js';
import { jitter } from '../runtime/backoff.js';
import { systemClock as clock } from '../runtime/clock.js';
import { DecisionLog } from '../status/history/decision-log.js';
import type { FleetWatcher, FleetObservation } from '../status/read/watcher.js';
import type { FeedStatus, PanelSection } from './protocol.js';
import { clusterSections, decisionSections, resourceSections } from './sections.js';
import { snapshotOf } from './snapshot.js';

/** Keeps the latest look at a fleet. Every open page shares its one poll of the repository. */
export class FleetFeed {
  readonly #log: DecisionLog;
  /** Keyed by what stays the same object until the ledger or a report changes. */
  readonly #reasons = new WeakMap<FleetObservation['statuses'], Decision>();
  #latest?: { readonly look: FleetObservation; readonly json: string; readonly version: string };
  #error?: string;

  constructor(
    readonly watcher: FleetWatcher,
    readonly intervalMs: number,
    readonly signal: AbortSignal,
  ) {
    this.#log = new DecisionLog(watcher.reader.remote.main);
  }

  /** It does not back off: someone is watching, and wants to know as soon as the repository is back. */
  async run(): Promise<void> {
    while (!this.signal.aborted) {
      try {
        const look = await this.watcher.observe(this.signal);
        const json = JSON.stringify(snapshotOf(look));
        this.#latest = { look, json, version: createHash('sha256').update(json).digest('hex') };
        this.#error = undefined;
      } catch (error) {
        this.#error = messageOf(error);
      }
      await clock.sleep(jitter(this.intervalMs, clock), this.signal);
    }
  }

  get status(): FeedStatus {
    const { version, look } = this.#latest ?? {};
    const { reader, now } = this.watcher;
    return {
      repository: reader.remote.url,
      version,
      now: now(),
      readAt: look?.now,
      intervalMs: this.intervalMs,
      error: this.#error,
    };
  }

  /** As JSON. */
  get snapshot(): string | undefined {
    return this.#latest?.json;
  }

  detail(key: string | undefined, cluster: string | undefined): PanelSection[] {
    const look = this.#latest?.look;
    if (!look) return [];
    if (key === undefined) return clusterSections(look, cluster ?? '');
    const decision = ensure(this.#reasons, look.statuses, () => decideAgain(look, look.now));
    return resourceSections(look, key, cluster, explainResource(look, key, look.now, decision));
  }

  async decisions(key: string | undefined): Promise<PanelSection[]> {
    const tip = this.#latest?.look.ledgerCommit;
    return tip === undefined ? [] : decisionSections(await this.#log.recent(tip, this.signal), key);
  }
}
