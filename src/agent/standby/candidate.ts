import { GATEWAY_HEARTBEAT_SECONDS } from '../../api/protocol/heartbeat-period.js';
import type { WorkStamp } from '../../api/protocol/work.js';
import { sameJson } from '../../base/json.js';
import type { ClusterTips } from '../../git/gateway-link.js';
import type { Oid } from '../../git/objects/codec.js';
import { heartbeatRef, workRef } from '../../state/refs.js';
import type { WorkSnapshot } from '../../state/work-branch.js';
import { AcceptedStamp, reasonToRefuse } from '../acceptance.js';
import { blockedRefusal, logMissingBranch, noteRefusal } from '../desired/commit-acceptor.js';
import type { WorkFeed, WorkRefusal } from '../desired/work-feed.js';
import type { Blocked } from '../fallback/blockage.js';
import { FallbackRecords } from '../fallback/fallback-records.js';
import { sameTips, tipsIn } from '../gateway/tips.js';
import { Inventory } from '../inventory.js';
import type { AgentOptions } from '../options.js';
import { refsToPoll } from '../report/own-refs.js';
import type { RefusedTip } from './refusal-reporter.js';
import type { PolledTip } from './startup-check.js';

/** Used if the refused commit cannot be read, and so gives no period. */
const DEFAULT_HEARTBEAT_SECONDS = 60;

/** Finds the commit that a standby would enforce if it became the leader. This class only reads, from the cluster, disk and git. */
export class Candidate {
  #accepted: Pick<AcceptedStamp, 'stamp' | 'proof'> | undefined;
  #hasSavedCommit = false;
  #tip: WorkSnapshot | WorkRefusal | undefined;
  /** The accepted stamp that `#tip` was judged against. */
  #judgedAgainst: WorkStamp | undefined;
  #refs: ReadonlyMap<string, Oid> | undefined;
  #blocked: WorkRefusal | undefined;

  constructor(
    private readonly options: AgentOptions,
    private readonly feed: WorkFeed,
  ) {}

  get hasReadRecords(): boolean {
    return this.#accepted !== undefined;
  }

  /** Whether an agent has managed this cluster under this name before. */
  get wasManaged(): boolean {
    return this.#accepted?.stamp?.cluster === this.options.cluster;
  }

  /** Whether the agent has a commit that this cluster may run, as of the last reads. */
  get hasCommit(): boolean {
    const tip = this.#tip;
    if (this.#hasSavedCommit) return true;
    return tip !== undefined && 'stamp' in tip && !reasonToRefuse(tip.stamp, this.#accepted?.stamp, this.options);
  }

  /** Set if the agent refuses the tip of its work branch, and has no earlier commit to enforce. */
  get refused(): RefusedTip | undefined {
    return this.#hasSavedCommit ? undefined : this.#refusedFor(this.#refusal);
  }

  /** What to report for an agent that cannot lead at all. Undefined until the work branch has been read. */
  refusedWhile(blocked: Blocked): RefusedTip | undefined {
    const commit = this.#tip?.commit;
    if (commit === undefined) return undefined;
    return this.#refusedFor((this.#blocked = blockedRefusal(commit, blocked, this.#blocked, this.options)));
  }

  #refusedFor(refusal: WorkRefusal | undefined): RefusedTip | undefined {
    const refs = this.#refs;
    if (!refusal || !refs) return undefined;
    const assumedSeconds = this.options.remote.gateway ? GATEWAY_HEARTBEAT_SECONDS : DEFAULT_HEARTBEAT_SECONDS;
    const heartbeatSeconds = this.feed.lastSettings?.heartbeatSeconds ?? assumedSeconds;
    return { refusal, refs, accepted: this.#accepted?.stamp, heartbeatSeconds };
  }

  /**
   * Reads which commit the cluster has accepted, and looks for a copy of it. Throws if a record is unusable. The
   * inventory is read only to see that this agent can, so once is enough.
   */
  async readRecords(signal: AbortSignal, { checksInventory = !this.hasReadRecords } = {}): Promise<void> {
    const records = await FallbackRecords.open(this.options.kube, this.options);
    const [accepted] = await Promise.all([AcceptedStamp.load(records), checksInventory && Inventory.load(records)]);
    signal.throwIfAborted();
    this.options.repos?.follow(accepted);
    this.#hasSavedCommit = (await this.feed.restore(accepted.stamp)) !== undefined;
    this.#accepted = accepted;
  }

  /**
   * Call after `readRecords`. In the other order, a commit that the leader accepts meanwhile would look like a rewind. For
   * the same reason the tips that a gateway has `told` serve only to see that nothing has changed.
   */
  async readBranch(signal: AbortSignal, told?: ClusterTips, afterListing?: () => void): Promise<PolledTip> {
    const { options, feed } = this;
    const { stamp, proof } = this.#accepted ?? {};
    const names = [...refsToPoll(options.cluster), heartbeatRef(options.cluster)];
    const refs = this.#unchangedRefs(told) ?? (await options.remote.listRefs(names, signal).finally(afterListing));
    const commit = refs.get(workRef(options.cluster));
    if (commit === undefined) {
      if (this.#tip || !this.#refs) logMissingBranch(options);
      this.#tip = undefined;
    } else if (!this.#isJudged(commit, stamp)) {
      const read = await feed.read(commit, stamp, signal);
      // In a rebuilt cluster nothing else says that this branch may have been left long ago.
      if (!stamp && 'stamp' in read && read.settings.moveTo !== undefined) await options.repos?.assertNewest(signal);
      if ('stamp' in read) this.#tip = read;
      else this.#refuse({ ...read, proof: read.reason === 'Stale' ? proof : undefined });
      this.#judgedAgainst = stamp;
    }
    this.#refs = refs;
    return this.#refusal ? { refusal: this.#refusal } : { acceptable: commit };
  }

  #unchangedRefs(told: ClusterTips | undefined): ReadonlyMap<string, Oid> | undefined {
    const refs = this.#refs;
    if (!told || !refs || !sameTips(told, tipsIn(this.options.cluster, refs))) return undefined;
    return !this.#tip || sameJson(this.#accepted?.stamp, this.#judgedAgainst) ? refs : undefined;
  }

  get #refusal(): WorkRefusal | undefined {
    return this.#tip && !('stamp' in this.#tip) ? this.#tip : undefined;
  }

  /** A refusal that has not changed keeps its identity (`===`), so that it is logged and reported once. */
  #refuse(refusal: WorkRefusal): void {
    if (sameJson(refusal, this.#refusal)) return;
    this.#tip = refusal;
    noteRefusal(refusal, this.options);
  }

  #isJudged(commit: Oid, accepted: WorkStamp | undefined): boolean {
    const tip = this.#tip;
    if (tip?.commit !== commit || !sameJson(accepted, this.#judgedAgainst)) return false;
    return 'stamp' in tip || this.feed.stillRefuses(tip);
  }
}
