import type { Report } from '../../api/protocol/report.js';
import { sum } from '../../base/collections.js';
import { compareText, digest } from '../../base/json.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { isUnreadable } from '../../state/format.js';
import { ReportCache, readReport } from '../../state/status-branch.js';
import { signerOf } from '../../state/trust.js';

const NO_JOBS = '';
/** The cache of parsed files is swept after reports of this size, so that a few large ones cannot fill the memory. */
const BYTES_PER_SWEEP = 4 * 2 ** 20;

/**
 * Tells whether a report changes what the status branch records about Jobs. Once an agent believes such a change to be
 * pushed, it does what cannot be undone: it starts the Job, lets go of the pods that it has counted, or deletes the Job.
 */
export class JobRecords {
  readonly #files = new ReportCache();
  /** By the commit's buffer, so that an entry is freed with the commit. Undefined for a report that cannot be read. */
  readonly #digests = new WeakMap<Buffer, string | undefined>();
  #parsedBytes = 0;

  constructor(private readonly store: ObjectStore) {}

  /** A report that cannot be read may hold anything, so it differs from every other. */
  differ(before: Oid | undefined, after: Oid): boolean {
    const next = this.#digestOf(after);
    return next === undefined || next !== (before === undefined ? NO_JOBS : this.#digestOf(before));
  }

  #digestOf(commit: Oid): string | undefined {
    const { data } = this.store.read(commit);
    if (this.#digests.has(data)) return this.#digests.get(data);
    this.#makeRoomFor(commit);
    try {
      this.#digests.set(data, digestOfJobs(readReport(this.store, commit, this.#files), data));
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      this.#digests.set(data, undefined);
    }
    return this.#digests.get(data);
  }

  #makeRoomFor(commit: Oid): void {
    const bytes = sum(Array.from(this.store.reachable([commit]), (oid) => this.store.read(oid).data.length));
    if ((this.#parsedBytes += bytes) <= BYTES_PER_SWEEP) return;
    this.#parsedBytes = bytes;
    this.#files.sweep();
  }
}

function digestOfJobs({ cluster, accepted, works, started = new Map(), foreignPages }: Report, commit: Buffer): string {
  const shares = [...works].filter(([, { share }]) => share).sort(([a], [b]) => compareText(a, b));
  if (shares.length === 0 && started.size === 0) return NO_JOBS;
  return digest({
    shares: shares.map(([key, { share }]) => [key, /* mutant: durable-counts */ share]),
    started: /* mutant: durable-runs */ [...started],
    // These say whose records they are. An agent does not trust those that another key has signed.
    owner: [cluster, accepted?.fleetId, accepted?.membershipId, foreignPages, signerOf(commit)],
  });
}
