// A signature shows who made a commit, and not when. These trailers tell an agent's later commits from earlier ones.
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { parseTrailers } from '../git/objects/trailers.js';

export const SERIAL_TRAILER = 'Gitmada-Serial';
export const REPORT_TRAILER = 'Gitmada-Report';

/** No agent counts on from a serial above this, so that a forged one cannot take it past what can be read. */
export const HIGHEST_SERIAL = 2 ** 49;

/** Where a status or heartbeat commit stands among those of its agent. */
export interface CommitOrder {
  /** The agent's time in milliseconds, or one more than its last serial if that is higher. */
  readonly serial: number;
  /** False for a commit without the trailer. Its time then stands in, which goes back when the clock does. */
  readonly isMonotonic: boolean;
  /** For a heartbeat: the serial of the status commit that the agent stood by. */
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
