import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { Ledger } from '../../api/ledger/ledger.js';
import type { Report } from '../../api/protocol/report.js';
import type { WorkFile, WorkSettings, WorkStamp } from '../../api/protocol/work.js';
import type { FleetSettings, Source } from '../../api/source/source.js';
import { digestCached } from '../../base/json.js';
import type { Interpreter } from '../../kinds/interpreter.js';
import type { FileStorage, SectionStorage } from '../../state/ledger-storage.js';
import type { OrderFile } from '../../state/order-files.js';
import type { ClockShift } from '../model/clock.js';

/** The fields of a ledger, apart from those that identify it. */
export type SectionName = Exclude<keyof Ledger, 'fleetId' | 'epoch' | 'sequence'>;

/** Everything that the hub needs to know about one field of the ledger. sections.ts lists all of them. */
export interface LedgerSection<Value> {
  /** The value in a new fleet. */
  readonly empty: () => Value;
  /** The hub commits a new ledger only if some section is not equal to its old value. */
  readonly equal: (before: Value, after: Value) => boolean;
  /** Where and how the value is stored on the ledger branch. */
  readonly storage: SectionStorage<Value>;
  /** Rebuilds the value for `gitmada hub --recover`. `recovered` holds the sections that are listed before this one. */
  readonly recover: (evidence: RecoveryEvidence, recovered: Ledger) => Value;
  /**
   * Called right after `recover`. Returns the rebuilt bindings with references to this section's records added, such as
   * the id of a Job's run.
   */
  readonly linkBindings?: (recovered: Ledger, evidence: RecoveryEvidence) => Ledger['bindings'];
  /** Translates the value's times after the hub's clock has jumped. Use `noTimes` if none must move. */
  readonly shiftTimes: (value: Value, shift: ClockShift) => Value;
  /**
   * Whether the section holds records that will expire under these Fleet settings. If so, a jump of the clock affects
   * the ledger even while no timer is running. See `hasTimers`.
   */
  readonly expires?: (value: Value, settings: FleetSettings) => boolean;
}

/** A cluster's work branch, as far as recovery reads it. */
export interface RecoveredBranch {
  readonly stamp: WorkStamp;
  readonly settings: WorkSettings;
  readonly works: ReadonlyMap<ResourceKey, WorkFile>;
  readonly order?: ReadonlyMap<ResourceKey, OrderFile>;
  /** The date of the branch's last commit. */
  readonly time?: number;
}

/** What is left to rebuild a lost or outdated ledger from. */
export interface RecoveryEvidence {
  /** An outdated ledger of the same fleet, if there is one. Later decisions may have changed anything in it. */
  readonly earlier: Ledger | undefined;
  /** The work branches of the members. */
  readonly branches: ReadonlyMap<string, RecoveredBranch>;
  /** The clusters that had left according to the outdated ledger, and have not joined again. */
  readonly formerMembers: Ledger['departures'];
  readonly reports: ReadonlyMap<string, Report>;
  readonly source: Source;
  readonly interpreter: Interpreter;
  /** When the lost ledger's last decision was published, if that is known. */
  readonly publishedAt: number | undefined;
  readonly now: number;
}

/** The `shiftTimes` of a section that holds no time which must follow the clock. */
export const noTimes = <Value>(value: Value): Value => value;

/** Makes the `equal` of a section that is a map. A missing map equals an empty one. */
export function sameEntries<Value>(
  same: (before: Value, after: Value) => boolean,
): (before: ReadonlyMap<string, Value> | undefined, after: ReadonlyMap<string, Value> | undefined) => boolean {
  return (before = new Map(), after = new Map()) =>
    before === after ||
    (before.size === after.size &&
      [...after].every(([key, value]) => {
        const old = before.get(key);
        return old !== undefined && (old === value || same(old, value));
      }));
}

/** The storage of a section that is a map, and is absent from the ledger while it is empty. */
export function optionalMap<Item>(
  storage: FileStorage<ReadonlyMap<string, Item>>,
): FileStorage<ReadonlyMap<string, Item> | undefined> {
  return {
    ...storage,
    write: (map = new Map(), store) => storage.write(map, store),
    read(tree) {
      const map = storage.read(tree);
      return map.size > 0 ? map : undefined;
    },
  };
}

/** Like `sameJson`, but quicker for large records that are compared again and again. */
export const sameDigest = (before: object, after: object): boolean => digestCached(before) === digestCached(after);

/** Makes the `shiftTimes` of a section that is a map. */
export function shiftEntries<Value>(
  shiftEntry: (value: Value, shift: ClockShift) => Value,
): (map: ReadonlyMap<string, Value>, shift: ClockShift) => ReadonlyMap<string, Value> {
  return (map, shift) => new Map(Array.from(map, ([key, value]) => [key, shiftEntry(value, shift)]));
}

/** Moves a timer whose start is in the field `since`. */
export function shiftSince<Timer extends { readonly since?: number }>(timer: Timer, shift: ClockShift): Timer {
  return timer.since === undefined ? timer : { ...timer, since: shift.timer(timer.since) };
}
