import { canonicalJson, digest } from '../../base/json.js';
import { LineTable } from '../../base/sorted-lines.js';
import { clampTime } from '../../base/time.js';
import type { Run, Share } from '../protocol/jobs.js';

/** Shares that ended alike, one on each of these clusters. */
export interface PastShares extends Pick<Share, 'ordinal' | 'completions' | 'state' | 'succeeded' | 'failed'> {
  readonly clusters: readonly string[];
  /** Absent where each share was a whole copy of the run, or the run was divided. */
  readonly copy?: number;
}

/** How a run ended, without its name, times or UIDs, so that most runs have a result in common with others. */
export interface RunResult extends Partial<Pick<Run, 'outcome' | 'divided' | 'whole' | 'copies' | 'sealed'>> {
  /** Without `outcome`, these are only what agents have reported. */
  readonly shares: readonly PastShares[];
}

export interface PastRun {
  /** When its Job left the source, in milliseconds since 1970. It is stored to the second. */
  readonly removedAt: number;
  readonly result: RunResult;
}

/** Any other id came from a damaged work branch, and no Job has it. */
const RUN_ID = /^[0-9a-f]{20}$/;
const RESULT_ID_LENGTH = 12;

const runLine = (removedAt: number, resultId: string): string =>
  `${Math.ceil(clampTime(removedAt) / 1000)} ${resultId}`;

function parseRunLine(line: string): { removedAt: number; resultId: string } {
  return { removedAt: parseInt(line) * 1000, resultId: line.slice(-RESULT_ID_LENGTH) };
}

/** The runs whose Jobs have left the source, at 45 bytes each. Every change gives a new object, or this one if none. */
export class RememberedRuns {
  static readonly NONE = new RememberedRuns(LineTable.EMPTY, LineTable.EMPTY);

  constructor(
    /** By run id: the time of removal in seconds, and the id of its result. */
    readonly runs: LineTable,
    /** By result id: JSON. */
    readonly results: LineTable,
  ) {}

  /** In a ledger, a table without runs is left out. */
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
