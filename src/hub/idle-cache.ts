// Most polls find nothing new. The hub then skips the decision, and repeats the result of its last idle step.
import { CLOCK_TOLERANCE_MS, periodContains } from '../api/ledger/skipped-time.js';
import { canonicalJson, digest } from '../base/json.js';
import type { HeartbeatState } from '../decide/members/members.js';
import { HEARTBEAT_REFS, STATE_REF } from '../state/refs.js';
import type { HubSnapshot } from './read/consistent-reader.js';

/** Holds the result of the last step that changed nothing. */
export class IdleCache<Step> {
  #last?: { readonly fingerprint: string; readonly step: Step; readonly after: number; readonly before: number };

  /** Misses if the inputs differ, if the entry has expired, or if the clock has been set back since it was stored. */
  get(fingerprint: string, now: number): Step | undefined {
    return this.#last?.fingerprint === fingerprint && periodContains(this.#last, now) ? this.#last.step : undefined;
  }

  set(fingerprint: string, step: Step, now: number, expiresAt: number): void {
    this.#last = { fingerprint, step, after: now - CLOCK_TOLERANCE_MS, before: expiresAt };
  }
}

/**
 * A digest of the refs and heartbeat states, which tells whether a poll found anything new. A heartbeat that arrives on
 * time leaves the digest unchanged, or a large fleet would never be idle. Heartbeats affect the digest only for a
 * cluster that is late, silent or recovering, or whose report is in doubt.
 */
export function digestFleet(
  { state: { refs, ledger, outages, replayed }, unreachable }: HubSnapshot,
  heartbeatStates: ReadonlyMap<string, HeartbeatState>,
): string {
  const unhealthy = [...heartbeatStates]
    .filter(([name, { late, silent, mayHaveLostReport }]) =>
      [late, silent, mayHaveLostReport, ledger?.members.get(name)?.liveness === 'Silent'].includes(true),
    )
    .map(([name, { silentForMs, heardAt, ...rest }]) => [name, rest]);
  const tips = [...refs].map(([ref, tip]) => (ref.startsWith(HEARTBEAT_REFS) || ref === STATE_REF ? ref : tip + ref));
  const reposDown = [...outages.keys(), ...unreachable].sort();
  return digest(tips.join() + canonicalJson([unhealthy, reposDown, [...(replayed ?? [])]]));
}
