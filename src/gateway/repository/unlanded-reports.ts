import type { Oid } from '../../git/objects/codec.js';
import { type PushResult, stale } from '../../git/remote.js';

/** Pushes that got no answer may land in any order, but only the last few are still on their way. */
const REMEMBERED_SENT = 8;

/** A status commit that must land before anyone sees it. */
interface Pending {
  readonly commit: Oid;
  readonly answer: (result: PushResult) => void;
}

/** What one cluster has pushed since its last report that landed. */
interface Unlanded {
  /** The latest report that was acknowledged. It records the same about Jobs as the one that landed. */
  acknowledged?: Oid;
  pending?: Pending;
  /** Earlier acknowledged reports that went to the host. If one turns up there, the later ones still follow from it. */
  sent: readonly Oid[];
  /** The report that was in the last push that the host refused. It goes when any report of the cluster lands. */
  refused?: Oid;
  /** By the monotonic clock. */
  readonly since: number;
}

/** The reports that exist only in this process: at most three for each cluster, however long the git host is down. */
export class UnlandedReports {
  readonly #byCluster = new Map<string, Unlanded>();

  get clusters(): string[] {
    return [...this.#byCluster.keys()];
  }

  get commits(): Oid[] {
    return [...this.#byCluster.values()].flatMap(({ acknowledged, pending, refused }) =>
      [acknowledged, pending?.commit, refused].filter((each) => each !== undefined),
    );
  }

  /** When the cluster that has waited longest began to wait. */
  get oldestSince(): number | undefined {
    return this.#byCluster.values().next().value?.since;
  }

  acknowledgedOf(cluster: string): Oid | undefined {
    return this.#byCluster.get(cluster)?.acknowledged;
  }

  pendingOf(cluster: string): Oid | undefined {
    return this.#byCluster.get(cluster)?.pending?.commit;
  }

  latestOf(cluster: string): Oid | undefined {
    return this.pendingOf(cluster) ?? this.acknowledgedOf(cluster);
  }

  refusedOf(cluster: string): Oid | undefined {
    return this.#byCluster.get(cluster)?.refused;
  }

  noteRefused(cluster: string, commit: Oid): void {
    const unlanded = this.#byCluster.get(cluster);
    if (unlanded) unlanded.refused = commit;
  }

  acknowledge(cluster: string, commit: Oid, now: number): void {
    this.#withoutPending(cluster, now).acknowledged = commit;
  }

  /** Resolves once the commit has landed, or has been replaced or dropped. */
  awaitLanding(cluster: string, commit: Oid, now: number): Promise<PushResult> {
    return new Promise((answer) => (this.#withoutPending(cluster, now).pending = { commit, answer }));
  }

  noteSent(cluster: string, commit: Oid): void {
    const unlanded = this.#byCluster.get(cluster);
    if (unlanded?.acknowledged === commit && !unlanded.sent.includes(commit))
      unlanded.sent = [...unlanded.sent, commit].slice(-REMEMBERED_SENT);
  }

  /** Call when the cluster's status commit on the host has changed. If another hub changed it, the host wins. */
  noteLanded(cluster: string, status: Oid | undefined, now: number): void {
    const unlanded = this.#byCluster.get(cluster);
    if (!unlanded) return;
    const { acknowledged, pending, sent } = unlanded;
    if (status !== undefined && status === pending?.commit) return this.drop(cluster, { ok: true });
    if (status === undefined || /* mutant: host-wins */ (status !== acknowledged && !sent.includes(status)))
      return this.drop(cluster, stale(status));
    this.#byCluster.delete(cluster);
    const later = status === acknowledged ? undefined : acknowledged;
    if (later ?? pending)
      this.#byCluster.set(cluster, {
        acknowledged: later,
        pending,
        sent: sent.slice(sent.indexOf(status) + 1),
        since: now,
      });
  }

  /** `result` answers the push of a pending report. */
  drop(cluster: string, result: PushResult): void {
    this.#byCluster.get(cluster)?.pending?.answer(result);
    this.#byCluster.delete(cluster);
  }

  #withoutPending(cluster: string, now: number): Unlanded {
    const unlanded = this.#byCluster.get(cluster) ?? { sent: [], since: now };
    this.#byCluster.set(cluster, unlanded);
    unlanded.pending?.answer({ ok: false, reason: 'stale: a later push has replaced this one' });
    unlanded.pending = undefined;
    return unlanded;
  }
}
