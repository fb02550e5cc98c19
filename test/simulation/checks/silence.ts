import type { Fault } from '../history/history.js';
import type { World } from '../world/world.js';
import { type Decision, formatPosition } from './journal.js';
import type { ShownStatus } from './status.js';

/** These may stop an agent's heartbeats, or hide them from the hub. */
const AT_AGENT = ['crash', 'terminate', 'freeze', 'trap', 'partition', 'stale-reads', 'wrong-clock'];
const AT_CLUSTER = ['die', 'wipe', 'restore-cluster', 'rewind-work'];

/** A cluster whose agent nothing has troubled is never taken for dead, whatever befalls the hub or the git host. */
export function checkSilence(world: World): void {
  if (world.history.setup.flaky) return;
  const troubled = new Set<string>();
  let mayAllBeHidden = false;
  world.on('fault', (fault: Fault) => {
    if ('who' in fault && AT_AGENT.includes(fault.do)) troubled.add(fault.who.split('-')[0]);
    if ('cluster' in fault && AT_CLUSTER.includes(fault.do)) troubled.add(fault.cluster);
    mayAllBeHidden ||= fault.do === 'restore-repository' || (fault.do === 'stale-reads' && fault.who.startsWith('hub'));
  });
  world.on('status', ({ fleet }: ShownStatus, decision: Decision) => {
    for (const { name, liveness } of fleet.ledger.members.values())
      if (liveness === 'Silent' && !troubled.has(name) && !mayAllBeHidden)
        world.violate(
          'failover',
          `Decision ${formatPosition(decision)} takes ${name} for dead, though its agent never failed`,
        );
  });
}
