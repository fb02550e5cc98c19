import type { Ledger } from '../../api/ledger/ledger.js';
import { type ClusterAccess, GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';

/**
 * By cluster: the keys that may sign in. A key must be in the `members` of a ledger that has landed, because the hub may
 * still refuse a commit that it has loaded. And it must be in `access`, which follows the loaded source, so that its
 * removal does not wait for a push.
 */
export function servedKeys(
  members: Ledger['members'],
  access: ReadonlyMap<string, ClusterAccess>,
): Map<string, readonly PublicKey[]> {
  const served = new Map<string, readonly PublicKey[]>();
  for (const { name, stateRepo, move, movedFrom, agentKeys = [] } of members.values()) {
    const latest = access.get(name);
    // An agent tries the gateway before its cluster moves there, and may ask it the way after it has left.
    if (![stateRepo, move?.to, movedFrom?.repo].includes(GATEWAY_REPO)) continue;
    const keys = agentKeys.filter((key) => latest?.agentKeys?.includes(key));
    if (keys.length > 0) served.set(name, keys);
  }
  return served;
}
