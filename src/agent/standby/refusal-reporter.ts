import type { Report } from '../../api/protocol/report.js';
import type { WorkStamp } from '../../api/protocol/work.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import { StateError, isUnreadable } from '../../state/format.js';
import { heartbeatRef, statusRef } from '../../state/refs.js';
import { readReport } from '../../state/status-branch.js';
import { distrust } from '../../state/trust.js';
import type { WorkRefusal } from '../desired/work-feed.js';
import { FallbackRecords } from '../fallback/fallback-records.js';
import type { Remote } from '../../git/remote.js';
import { PushedShares } from '../handlers/jobs/pushed-shares.js';
import { Inventory } from '../inventory.js';
import { discoverCluster } from '../live/discovery.js';
import type { AgentOptions } from '../options.js';
import { StatusPublisher } from '../report/publisher.js';
import { StatusReporter } from '../report/reporter.js';

/** After this many heartbeat periods without a heartbeat, the agent that wrote a report is taken to be gone. */
const MISSED_HEARTBEATS = 2.5;

/** What an agent that has nothing to enforce knows about the commit that it refuses. */
export interface RefusedTip {
  readonly refusal: WorkRefusal;
  /** The cluster's record of the last accepted commit. */
  readonly accepted: WorkStamp | undefined;
  /** The work, status and heartbeat refs, as just listed. */
  readonly refs: ReadonlyMap<string, Oid>;
  readonly heartbeatSeconds: number;
}

/**
 * Reports a refusal, and sends heartbeats, for an agent that does not hold the Lease. Nothing fences these pushes, so
 * it leaves alone a status branch that a working agent uses: that of this cluster's leader, or of the cluster whose
 * name this agent was given by mistake.
 */
export class RefusalReporter {
  readonly #store = new ObjectStore();
  readonly #publisher: StatusPublisher;
  /** The status commit that was last found safe to replace. */
  #replaceable: Oid | undefined;
  #reported: WorkRefusal | undefined;
  #heartbeatAt = -Infinity;

  constructor(private readonly options: AgentOptions) {
    const { remote, cluster } = options;
    // The publisher repeats a push on top of any newer tip, which here may be a working agent's report.
    const guarded: Remote = {
      url: remote.url,
      get gateway() {
        return remote.gateway;
      },
      listRefs: (...args) => remote.listRefs(...args),
      fetch: (...args) => remote.fetch(...args),
      push: async (store, request, signal) => {
        if (request.updates.some(({ ref, from }) => ref === statusRef(cluster) && from !== this.#replaceable))
          throw new Error('Another agent has just pushed to the status branch.');
        return remote.push(store, request, signal);
      },
    };
    this.#publisher = new StatusPublisher({ ...options, remote: guarded }, new PushedShares(), () => undefined);
  }

  /** Returns the time until the next heartbeat is due, or undefined if the status branch is another agent's. */
  async report(tip: RefusedTip, isLeaseFree: boolean, signal: AbortSignal): Promise<number | undefined> {
    const { cluster, clock } = this.options;
    this.#store.retain(tip.refs.values());
    const commit = tip.refs.get(statusRef(cluster));
    const shown = commit === undefined ? undefined : await this.#read(commit, signal);
    const isOnlyRefusal = shown !== undefined && showsOnlyRefusal(shown);
    if (commit !== undefined && shown && !isOnlyRefusal) {
      const isAbandoned = await this.#isAbandoned({ commit, report: shown }, tip, isLeaseFree, signal);
      if (/* mutant: status-in-use */ !isAbandoned) return undefined;
    }

    this.#replaceable = commit;
    this.#publisher.checkRefs(tip.refs);
    // Two pods that both refuse would otherwise keep replacing each other's report.
    if (!isOnlyRefusal || this.#reported !== tip.refusal) await this.#pushReport(tip, signal);
    this.#reported = tip.refusal;
    if (clock.elapsed() >= this.#heartbeatAt) {
      const startedAt = clock.elapsed();
      await this.#publisher.heartbeat(signal);
      this.#heartbeatAt = startedAt + tip.heartbeatSeconds * 1000;
    }
    return this.#heartbeatAt - clock.elapsed();
  }

  /** Whether the agent that pushed this full report has stopped. */
  async #isAbandoned(
    { commit, report: { accepted: theirs } }: { commit: Oid; report: Report },
    { accepted, refusal, refs, heartbeatSeconds }: RefusedTip,
    isLeaseFree: boolean,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { cluster, clock, keys, remote } = this.options;
    const isFromHere = !accepted || (theirs?.fleetId === accepted.fleetId && theirs.cluster === accepted.cluster);
    if (isFromHere) return isLeaseFree;

    // The report comes from another Kubernetes cluster, or from this one before it changed its fleet or name.
    const ownKey = keys?.signing?.().publicKey;
    const hasOurKey = !distrust(this.#store.read(commit).data, ownKey === undefined ? undefined : [ownKey]);
    const isOtherFleet = refusal.reason === 'OtherFleet';
    if (hasOurKey && isOtherFleet && isLeaseFree) return true;
    // A gateway shows no heartbeats, and a working agent's last report can be of any age.
    if ((!hasOurKey && !isOtherFleet) || remote.gateway) return false;
    const heartbeat = refs.get(heartbeatRef(cluster)) ?? commit;
    await remote.fetch(this.#store, { wants: [heartbeat], haves: [] }, signal);
    return clock.now() - this.#store.readCommit(heartbeat).time > MISSED_HEARTBEATS * heartbeatSeconds * 1000;
  }

  /** Undefined if the commit is damaged. */
  async #read(commit: Oid, signal: AbortSignal): Promise<Report | undefined> {
    await this.options.remote.fetch(this.#store, { wants: [commit], haves: [] }, signal);
    try {
      return readReport(this.#store, commit);
    } catch (error) {
      if (error instanceof StateError && error.reason === 'NewerFormat') throw error;
      if (isUnreadable(error)) return undefined;
      throw error;
    }
  }

  async #pushReport({ refusal, accepted }: RefusedTip, signal: AbortSignal): Promise<void> {
    const { options } = this;
    const { kube } = options;
    const [inventory, { status }] = await Promise.all([
      FallbackRecords.open(kube, options).then((records) => Inventory.load(records)),
      discoverCluster(kube),
    ]);
    const commits = { enforced: undefined, refusal, acceptedStamp: accepted, hasSeenCommit: true };
    const reporter = new StatusReporter({ kube, options, commits, inventory, publisher: this.#publisher });
    await reporter.pushReport({ stamp: undefined, status, works: new Map(), deletions: [] }, signal);
  }
}

/** Whether the report is that of an agent with nothing to enforce. Such a report still carries the statuses of Jobs. */
function showsOnlyRefusal({ refusal, works, deletions }: Report): boolean {
  return refusal !== undefined && deletions.length === 0 && [...works].every(([, { share }]) => share);
}
