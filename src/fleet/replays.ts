// Anyone who can write to a state repository can push a cluster's old commits again, and their signatures are still
// valid. Such a replay could make a dead cluster look alive, or a broken workload look healthy.
import type { Ledger, Member } from '../api/ledger/ledger.js';
import { GATEWAY_REPO } from '../api/protocol/cluster-access.js';
import type { Report } from '../api/protocol/report.js';
import { type LedgerPosition, comparePositions } from '../api/protocol/work.js';
import { MISSED_HEARTBEATS } from '../decide/members/members.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { statusRef } from '../state/refs.js';
import { readCommitOrder } from '../state/serial.js';
import type { ObservedHeartbeat } from './report-verifier.js';

/**
 * How many past commits are remembered for each ref. Agents number their commits with a rising serial (see
 * `CommitOrder`), but older agents do not, so their replays are recognized by commit id.
 */
const REMEMBERED_COMMITS = 256;
/**
 * A live agent overwrites a replayed status commit. So a status commit that is still the tip after this many new
 * heartbeats is genuine.
 */
const HEARTBEATS_TO_CONFIRM = 2;

/** The reports and heartbeats that agents have pushed, after their signatures were verified. */
export interface AgentPushes {
  readonly reports: ReadonlyMap<string, Report>;
  readonly unreadable: ReadonlyMap<string, string>;
  readonly heartbeats: ReadonlyMap<string, ObservedHeartbeat>;
}

interface MemberHistory {
  readonly member: Member;
  readonly heartbeatHistory: HeartbeatHistory;
  readonly statusHistory: StatusHistory;
}

/** Detects status and heartbeat refs that have gone back to an older commit, and keeps using the newest one seen. */
export class ReplayGuard {
  #histories = new Map<string, MemberHistory>();
  #ledgerPosition?: LedgerPosition;

  constructor(private readonly store: ObjectStore) {}

  /** Replaces each replayed report or heartbeat with the newest one seen. `replayed` names the affected clusters. */
  filter(
    pushes: AgentPushes,
    { refs, ledger, now }: { refs: ReadonlyMap<string, Oid>; ledger: Ledger | undefined; now: number },
  ): AgentPushes & { replayed: ReadonlyMap<string, 'heartbeat' | 'status'> } {
    const [reports, unreadable, heartbeats] = [
      new Map(pushes.reports),
      new Map(pushes.unreadable),
      new Map(pushes.heartbeats),
    ];
    const replayed = new Map<string, 'heartbeat' | 'status'>();
    for (const { member, heartbeatHistory, statusHistory } of this.#historiesOf(ledger)) {
      const { name } = member;
      if (!heartbeatHistory.accept(heartbeats.get(name), member, now)) replayed.set(name, 'heartbeat');
      if (heartbeatHistory.latest) heartbeats.set(name, heartbeatHistory.latest);
      const [report, tip] = [reports.get(name), refs.get(statusRef(name))];
      // Look for replayed reports only if the cluster has agent keys. Without signatures the check is pointless, since
      // an attacker could simply forge a new report.
      if (!report || !tip || !member.agentKeys || statusHistory.accept(this.store, tip, report, heartbeatHistory))
        continue;
      replayed.set(name, 'status');
      if (statusHistory.latest) reports.set(name, statusHistory.latest.report);
      else {
        reports.delete(name);
        unreadable.set(
          name,
          "The report there is older than the one that the cluster's heartbeat names. Waiting for the agent to report again",
        );
      }
    }
    return { reports, unreadable, heartbeats, replayed };
  }

  /** The history of each member of the ledger. A cluster that has left and joined again starts with an empty one. */
  #historiesOf(ledger: Ledger | undefined): MemberHistory[] {
    // If the ledger has gone back to an earlier decision, the repository was restored from a backup. The agents' refs
    // went back with it, which is not an attack, so forget the commits seen so far.
    if (ledger && this.#ledgerPosition && comparePositions(ledger, this.#ledgerPosition) < 0) this.#histories.clear();
    this.#ledgerPosition = ledger && { epoch: ledger.epoch, sequence: ledger.sequence };
    // On the gateway, only a cluster's own agent can move its status branch. That branch also goes back whenever the
    // gateway drops a report that never landed, and no decision may then rest on that report.
    const members = [...(ledger?.members.values() ?? [])].filter(({ stateRepo }) => stateRepo !== GATEWAY_REPO);
    const histories = members.map((member): MemberHistory => {
      const known = this.#histories.get(member.name);
      return known?.member.membershipId === member.membershipId
        ? { ...known, member }
        : { member, heartbeatHistory: new HeartbeatHistory(member), statusHistory: new StatusHistory() };
    });
    this.#histories = new Map(histories.map((history) => [history.member.name, history]));
    return histories;
  }
}

/** The most recent commits that one ref has pointed to. */
class SeenCommits {
  readonly #ids = new Set<number>();
  #tip?: Oid;

  /** Records the ref's current commit. Returns `Again` if the ref has moved to a commit that it pointed to before. */
  note(commit: Oid): 'Unmoved' | 'Again' | 'New' {
    if (commit === this.#tip) return 'Unmoved';
    this.#tip = commit;
    // Store a prefix of the id as a number. That takes a fraction of a string's memory, and a hub has thousands of
    // refs.
    const id = parseInt(commit.slice(0, 12), 16);
    if (this.#ids.has(id)) return 'Again';
    this.#ids.add(id);
    const [oldest = id] = this.#ids;
    if (this.#ids.size > REMEMBERED_COMMITS) this.#ids.delete(oldest);
    return 'New';
  }
}

class HeartbeatHistory {
  latest?: ObservedHeartbeat;
  /** How many heartbeats have been accepted. */
  count = 0;
  readonly #seen = new SeenCommits();
  /** The next heartbeat's serial must be higher than this. */
  #highestSerial: number;
  /** When `latest` was accepted, by this process's clock. */
  #acceptedAt = -Infinity;
  /** The serial of the last heartbeat that had not been seen before but was rejected as too old. */
  #rejectedSerial = Infinity;

  constructor({ lastHeartbeat, lastSerial }: Member) {
    this.#highestSerial = lastSerial ?? -Infinity;
    if (lastHeartbeat === undefined) return;
    this.latest = {
      commit: lastHeartbeat,
      order: lastSerial === undefined ? undefined : { serial: lastSerial, isMonotonic: false },
    };
  }

  /** Returns false if the heartbeat is a replay. */
  accept(heartbeat: ObservedHeartbeat | undefined, { heartbeatSeconds }: Member, now: number): boolean {
    if (!heartbeat) return true;
    const movement = this.#seen.note(heartbeat.commit);
    if (heartbeat.commit === this.latest?.commit) {
      // This is the heartbeat that we already have. Pick up its serial if we lack it, which happens when the ledger
      // gave us only the commit id, or when the cluster has just been given agent keys.
      if (!this.latest.order) this.#highestSerial = heartbeat.order?.serial ?? this.#highestSerial;
      this.latest = heartbeat;
      return true;
    }
    if (/* mutant: is-replay */ movement !== 'New') return false;
    if (!this.#isLater(heartbeat, MISSED_HEARTBEATS * heartbeatSeconds * 1000, now)) {
      this.#rejectedSerial = heartbeat.order?.serial ?? Infinity;
      return false;
    }
    [this.latest, this.#acceptedAt, this.#rejectedSerial] = [heartbeat, now, Infinity];
    this.#highestSerial = heartbeat.order?.serial ?? -Infinity;
    this.count++;
    return true;
  }

  /**
   * Lowers the serial that the next heartbeat must exceed. Call when a report that cannot be a replay has a lower
   * serial, as after the agent's clock was corrected. Otherwise genuine heartbeats would be rejected.
   */
  lowerTo(serial: number): void {
    this.#highestSerial = Math.min(this.#highestSerial, serial);
  }

  #isLater({ order, time = 0 }: ObservedHeartbeat, limitMs: number, now: number): boolean {
    if (!order || /* mutant: higher-serial */ order.serial > this.#highestSerial) return true;
    // Serials are the agent's time in milliseconds. If the highest one seen lies in the future and this heartbeat is
    // dated about now, the agent's clock was ahead and has been corrected, so accept the lower serial.
    if (time > this.#acceptedAt && Math.abs(time - now) < limitMs && this.#highestSerial > now) return true;
    // Older agents write no serial, so the commit time stands in for it. If the last rejected heartbeat and this one
    // are both new to us and in rising order, the agent's clock was set back, so accept this one.
    return !order.isMonotonic && !this.latest?.order?.isMonotonic && order.serial > this.#rejectedSerial;
  }
}

class StatusHistory {
  latest?: { readonly commit: Oid; readonly report: Report };
  readonly #seen = new SeenCommits();
  #highestSerial = -Infinity;
  /** How many heartbeats had been accepted when the status ref last moved. */
  #heartbeatsBeforeMove = 0;

  /** Returns false if the report is a replay. */
  accept(store: ObjectStore, commit: Oid, report: Report, heartbeatHistory: HeartbeatHistory): boolean {
    const movement = this.#seen.note(commit);
    if (movement !== 'Unmoved') this.#heartbeatsBeforeMove = heartbeatHistory.count;
    if (commit !== this.latest?.commit) {
      const { serial } = readCommitOrder(store, commit);
      const answersLater = movement === 'New' && this.#answersLaterDecision(report);
      const isChild = this.latest !== undefined && store.readCommit(commit).parents.includes(this.latest.commit);
      const isLater = movement === 'New' && (isChild || serial >= this.#lowestAcceptableSerial(heartbeatHistory));
      if (!answersLater && !isLater && !this.#isConfirmedByHeartbeats(serial, heartbeatHistory)) return false;
      if (answersLater) heartbeatHistory.lowerTo(serial);
      this.#highestSerial = serial;
    }
    this.latest = { commit, report };
    return true;
  }

  #lowestAcceptableSerial(heartbeatHistory: HeartbeatHistory): number {
    return Math.max(this.#highestSerial, heartbeatHistory.latest?.order?.report ?? -Infinity);
  }

  #answersLaterDecision({ accepted }: Report): boolean {
    const before = this.latest?.report.accepted;
    return before !== undefined && accepted?.fleetId === before.fleetId && comparePositions(accepted, before) > 0;
  }

  /**
   * Whether the agent's heartbeats show that this status commit is its current one, although its serial is too low. A
   * heartbeat's `order.report` is the serial of the agent's latest status commit. Older agents omit it.
   */
  #isConfirmedByHeartbeats(serial: number, { latest, count }: HeartbeatHistory): boolean {
    const order = latest?.order;
    if (order?.report === undefined)
      return !order?.isMonotonic && count - this.#heartbeatsBeforeMove >= HEARTBEATS_TO_CONFIRM;
    return (
      order.report === serial &&
      (order.serial > this.#highestSerial || count - this.#heartbeatsBeforeMove >= HEARTBEATS_TO_CONFIRM)
    );
  }
}
