import { type WorkStamp, formatPosition } from '../../api/protocol/work.js';
import type { Oid } from '../../git/objects/codec.js';
import { workRef } from '../../state/refs.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import type { AcceptedStamp } from '../acceptance.js';
import { Blocked } from '../fallback/blockage.js';
import type { Inventory } from '../inventory.js';
import type { AgentOptions } from '../options.js';
import type { Reconciler } from '../reconciler.js';
import type { WorkFeed, WorkRefusal } from './work-feed.js';

const missingBranchFix = (cluster: string): string =>
  `Check that the hub has run, that a Cluster is named ${cluster}, and that --repo is its gateway or state repository`;

export function describeMissingBranch({ remote, cluster }: AgentOptions): string {
  return `${remote.url} has no ${workRef(cluster)}. ${missingBranchFix(cluster)}.`;
}

export function describeRefusedCommit({ commit, message }: WorkRefusal): string {
  return `Refused work commit ${commit}: ${message}`;
}

export function logMissingBranch({ logger, remote, cluster }: AgentOptions): void {
  logger.warn({ repo: remote.url, ref: workRef(cluster) }, `The work branch is missing. ${missingBranchFix(cluster)}`);
}

/** Logs a new refusal, and records an Event for it. */
export function noteRefusal(refusal: WorkRefusal, { logger, onEvent }: AgentOptions): void {
  const { commit, reason, message } = refusal;
  logger.warn({ commit, reason, err: new Error(message) }, 'Refused the work commit');
  onEvent?.({ reason: 'WorkRefused', message: describeRefusedCommit(refusal) });
}

/** The refusal of a commit by an agent that is blocked. It is the `earlier` one if nothing has changed. */
export function blockedRefusal(
  commit: Oid,
  { message }: Blocked,
  earlier: WorkRefusal | undefined,
  options: AgentOptions,
): WorkRefusal {
  if (earlier?.commit === commit && earlier.message === message) return earlier;
  const refusal = { commit, reason: 'Blocked', message } as const;
  noteRefusal(refusal, options);
  return refusal;
}

interface CommitAcceptorParts {
  readonly options: AgentOptions;
  readonly feed: WorkFeed;
  readonly accepted: AcceptedStamp;
  readonly inventory: Inventory;
  readonly reconciler: Pick<Reconciler, 'enforce' | 'findEarlierRevisions'>;
}

/** Accepts or refuses each new tip of the work branch, and hands the accepted commit to the reconciler. */
export class CommitAcceptor {
  /** The last accepted commit. It stays in force while the tip is refused, missing or out of reach. */
  enforced: WorkSnapshot | undefined;
  /** Set while the tip of the work branch is refused. */
  refusal: WorkRefusal | undefined;
  isBranchMissing = false;

  constructor(private readonly parts: CommitAcceptorParts) {}

  /**
   * The fleet, cluster and decision of the last accepted commit, as stored in the ConfigMap `gitmada-accepted`. This
   * can be known while `enforced` is undefined, as after a restart without a saved copy of the commit.
   */
  get acceptedStamp(): WorkStamp | undefined {
    return this.parts.accepted.stamp;
  }

  /** Whether a work commit has been accepted or refused. Until then the agent has nothing to report. */
  get hasSeenCommit(): boolean {
    return this.enforced !== undefined || this.refusal !== undefined;
  }

  /** Enforces the commit that was saved before a restart, so that the agent works without a network. */
  async restoreSaved(): Promise<void> {
    const saved = await this.parts.feed.restore(this.acceptedStamp);
    if (saved) this.refusal = await this.#acceptUnlessBlocked(saved, { orphanUnlisted: false });
  }

  /**
   * Given the refs that one poll of the remote listed, accepts or refuses the tip of the work branch if it is new.
   * Throws if a new tip cannot be fetched.
   */
  async consider(refs: ReadonlyMap<string, Oid>, signal: AbortSignal): Promise<void> {
    const { options, feed } = this.parts;
    const tip = refs.get(workRef(options.cluster));
    if (tip === undefined && !this.isBranchMissing) logMissingBranch(options);
    this.isBranchMissing = tip === undefined;
    const { refusal } = this;
    if (refusal && tip === refusal.commit && refusal.reason !== 'Blocked' && feed.stillRefuses(refusal)) return;

    const isNew = tip !== undefined && tip !== this.enforced?.commit;
    this.refusal = isNew ? await this.#acceptOrRefuse(tip, signal) : undefined;
  }

  /** Fetches earlier commits if a repair needs them. Returns whether there is anything new to reconcile. */
  fetchEarlier(signal: AbortSignal): Promise<boolean> {
    return this.parts.reconciler.findEarlierRevisions(this.parts.feed.history(signal));
  }

  async #acceptOrRefuse(tip: Oid, signal: AbortSignal): Promise<WorkRefusal | undefined> {
    const { options, feed, accepted } = this.parts;
    const read = await feed.read(tip, accepted.stamp, signal);
    if ('stamp' in read)
      return this.#acceptUnlessBlocked(read, { orphanUnlisted: await this.#hubMayHaveForgottenObjects(read, signal) });
    noteRefusal(read, options);
    return { ...read, proof: read.reason === 'Stale' ? accepted.proof : undefined };
  }

  /**
   * Whether the commit leaves out managed objects, and does not descend from the last accepted commit. Git was then
   * restored from a backup, and the objects may be missing only because the hub never learnt of them.
   */
  async #hubMayHaveForgottenObjects(snapshot: WorkSnapshot, signal: AbortSignal): Promise<boolean> {
    const { accepted, inventory, feed } = this.parts;
    const { stamp } = accepted;
    const dropsAny = inventory.keys().some((key) => !snapshot.works.has(key));
    return stamp !== undefined && dropsAny && (await feed.divergesFrom(snapshot, stamp, signal));
  }

  /** A commit whose stamp cannot be stored is refused, since the next agent could then go back to an older one. */
  async #acceptUnlessBlocked(
    snapshot: WorkSnapshot,
    how: { orphanUnlisted: boolean },
  ): Promise<WorkRefusal | undefined> {
    try {
      await this.#accept(snapshot, how);
      return undefined;
    } catch (error) {
      if (!(error instanceof Blocked)) throw error;
      return blockedRefusal(snapshot.commit, error, this.refusal, this.parts.options);
    }
  }

  async #accept(snapshot: WorkSnapshot, { orphanUnlisted }: { orphanUnlisted: boolean }): Promise<void> {
    const { options, feed, accepted, inventory, reconciler } = this.parts;
    const { commit, stamp, works } = snapshot;
    if (orphanUnlisted) {
      options.logger.warn({ commit }, 'The work branch was rewound. Objects missing from it are orphaned, not deleted');
      this.#preserveUnlisted(snapshot);
      await inventory.flush();
    }
    // A saved commit must never be enforced with the repository before, where its Jobs' claims would go unseen.
    const repo = options.repos?.recordFor(snapshot);
    if (accepted.stamp && repo && repo.url !== accepted.repo?.url)
      await accepted.advance(accepted.stamp, accepted.proof, repo);
    // Save the commit before recording its stamp. In the other order, a crash in between would leave a saved commit
    // that is older than the recorded stamp, and the restarted agent would refuse to enforce it.
    await feed.save(snapshot);
    await accepted.advance(stamp, feed.proofOf(snapshot), repo);
    // An inventory entry's `preserve` flag makes the agent orphan the object instead of deleting it. A reconcile of the
    // previous commit may still be running, and clears that flag on the objects that the previous commit lists. So set
    // the flag again now, and have the reconciler set it once more after that reconcile has stopped.
    const preserve = orphanUnlisted ? (): void => this.#preserveUnlisted(snapshot) : undefined;
    preserve?.();
    this.enforced = snapshot;
    reconciler.enforce(snapshot, preserve);
    options.logger.info({ commit, decision: formatPosition(stamp), works: works.size }, 'Accepted a work commit');
  }

  /**
   * Flags each managed object that this commit does not list, so that it is orphaned instead of deleted. An object that
   * an earlier commit had already removed is not flagged, and its deletion goes on.
   */
  #preserveUnlisted({ works }: WorkSnapshot): void {
    const { inventory } = this.parts;
    for (const key of inventory.keys())
      if (!works.has(key) && !inventory.get(key)?.dropped) inventory.update(key, { preserve: true });
  }
}
