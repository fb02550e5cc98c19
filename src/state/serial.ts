// A signature proves who made a commit, but not when. These trailers order an agent's commits, so that the hub can
// detect an old commit that has been pushed again.
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { parseTrailers } from '../git/objects/trailers.js';

export const SERIAL_TRAILER = 'Gitmada-Serial';
export const REPORT_TRAILER = 'Gitmada-Report';

/**
 * An agent continues counting from the highest serial that it finds on its refs, but from no more than this. A forged
 * serial could otherwise push the agent's own past the 15 digits that `readCommitOrder` accepts.
 */
export const HIGHEST_SERIAL = 2 ** 49;

/** The position of a status or heartbeat commit among the commits of its agent. */
export interface CommitOrder {
  /** The agent's time in milliseconds, or one more than its last serial if that is higher. */
  readonly serial: number;
  /**
   * False for a commit from an older agent, which has no serial trailer. `serial` is then the commit's time, which does
   * not always rise, because a clock can go back.
   */
  readonly isMonotonic: boolean;
  /** Only for a heartbeat: the serial of the agent's latest status commit when the heartbeat was made. */
  readonly report?: number;
}

export function readCommitOrder(store: ObjectStore, commit: Oid): CommitOrder {
  const { message, time } = store.readCommit(commit);
  const trailers = parseTrailers(message);
  const [serial, report] = [SERIAL_TRAILER, REPORT_TRAILER].map((name) => {
    const text = trailers.get(name) ?? '';
    return /^\d{1,15}$/.test(text) ? Number(text) : undefined;
  });
  return {
    serial: serial ?? (Date.parse(trailers.get('Gitmada-Time') ?? '') || time),
    isMonotonic: serial !== undefined,
    report,
  };
}
