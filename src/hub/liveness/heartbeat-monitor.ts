import type { Liveness, Member } from '../../api/ledger/ledger.js';
import { MISSED_HEARTBEATS, type HeartbeatState, expectsHeartbeats } from '../../decide/members/members.js';
import type { FleetState } from '../../fleet/fleet-state.js';

/** After so many beats in a row, a cluster that was silent is trusted again. A link that flaps then changes nothing. */
const BEATS_TO_RETURN = 2;
/** After an outage of the git host, an agent may be backing off for this long. */
const LONGEST_CREDIT_MS = 150_000;

/** While a cluster is silent, its repository is checked again after this share of the silence so far. */
const RECHECK_SHARE = 1 / 30;

/** What is known of a repository that has not been seen to take pushes. */
export type PushHealth = 'Failing' | 'Unknown';

/** A cluster's heartbeat, as far as it bears on whether its repository takes pushes. */
export interface HeartbeatActivity {
  readonly name: string;
  readonly periodMs: number;
  /** Since the last look. */
  readonly hasBeaten: boolean;
  /** Set while its heartbeat is late: the delay counts only if a push has landed there this recently. */
  readonly proofWithinMs?: number;
}

type Heard = Pick<FleetState, 'heartbeats' | 'outages'>;

interface Watched {
  readonly commit: string | undefined;
  /** Since the last beat. Below zero while an outage counts in the cluster's favour. */
  readonly quietMs: number;
  /** In a row, since it fell silent. */
  readonly beats: number;
  /** What is left of its probation. Clusters come back one by one, and the first must not lift the brake on the rest. */
  readonly probationMs: number;
  readonly confirmed: boolean;
  readonly limit: number;
}

/** Times each heartbeat by the hub's own clock, from when it sees the ref change. No agent's clock has a say. */
export class HeartbeatMonitor {
  readonly #watched = new Map<string, Watched>();
  #lastLook: number | undefined;
  #wasBlind = false;

  /** `longestGapMs` bounds what one look may add, so that a hub that was itself stalled blames no cluster for it. */
  constructor(private readonly longestGapMs: number) {}

  /** What `look` is about to find, for the clusters whose repositories could be read. */
  preview(members: Iterable<Member>, { heartbeats, outages }: Heard, elapsed: number): HeartbeatActivity[] {
    const gap = Math.min(this.longestGapMs, elapsed - (this.#lastLook ?? elapsed));
    return [...members].flatMap((member) => {
      const { name, heartbeatSeconds } = member;
      if (outages.has(name)) return [];
      const known = this.#wasBlind ? undefined : this.#watched.get(name);
      const periodMs = heartbeatSeconds * 1000;
      const commit = heartbeats.get(name)?.commit;
      const hasBeaten = known !== undefined && commit !== undefined && known.commit !== commit;
      const isOwed = known !== undefined && !hasBeaten && expectsHeartbeats(member, commit);
      return [{ name, periodMs, hasBeaten, proofWithinMs: isOwed ? proofWithin(known, gap, periodMs) : undefined }];
    });
  }

  update(
    members: Iterable<Member>,
    { heartbeats, outages }: Heard,
    elapsed: number,
    pushHealth: ReadonlyMap<string, PushHealth> = new Map(),
  ): Map<string, HeartbeatState> {
    const allBlind = this.#wasBlind;
    const isFirst = this.#lastLook === undefined;
    const passed = elapsed - (this.#lastLook ?? elapsed);
    // A hub that runs once cannot wait for another beat.
    const watches = this.longestGapMs > 0;
    this.#wasBlind = false;
    this.#lastLook = elapsed;
    const pulses = new Map<string, HeartbeatState>();
    for (const member of members) {
      const { name, liveness } = member;
      const wasBlind = allBlind || outages.has(name) || pushHealth.get(name) === 'Failing';
      const { commit, order } = heartbeats.get(name) ?? {};
      const known = this.#watched.get(name);
      const longest = pushHealth.has(name) ? 0 : Math.min(this.longestGapMs, longestStep(known));
      const gap = wasBlind ? -passed : Math.min(longest, passed);
      const watched = advance(known, member, { commit, gap, wasBlind, isFirst });
      this.#watched.set(name, watched);
      pulses.set(name, { ...pulseOf(watched, liveness, watches), serial: order?.serial });
    }
    for (const name of this.#watched.keys()) if (!pulses.has(name)) this.#watched.delete(name);
    return pulses;
  }

  /**
   * The repository could not be read, so the agents are probably backing off, and the time since the last look
   * counts in their favour. Starting anew instead would let a flaky link hide a dead cluster for ever.
   */
  noteReadFailure(): void {
    this.#wasBlind = true;
  }

  /** The repository takes no pushes, and nobody knows since when. The heartbeats that were missed prove nothing. */
  reset(): void {
    this.#watched.clear();
  }
}

/** What one look found of a cluster. */
interface Sighting {
  readonly commit: string | undefined;
  /** The time that counts against the cluster, or if below zero in its favour. */
  readonly gap: number;
  readonly wasBlind: boolean;
  readonly isFirst: boolean;
}

function advance(known: Watched | undefined, member: Member, sighting: Sighting): Watched {
  const { heartbeatSeconds, liveness } = member;
  const { commit, gap, wasBlind } = sighting;
  const limit = MISSED_HEARTBEATS * heartbeatSeconds * 1000;
  const beat = known !== undefined && known.commit !== commit;
  const counted = quietAfter(known, beat || !expectsHeartbeats(member, commit), sighting);
  // Until now the agent owed its beats at the longer period.
  const isShortened = known !== undefined && limit < known.limit && liveness !== 'Silent';
  const quietMs = isShortened ? Math.min(0, counted) : counted;
  const before = known ?? { beats: 0, probationMs: 0, confirmed: false };
  const beats = quietMs > limit || liveness !== 'Silent' ? 0 : before.beats + Number(beat);
  const probationMs = liveness === 'Silent' ? limit : Math.max(0, before.probationMs - Math.max(0, gap));
  return { commit, quietMs, beats, probationMs, confirmed: !wasBlind && (beat || before.confirmed), limit };
}

function quietAfter(known: Watched | undefined, startsAgain: boolean, { gap, wasBlind, isFirst }: Sighting): number {
  const atFirst = wasBlind && isFirst ? -LONGEST_CREDIT_MS : 0;
  const counted = known ? Math.max(-LONGEST_CREDIT_MS, known.quietMs + gap) : atFirst;
  // A beat that is first seen after an outage may be from before it, and ends no credit.
  return startsAgain ? Math.min(0, wasBlind ? counted : 0) : counted;
}

function pulseOf(watched: Watched, liveness: Liveness, watches: boolean): HeartbeatState {
  const { commit, quietMs, beats, probationMs, confirmed, limit } = watched;
  const silent = quietMs > limit;
  return {
    commit,
    silent,
    late: quietMs > limit / 2 || (watches && probationMs > 0),
    silentForMs: silent ? quietMs - limit : undefined,
    unconfirmed: watches && !confirmed,
    returning: watches && liveness === 'Silent' && beats < BEATS_TO_RETURN,
  };
}

/** A cluster is late for a whole period before it is silent, since its repository may only just have begun to take pushes. */
function longestStep(known: Watched | undefined): number {
  return known && known.quietMs <= known.limit / 2
    ? known.limit - known.limit / MISSED_HEARTBEATS - known.quietMs
    : Infinity;
}

/** Becoming late and becoming silent each need proof from that very moment. */
function proofWithin({ quietMs, limit }: Watched, gap: number, periodMs: number): number | undefined {
  if (quietMs + gap <= limit / 2) return undefined;
  const passes = (threshold: number): boolean => quietMs <= threshold && quietMs + gap > threshold;
  return passes(limit / 2) || passes(limit) ? 0 : Math.max(periodMs, quietMs * RECHECK_SHARE);
}
