import type { Fault } from '../history/history.js';
import { homeOf } from '../world/source.js';
import type { World } from '../world/world.js';
import { type Decision, formatPosition } from './journal.js';
import type { ShownStatus } from './status.js';

/** The faults that can stop an agent's heartbeats, or hide them from the hub. */
const AT_AGENT = ['crash', 'terminate', 'freeze', 'failpoint', 'partition', 'stale-reads', 'wrong-clock'];
const AT_CLUSTER = ['die', 'wipe', 'restore-cluster', 'rewind-work', 'repoint'];
/** These can keep a cluster without a leading agent for a minute, which is too long only for the shortest period. */
const AT_LEASE = ['upgrade', 'admission'];

/** Checks that a cluster whose agent had no fault is never marked Silent, whatever happens to the hub or git host. */
export function checkSilence(world: World): void {
  const { flaky, slow, defaultPeriod } = world.history.setup;
  if (flaky || (slow && defaultPeriod)) return;
  const faulted = new Set<string>();
  let mayAllBeHidden = false;
  world.on('fault', (fault: Fault) => {
    if ('who' in fault && AT_AGENT.includes(fault.do)) faulted.add(fault.who.split('-')[0]);
    if ('cluster' in fault && AT_CLUSTER.includes(fault.do)) faulted.add(fault.cluster);
    if ('cluster' in fault && defaultPeriod && AT_LEASE.includes(fault.do)) faulted.add(fault.cluster);
    mayAllBeHidden ||= fault.do === 'restore-repository' || (fault.do === 'stale-reads' && fault.who.startsWith('hub'));
  });
  world.on('status', ({ fleet }: ShownStatus, decision: Decision) => {
    const sources = [...world.user.sources.values()];
    // The heartbeats of a gateway are not in git, so nothing that happens there can hide them.
    const mayBeHidden = (name: string) => mayAllBeHidden && sources.some((source) => homeOf(source, name) === 'git');
    const isExcused = (name: string) =>
      faulted.has(name) || mayBeHidden(name) || sources.some(({ rekeyed }) => rekeyed?.includes(name));
    for (const { name, liveness } of fleet.ledger.members.values())
      if (liveness === 'Silent' && !isExcused(name))
        world.violate(
          'failover',
          `Decision ${formatPosition(decision)} marks ${name} as Silent, though its agent never failed`,
        );
  });
}
