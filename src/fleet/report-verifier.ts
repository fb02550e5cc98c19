import type { Ledger } from '../api/ledger/ledger.js';
import type { ClusterAccess } from '../api/protocol/cluster-access.js';
import type { Report } from '../api/protocol/report.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { isUnreadable } from '../state/format.js';
import { readHeartbeat } from '../state/heartbeat.js';
import { translateReport } from '../state/seals.js';
import { type CommitOrder, readCommitOrder } from '../state/serial.js';
import { ReportCache, readReport } from '../state/status-branch.js';
import { distrust } from '../state/trust.js';

export interface ObservedHeartbeat {
  readonly commit: Oid;
  /** When the heartbeat was made, by the agent's clock. Absent if the commit was not fetched. */
  readonly time?: number;
  /**
   * The commit's serial number, used to detect replays. Set only for a cluster with agent keys, because anyone could
   * forge the serial of an unsigned commit.
   */
  readonly order?: CommitOrder;
}

type Access = ReadonlyMap<string, ClusterAccess>;

/** Verifies and parses the agents' status and heartbeat commits. A bad commit affects only its own cluster. */
export class ReportVerifier {
  readonly #cache = new ReportCache();
  #parsed = new Map<Oid, Report | Error>();
  #heartbeats = new Map<string, ObservedHeartbeat>();

  constructor(private readonly store: ObjectStore) {}

  /** `tips` holds each cluster's status commit, and `unfetchable` the reason for any that is not in the store. */
  reports(
    tips: ReadonlyMap<string, Oid>,
    access: Access,
    ledger: Ledger | undefined,
    unfetchable: ReadonlyMap<Oid, Error>,
  ): { reports: Map<string, Report>; unreadable: Map<string, string> } {
    const parsed = new Map<Oid, Report | Error>();
    const reports = new Map<string, Report>();
    const unreadable = new Map<string, string>();
    for (const [cluster, tip] of tips) {
      const problem = unfetchable.get(tip) ?? distrust(this.store.read(tip).data, access.get(cluster)?.agentKeys);
      if (problem) {
        unreadable.set(cluster, problem.message);
        continue;
      }
      const report = this.#parsed.get(tip) ?? this.#parse(tip);
      parsed.set(tip, report);
      if (report instanceof Error) unreadable.set(cluster, report.message);
      else if (report.cluster !== cluster)
        unreadable.set(cluster, 'The report there belongs to another cluster. Check who can write to the repository');
      else reports.set(cluster, translateReport(report, ledger?.seals));
    }
    if ([...parsed.keys()].some((tip) => !this.#parsed.has(tip))) this.#cache.sweep();
    this.#parsed = parsed;
    return { reports, unreadable };
  }

  #parse(tip: Oid): Report | Error {
    try {
      return readReport(this.store, tip, this.#cache);
    } catch (error) {
      if (isUnreadable(error)) return error;
      throw error;
    }
  }

  /** A heartbeat that the cluster's agent did not sign is ignored, and the last genuine one is returned instead. */
  heartbeats(tips: ReadonlyMap<string, Oid>, access: Access): ReadonlyMap<string, ObservedHeartbeat> {
    const verified = [...tips].flatMap(([cluster, commit]): [string, ObservedHeartbeat][] => {
      const keys = access.get(cluster)?.agentKeys;
      const read = this.store.hasWholeCommit(commit) ? readHeartbeat(this.store, commit) : undefined;
      const isGenuine = !keys || (read?.cluster === cluster && !distrust(this.store.read(commit).data, keys));
      const order = keys && isGenuine ? readCommitOrder(this.store, commit) : undefined;
      const heartbeat = isGenuine ? { commit, time: read?.time, order } : this.#heartbeats.get(cluster);
      return heartbeat ? [[cluster, heartbeat]] : [];
    });
    return (this.#heartbeats = new Map(verified));
  }
}
