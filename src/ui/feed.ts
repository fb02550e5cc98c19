import { createHash } from 'node:crypto';
import { messageOf } from '../api/diagnostics.js';
import { ensure } from '../base/collections.js';
import { listsShortenedBy } from '../base/words.js';
import type { Decision } from '../decide/decide.js';
import { notifierFailures } from '../notify/failures.js';
import { decideAgain, explainResource } from '../review/explain/explain.js';
import { jitter } from '../runtime/backoff.js';
import { systemClock as clock } from '../runtime/clock.js';
import { DecisionLog } from '../status/history/decision-log.js';
import { type Overview, overviewOf } from '../status/overview/overview.js';
import type { FleetObservation, FleetWatcher } from '../status/read/watcher.js';
import { describeMissingBranch } from './branch-problem.js';
import { liveCounts } from './live-counts.js';
import { clusterSections } from './panels/cluster.js';
import { cutLists } from './panels/cut-lists.js';
import { decisionSections } from './panels/decisions.js';
import { fleetSections } from './panels/fleet.js';
import { unknownSelection } from './panels/not-found.js';
import { resourceSections } from './panels/resource.js';
import { rolloutSections } from './panels/rollout.js';
import type { FeedStatus, GridSnapshot, LiveCounts, PanelSection, Selection } from './protocol.js';
import { snapshotOf } from './snapshot.js';

/** The Notifiers' record is fetched whole, so it is read less often than the fleet. */
const NOTIFIER_CHECK_MS = 60_000;

interface Reading {
  /** The warnings that `gitmada status` prints beside the overview. */
  readonly warnings: readonly string[];
  readonly observation: FleetObservation;
  readonly overview: Overview;
  readonly snapshot: GridSnapshot;
  readonly json: string;
  readonly version: string;
}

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
  readonly #listsByStatus = new WeakMap<FleetObservation['statuses'], ReadonlyMap<string, readonly string[]>>();
  #notifiers?: { readonly source: FleetObservation['source']; readonly at: number; readonly failures: string[] };
  #latest?: Reading;
  #error?: string;
  #branchProblem?: string;

  /** `warn` hears of each problem once, when it begins. */
  constructor(
    readonly watcher: FleetWatcher,
    readonly intervalMs: number,
    readonly signal: AbortSignal,
    readonly warn: (problem: string) => void = () => {},
  ) {
    this.#log = new DecisionLog(watcher.reader.remote.main);
  }

  /**
   * Polls until the signal aborts. There is no backoff after an error, because someone is watching and wants to see the
   * repository come back.
   */
  async run(): Promise<void> {
    while (!this.signal.aborted) {
      await this.poll();
      await clock.sleep(jitter(this.intervalMs, clock), this.signal);
    }
  }

  async poll(): Promise<void> {
    const known = [this.#error, this.#branchProblem];
    try {
      const observation = await this.watcher.observe(this.signal);
      if (observation.tip !== undefined) this.#branchProblem = undefined;
      else this.#branchProblem ??= await describeMissingBranch(this.watcher, this.signal);
      this.#latest = readingOf(observation, await this.#notifierFailures(observation));
      this.#error = undefined;
    } catch (error) {
      this.#error = messageOf(error);
    }
    for (const problem of [this.#error, this.#branchProblem])
      if (problem !== undefined && !known.includes(problem) && !this.signal.aborted) this.warn(problem);
  }

  async #notifierFailures({ source, now }: FleetObservation): Promise<string[]> {
    if (this.#notifiers?.source !== source || Math.abs(now - this.#notifiers.at) >= NOTIFIER_CHECK_MS) {
      const failures = await notifierFailures(this.watcher.reader.remote.main, source, this.signal);
      this.#notifiers = { source, at: now, failures };
    }
    return this.#notifiers.failures;
  }

  get status(): FeedStatus {
    const { version, observation } = this.#latest ?? {};
    const { reader, branch, now } = this.watcher;
    return {
      repository: reader.remote.url,
      branch,
      version,
      now: now(),
      readAt: observation?.now,
      intervalMs: this.intervalMs,
      error: this.#error,
      branchProblem: this.#branchProblem,
    };
  }

  /** The latest `GridSnapshot`, already serialized as JSON. */
  get snapshot(): string | undefined {
    return this.#latest?.json;
  }

  /** `rows` and `columns` are indexes into the snapshot's resources and clusters, since names would not fit in a URL. */
  counts(rows: readonly number[], columns: readonly number[]): LiveCounts {
    if (!this.#latest) return [];
    const { observation, snapshot } = this.#latest;
    const keys = rows.flatMap((index) => snapshot.resources[index]?.key ?? []);
    const clusters = columns.flatMap((index) => snapshot.clusters[index]?.name ?? []);
    return liveCounts(observation, keys, clusters);
  }

  /** The panel for a selection. `open` has the ids of the lists that are to be given whole. */
  detail(selection: Selection, open: ReadonlySet<string>): PanelSection[] {
    const reading = this.#latest;
    if (!reading) return [];
    let sections: PanelSection[] = [];
    const ownLists = listsShortenedBy(() => (sections = this.#sections(reading, selection)));
    return cutLists(sections, open, (text) => ownLists.get(text) ?? this.#hubLists(reading).get(text));
  }

  async decisions(key: string | undefined, open: ReadonlySet<string>): Promise<PanelSection[]> {
    const reading = this.#latest;
    const tip = reading?.observation.ledgerCommit;
    if (!reading || tip === undefined) return [];
    const sections = decisionSections(await this.#log.recent(tip, this.signal), key);
    return cutLists(sections, open, (text) => this.#hubLists(reading).get(text));
  }

  /** The ledger has only the text of the hub's messages. To decide again writes them again, from the whole lists. */
  #hubLists({ observation }: Reading): ReadonlyMap<string, readonly string[]> {
    const { statuses, now } = observation;
    return ensure(this.#listsByStatus, statuses, () =>
      listsShortenedBy(() => this.#decisionsByStatus.set(statuses, decideAgain(observation, now))),
    );
  }

  #sections({ observation, overview, warnings }: Reading, selection: Selection): PanelSection[] {
    const { resource, cluster, rollout } = selection;
    const unknown = unknownSelection(observation, selection);
    if (unknown) return unknown;
    if (rollout !== undefined) return rolloutSections(observation, rollout);
    if (resource === undefined)
      return cluster === undefined
        ? fleetSections(observation, overview, warnings)
        : clusterSections(observation, cluster, overview);
    const { statuses, now } = observation;
    const decision = ensure(this.#decisionsByStatus, statuses, () => decideAgain(observation, now));
    return resourceSections(observation, resource, cluster, explainResource(observation, resource, now, decision));
  }
}

function readingOf(observation: FleetObservation, warnings: readonly string[]): Reading {
  const overview = overviewOf(observation);
  const snapshot = snapshotOf(observation, overview);
  const json = JSON.stringify(snapshot);
  // A report can change a count or a panel and leave the snapshot as it was, so the refs are part of the version.
  const hash = createHash('sha256').update(json);
  hash.update(
    JSON.stringify([observation.tip, warnings, overview.concerns.map(({ state }) => state), ...observation.state.refs]),
  );
  return { warnings, observation, overview, snapshot, json, version: hash.digest('hex') };
}
