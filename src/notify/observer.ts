import type { Diagnostic } from '../api/diagnostics.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Source } from '../api/source/source.js';
import { sameJson } from '../base/json.js';
import { inSlices } from '../base/steps.js';
import type { HubView } from '../fleet/fleet-state.js';
import type { Clock } from '../runtime/clock.js';
import type { HubAgeKeys } from '../secrets/keys.js';
import { FleetStatus } from '../status/fleet-status.js';
import { resourceStatusSteps } from '../status/progress/resource-status.js';
import { readFailuresOf } from '../status/read/read-failures.js';
import { advance } from './advance.js';
import { FleetFindings } from './events/findings.js';
import { MINUTE } from './events/problem.js';
import type { Cohorts, FleetRecord, NotifierRecord } from './record/record.js';
import { Timers } from './timers.js';

/** A hub that is behind the record waits this long to catch up. After that, the ledger must have been restored. */
const CATCH_UP_MS = 5 * MINUTE;

/** What one step of the hub saw. */
export interface Observation {
  readonly view: HubView;
  readonly ledger: Ledger;
  readonly source: Source;
  readonly ageKeys?: HubAgeKeys;
  readonly diagnostics: readonly Diagnostic[];
  /** When the step began, by the monotonic clock. */
  readonly at: number;
}

export interface Look extends Observation {
  readonly findings: FleetFindings;
}

/** Applies the hub's observations to the record. Time counts only between observations, so an old one proves nothing. */
export class Observer {
  #timers: ReadonlyMap<string, Cohorts> = new Map();
  #cached?: { readonly view: HubView; readonly findings: FleetFindings };
  #behindSince?: number;
  #isClose = false;

  constructor(private readonly options: { readonly clock: Clock; readonly isOnce: boolean }) {}

  /** Whether applying this view now could change the record. Otherwise once a minute is enough. */
  isWorthApplying(view: HubView): boolean {
    return this.#isClose || view !== this.#cached?.view;
  }

  /** Finds what is wrong in the fleet. This shares the hub's event loop, so it lets the hub's step go first. */
  async look(observation: Observation): Promise<Look> {
    const { view, ledger, source, diagnostics } = observation;
    if (this.#cached?.view !== view) {
      const [fleet, earlier] = [new FleetStatus(ledger, view.reports, readFailuresOf(view)), this.#cached?.findings];
      const statuses =
        earlier && showsTheSame(earlier.fleet, fleet)
          ? earlier.statuses
          : await inSlices(resourceStatusSteps(fleet), this.options.clock);
      this.#cached = { view, findings: new FleetFindings(fleet, statuses, source, diagnostics) };
    }
    return { ...observation, findings: this.#cached.findings };
  }

  /** `foreignAt` is when another hub was last seen to have written the record. */
  apply(record: FleetRecord, observation: Look, foreignAt: number): { record: FleetRecord; isUrgent: boolean } {
    const { clock, isOnce } = this.options;
    if (this.#isBehind(record, observation, foreignAt)) return { record, isUrgent: false };
    const now = clock.now();
    const timers = isOnce ? new Timers(record.timers ?? new Map(), now) : new Timers(this.#timers, observation.at);
    const notifiers = new Map<string, NotifierRecord>();
    let isUrgent = [...record.notifiers.keys()].some(
      (name) => !observation.source.notifiers.some((it) => it.name === name),
    );
    for (const notifier of observation.source.notifiers) {
      const { name } = notifier;
      const findings = observation.findings.for(notifier);
      const advanced = advance(notifier, findings, { name, now, timers, isOnce }, record.notifiers.get(name));
      notifiers.set(name, advanced.record);
      isUrgent ||= advanced.isUrgent;
    }
    [this.#timers, this.#isClose] = [timers.running, timers.isClose];
    const { fleetId, epoch, sequence } = observation.ledger;
    const stored = isOnce && timers.running.size > 0 ? timers.running : undefined;
    return { record: { ...record, notifiers, position: { fleetId, epoch, sequence }, timers: stored }, isUrgent };
  }

  /** Whether another hub has acted on a later state of the fleet than this observation shows. */
  #isBehind({ position }: FleetRecord, { ledger, at }: Observation, foreignAt: number): boolean {
    const { clock, isOnce } = this.options;
    const isEarlier =
      position?.fleetId === ledger.fleetId &&
      (ledger.epoch - position.epoch || ledger.sequence - position.sequence) < 0;
    this.#behindSince = isEarlier ? (this.#behindSince ?? at) : undefined;
    // `hub --once` has no time to wait, and has just read the ledger.
    if (isOnce) return false;
    return (
      (isEarlier && at - (this.#behindSince ?? at) < CATCH_UP_MS) || (foreignAt > at && clock.elapsed() - at > MINUTE)
    );
  }
}

/** Most views differ only in their heartbeats. */
const showsTheSame = (a: FleetStatus, b: FleetStatus): boolean =>
  a.ledger === b.ledger &&
  a.reports.size === b.reports.size &&
  [...a.reports].every(([name, report]) => b.reports.get(name) === report) &&
  sameJson([...a.readFailures], [...b.readFailures]);
