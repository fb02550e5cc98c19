import { canonicalJson, digest } from '../../base/json.js';
import { LineTable } from '../../base/sorted-lines.js';
import { clampTime } from '../../base/time.js';
import type { Run, Share } from '../protocol/jobs.js';

/**
 * A compact record of shares (each one cluster's part of a Job) that ended with the same state and counts. It stands
 * for one share on each of `clusters`.
 */
export interface PastShares extends Pick<Share, 'ordinal' | 'completions' | 'state' | 'succeeded' | 'failed'> {
  readonly clusters: readonly string[];
  /**
   * A duplicated Job runs several full copies, numbered from 0. If a copy was handed over, it has several shares, and
   * this number ties them together. It is left out for a copy that had only one share, and for a Job that was divided
   * among clusters.
   */
  readonly copy?: number;
}

/** How a run ended. The name, times and UIDs are left out, so that many runs can share one stored result. */
export interface RunResult extends Partial<Pick<Run, 'outcome' | 'divided' | 'whole' | 'copies' | 'sealed'>> {
  /**
   * The run's shares. A result without `outcome` was rebuilt from agents' reports, so it lacks the shares of any
   * cluster that had not reported.
   */
  readonly shares: readonly PastShares[];
}

export interface PastRun {
  /** When the run's Job left the source, in milliseconds since 1970. This is stored in whole seconds. */
  readonly removedAt: number;
  readonly result: RunResult;
}

/**
 * The form of a run id. An id of any other form came from a damaged work branch and matches no Job, so it is not
 * stored.
 */
const RUN_ID = /^[0-9a-f]{20}$/;
const RESULT_ID_LENGTH = 12;

const runLine = (removedAt: number, resultId: string): string =>
  `${Math.ceil(clampTime(removedAt) / 1000)} ${resultId}`;

function parseRunLine(line: string): { removedAt: number; resultId: string } {
  return { removedAt: parseInt(line) * 1000, resultId: line.slice(-RESULT_ID_LENGTH) };
}

/**
 * Remembers the runs of Jobs that were removed from the source, so that a Job which comes back, as after a git revert,
 * does not run again. Each run takes 45 bytes. The table is immutable, and a method that changes nothing returns the
 * same object.
 */
export class RememberedRuns {
  static readonly NONE = new RememberedRuns(LineTable.EMPTY, LineTable.EMPTY);

  constructor(
    /** By run id: the time of removal in seconds, and the id of its result. */
    readonly runs: LineTable,
    /** By result id: the result as JSON. */
    readonly results: LineTable,
  ) {}

  /** This table, or undefined if it is empty. A ledger leaves an empty table out. */
  get orNothing(): RememberedRuns | undefined {
    return this.runs.files.size > 0 ? this : undefined;
  }

  get(id: string): PastRun | undefined {
    const line = this.runs.get(id);
    if (line === undefined) return undefined;
    const { removedAt, resultId } = parseRunLine(line);
    return { removedAt, result: JSON.parse(this.results.get(resultId) ?? '') as RunResult };
  }

  with(past: Iterable<readonly [id: string, run: PastRun]>): RememberedRuns {
    const results = new Map<string, string>();
    const runs = [...past]
      .filter(([id]) => RUN_ID.test(id))
      .map(([id, { removedAt, result }]) => {
        const resultId = digest(result).slice(0, RESULT_ID_LENGTH);
        if (!results.has(resultId)) results.set(resultId, canonicalJson(result));
        return [id, runLine(removedAt, resultId)] as const;
      });
    const changed = this.runs.with(runs);
    return changed === this.runs ? this : new RememberedRuns(changed, this.results.with(results));
  }

  without(ids: readonly string[]): RememberedRuns {
    const runs = this.runs.with(ids.map((id) => [id, undefined]));
    if (runs === this.runs) return this;
    const used = new Set(runs.entries().map(([, line]) => parseRunLine(line).resultId));
    const unused = this.results.entries().filter(([id]) => !used.has(id));
    return new RememberedRuns(runs, this.results.with(unused.map(([id]) => [id, undefined])));
  }

  withoutRemovedBy(time: number): RememberedRuns {
    return this.without(this.runs.entries().flatMap(([id, line]) => (parseRunLine(line).removedAt <= time ? id : [])));
  }

  withTimes(change: (removedAt: number) => number): RememberedRuns {
    const runs = this.runs.with(
      this.runs.entries().map(([id, line]) => {
        const { removedAt, resultId } = parseRunLine(line);
        return [id, runLine(change(removedAt), resultId)];
      }),
    );
    return runs === this.runs ? this : new RememberedRuns(runs, this.results);
  }

  entries(): [id: string, run: PastRun][] {
    const results = new Map(this.results.entries().map(([id, json]) => [id, JSON.parse(json) as RunResult]));
    return this.runs.entries().map(([id, line]) => {
      const { removedAt, resultId } = parseRunLine(line);
      return [id, { removedAt, result: results.get(resultId) as RunResult }];
    });
  }
}
