import type { RefUpdate } from '../../../../src/git/remote.js';
import { LEDGER_REF } from '../../../../src/state/refs.js';
import type { Process } from '../../runtime/process.js';
import type { Replica } from '../../world/gateway/ingress.js';
import type { World } from '../../world/world.js';
import { type Decision, type Journal, formatPosition } from '../journal.js';

/** Checks that a hub which knows that its decision from a commit has landed serves no key that the commit removed. */
export function checkKeys(world: World, journal: Journal): void {
  const known = new Map<Process, { decision: Decision; since: number }>();
  world.on('push-answered', (process: Process, updates: readonly RefUpdate[]) => {
    const decision = journal.decisionAt(updates.find(({ ref }) => ref === LEDGER_REF)?.to);
    if (decision) known.set(process, { decision, since: world.scheduler.now });
  });
  const isRemoved = (cluster: string) => {
    const { clusters = [], rekeyed = [] } = journal.current?.source ?? {};
    return clusters.includes(cluster) && rekeyed.includes(cluster);
  };
  world.on('refused-key', (cluster: string) => isRemoved(cluster) && world.countOnce('removed keys refused', cluster));
  world.on('serving', ({ host, process }: Replica, cluster: string) => {
    const { decision, since } = known.get(process) ?? {};
    if (decision && decision === journal.current && since < world.scheduler.now && isRemoved(cluster))
      world.violate('secrets', `${host.name} serves ${cluster} after ${formatPosition(decision)} removed its key`);
  });
}
