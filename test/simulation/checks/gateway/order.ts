import { parseTrailers } from '../../../../src/git/objects/trailers.js';
import { STATE_REF, STATUS_REFS } from '../../../../src/state/refs.js';
import type { Replica } from '../../world/gateway/ingress.js';
import type { World } from '../../world/world.js';
import { type Decision, type Journal, formatPosition } from '../journal.js';
import type { DurabilityCheck } from './durability.js';

/**
 * Checks that the gateway acts as one git repository does, whatever the hubs read: each stored report follows the one
 * before, and no hub goes back to an older work commit. A restore of the state branch ends both checks.
 */
export function checkNothingGoesBack(world: World, journal: Journal, durability: DurabilityCheck): void {
  const { branches } = world;
  let isRewound = false;
  world.on(
    'fault',
    ({ do: fault }) => (isRewound ||= ['restore-repository', 'restore-state', 'lose-state'].includes(fault)),
  );

  world.repository.onRef(({ ref, from, to, actor }) => {
    if (ref !== STATE_REF || !from || !to || isRewound || actor === 'nemesis') return;
    for (const [name, before] of branches.inState(from)) {
      const after = name.startsWith(STATUS_REFS) && branches.inState(to).get(name);
      if (after && durability.wasReceived(after) && !durability.follows(after, before))
        world.violate('sequences', `${actor} replaces ${name} with a report that does not follow it`);
    }
  });

  const served = new Map<string, { replica: Replica; work: string; decision: Decision }>();
  world.on('serving', (replica: Replica, cluster: string) => {
    const { work } = replica.hub.gateway.tipsOf(cluster);
    const key = `${replica.host.name} ${cluster}`;
    const last = served.get(key);
    if (!work || isRewound || work === last?.work || !branches.store.has(work)) return;
    const decision = journal.decisionAt(parseTrailers(branches.store.readCommit(work).message).get('Gitmada-Ledger'));
    served.set(key, { replica, work, decision });
    if (last?.replica === replica && decision?.index < last.decision.index)
      world.violate(
        'sequences',
        `${replica.host.name} serves ${cluster} decision ${formatPosition(decision)} after ${formatPosition(last.decision)}`,
      );
  });
}
