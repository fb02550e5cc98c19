import type { ResourceKey } from '../api/kubernetes/identity.js';
import type { Ledger } from '../api/ledger/ledger.js';
import { isSeparateRepo } from '../api/protocol/cluster-access.js';
import type { Seal } from '../api/protocol/secrets.js';
import type { SealPlan } from './plan.js';

/**
 * Writes a completed SealPlan into `decided`, the ledger of the decision numbered `sequence`. Returns `decided` itself
 * if nothing changes.
 */
export function applySealPlan(decided: Ledger, plan: SealPlan, sequence: number): Ledger {
  return withSealedSince(withSeals(decided, plan), plan.exposed, sequence);
}

/**
 * Puts the plan's seals (each Secret's encrypted copies, by cluster) into the ledger. An unchanged Map stays the same
 * object, which is how later code knows that it need not be written to git again.
 */
function withSeals(decided: Ledger, plan: SealPlan): Ledger {
  const seals = new Map<ResourceKey, ReadonlyMap<string, Seal>>();
  for (const [secret, sealed] of plan.seals) {
    const earlier = decided.seals?.get(secret);
    if (sealed.size > 0) seals.set(secret, earlier && sameEntries(sealed, earlier) ? earlier : sealed);
  }
  return sameEntries(seals, decided.seals) ? decided : { ...decided, seals: seals.size > 0 ? seals : undefined };
}

/**
 * Sets each member's `sealedSince`: the decision from which its work branch has held no plaintext Secret. The hub then
 * drops the branch's older history, which may hold plaintext. `exposed` names the clusters that still have some.
 * Clusters without a separate state repository are skipped, since their repository holds the plaintext in the source
 * anyway.
 */
function withSealedSince(ledger: Ledger, exposed: ReadonlySet<string>, sequence: number): Ledger {
  const changed = [...ledger.members.values()].flatMap((member) => {
    const isSealed = isSeparateRepo(member.stateRepo) && !exposed.has(member.name);
    const sealedSince = isSealed ? (member.sealedSince ?? sequence) : undefined;
    return sealedSince === member.sealedSince ? [] : [[member.name, { ...member, sealedSince }] as const];
  });
  return changed.length === 0 ? ledger : { ...ledger, members: new Map([...ledger.members, ...changed]) };
}

function sameEntries<Value>(a: ReadonlyMap<string, Value>, b: ReadonlyMap<string, Value> = new Map()): boolean {
  if (a.size !== b.size) return false;
  for (const [key, value] of a) if (b.get(key) !== value) return false;
  return true;
}
