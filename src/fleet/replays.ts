// Whoever can write to a state repository can push a cluster's earlier commits again, with their valid signatures.
import type { Ledger, Member } from '../api/ledger/ledger.js';
import type { Report } from '../api/protocol/report.js';
import { type LedgerPosition, comparePositions } from '../api/protocol/work.js';
import { MISSED_HEARTBEATS } from '../decide/members/members.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { statusRef } from '../state/refs.js';
import { readCommitOrder } from '../state/serial.js';
import type { ObservedHeartbeat } from './report-verifier.js';

/** For each ref. Serials need no such memory, but the commits of an agent that writes none do. */
const REMEMBERED_COMMITS = 256;
/** An agent replaces a status that is not its latest, so one that outlasts this many heartbeats is true. */
const BEATS_TO_VOUCH = 2;

/** What agents have pushed, with its signatures checked. */
export interface AgentPushes {
  readonly reports: ReadonlyMap<string, Report>;
  readonly unreadable: ReadonlyMap<string, string>;
  readonly heartbeats: ReadonlyMap<string, ObservedHeartbeat>;
}

interface Track {
  readonly member: Member;
  readonly beats: BeatTrack;
  readonly status: StatusTrack;
}

/** Keeps each member's latest heartbeat and report in force while its refs hold earlier ones. */
export class ReplayGuard {
  #tracks = new Map<string, Track>();
  #revision?: LedgerPosition;

  constructor(private readonly store: ObjectStore) {}

  /** `replayed` says by cluster which of its refs is passed over. */
  filter(
    heard: AgentPushes,
    { refs, ledger, now }: { refs: ReadonlyMap<string, Oid>; ledger: Ledger | undefined; now: number },
  ): AgentPushes & { replayed: ReadonlyMap<string, 'heartbeat' | 'status'> } {
    const [reports, unreadable, heartbeats] = [
      new Map(heard.reports),
      new Map(heard.unreadable),
      new Map(heard.heartbeats),
    ];
    const replayed = new Map<string, 'heartbeat' | 'status'>();
    for (const { member, beats, status } of this.#follow(ledger)) {
      const { name } = member;
      if (!beats.admit(heartbeats.get(name), member, now)) replayed.set(name, 'heartbeat');
      if (beats.latest) heartbeats.set(name, beats.latest);
      const [report, tip] = [reports.get(name), refs.get(statusRef(name))];
      // Without keys, anyone who could replay a report could as well write a new one.
      if (!report || !tip || !member.agentKeys || status.admit(this.store, tip, report, beats)) continue;
      replayed.set(name, 'status');
      if (status.latest) reports.set(name, status.latest.report);
      else {
        reports.delete(name);
        unreadable.set(name, 'The branch holds an earlier report than the one that the heartbeat names');
      }
    }
    return { reports, unreadable, heartbeats, replayed };
  }

  /** The tracks of this ledger's members. */
  #follow(ledger: Ledger | undefined): Track[] {
    // After a restore from backup, the agents' refs have rightly gone back with the ledger.
    if (ledger && this.#revision && comparePositions(ledger, this.#revision) < 0) this.#tracks.clear();
    this.#revision = ledger && { epoch: ledger.epoch, sequence: ledger.sequence };
    const tracks = [...(ledger?.members.values() ?? [])].map((member): Track => {
      const known = this.#tracks.get(member.name);
      return known?.member.membershipId === member.membershipId
        ? { ...known, member }
        : { member, beats: new BeatTrack(member), status: new StatusTrack() };
    });
    this.#tracks = new Map(tracks.map((track) => [track.member.name, track]));
    return tracks;
  }
}

/** The last few commits that a ref has been at. */
class Seen {
  readonly #ids = new Set<number>();
  #tip?: Oid;

  /** What is known of the commit that the ref is at now. */
  note(commit: Oid): 'Unmoved' | 'Again' | 'New' {
    if (commit === this.#tip) return 'Unmoved';
    this.#tip = commit;
    // A number takes a fraction of the text's memory, and a hub has thousands of refs.
    const id = parseInt(commit.slice(0, 12), 16);
    if (this.#ids.has(id)) return 'Again';
    this.#ids.add(id);
    const [oldest = id] = this.#ids;
    if (this.#ids.size > REMEMBERED_COMMITS) this.#ids.delete(oldest);
    return 'New';
  }
}

class BeatTrack {
  latest?: ObservedHeartbeat;
  /** How many have been taken. */
  count = 0;
  readonly #seen = new Seen();
  /** The serial that the next one must exceed. */
  #mark: number;
  /** By our clock. */
  #takenAt = -Infinity;
  /** The serial of the last one that was new to us, and was not taken. */
  #doubted = Infinity;

  constructor({ lastHeartbeat, lastSerial }: Member) {
    this.#mark = lastSerial ?? -Infinity;
    if (lastHeartbeat === undefined) return;
    this.latest = {
      commit: lastHeartbeat,
      order: lastSerial === undefined ? undefined : { serial: lastSerial, isMonotonic: false },
    };
  }

  /** False if the ref holds a heartbeat that does not count. */
  admit(beat: ObservedHeartbeat | undefined, { heartbeatSeconds }: Member, now: number): boolean {
    if (!beat) return true;
    const novelty = this.#seen.note(beat.commit);
    if (beat.commit === this.latest?.commit) {
      // The one that the ledger names has now been read, or its cluster has been given keys.
      if (!this.latest.order) this.#mark = beat.order?.serial ?? this.#mark;
      this.latest = beat;
      return true;
    }
    if (/* mutant: is-replay */ novelty !== 'New') return false;
    if (!this.#isLater(beat, MISSED_HEARTBEATS * heartbeatSeconds * 1000, now)) {
      this.#doubted = beat.order?.serial ?? Infinity;
      return false;
    }
    [this.latest, this.#takenAt, this.#doubted] = [beat, now, Infinity];
    this.#mark = beat.order?.serial ?? -Infinity;
    this.count++;
    return true;
  }

  /** The agent has shown by other means that it has just been at this serial. */
  lowerTo(serial: number): void {
    this.#mark = Math.min(this.#mark, serial);
  }

  #isLater({ order, time = 0 }: ObservedHeartbeat, limitMs: number, now: number): boolean {
    if (!order || /* mutant: higher-serial */ order.serial > this.#mark) return true;
    // Its clock was ahead and is right again.
    if (time > this.#takenAt && Math.abs(time - now) < limitMs && this.#mark > now) return true;
    // An agent without serials has had its clock set back, if the heartbeats go on from there.
    return !order.isMonotonic && !this.latest?.order?.isMonotonic && order.serial > this.#doubted;
  }
}

class StatusTrack {
  latest?: { readonly commit: Oid; readonly report: Report };
  readonly #seen = new Seen();
  #mark = -Infinity;
  /** The count of heartbeats when the ref last moved. */
  #beatsBefore = 0;

  /** False if the branch holds a report that does not count. */
  admit(store: ObjectStore, commit: Oid, report: Report, beats: BeatTrack): boolean {
    const novelty = this.#seen.note(commit);
    if (novelty !== 'Unmoved') this.#beatsBefore = beats.count;
    if (commit !== this.latest?.commit) {
      const { serial } = readCommitOrder(store, commit);
      const answersLater = novelty === 'New' && this.#answersLaterDecision(report);
      const isChild = this.latest !== undefined && store.readCommit(commit).parents.includes(this.latest.commit);
      const isLater = novelty === 'New' && (isChild || serial >= this.#floor(beats));
      if (!answersLater && !isLater && !this.#isVouchedFor(serial, beats)) return false;
      if (answersLater) beats.lowerTo(serial);
      this.#mark = serial;
    }
    this.latest = { commit, report };
    return true;
  }

  #floor(beats: BeatTrack): number {
    return Math.max(this.#mark, beats.latest?.order?.report ?? -Infinity);
  }

  #answersLaterDecision({ accepted }: Report): boolean {
    const before = this.latest?.report.accepted;
    return before !== undefined && accepted?.fleetId === before.fleetId && comparePositions(accepted, before) > 0;
  }

  #isVouchedFor(serial: number, { latest, count }: BeatTrack): boolean {
    const order = latest?.order;
    if (order?.report === undefined) return !order?.isMonotonic && count - this.#beatsBefore >= BEATS_TO_VOUCH;
    return order.report === serial && (order.serial > this.#mark || count - this.#beatsBefore >= BEATS_TO_VOUCH);
  }
}
