import { ensure } from '../../../../src/base/collections.js';
import type { RefUpdate } from '../../../../src/git/remote.js';
import { LEDGER_REF, STATE_REF, clusterOfRef } from '../../../../src/state/refs.js';
import type { Fault } from '../../history/history.js';
import type { Process } from '../../runtime/process.js';
import { MINUTE } from '../../runtime/scheduler.js';
import type { Host } from '../../world/host.js';
import { pushBudgetOf } from '../../world/source-files.js';
import { homeOf } from '../../world/source.js';
import type { World } from '../../world/world.js';
import { isHub } from '../journal.js';

interface Push {
  readonly at: number;
  readonly process: Process;
  readonly updates: readonly RefUpdate[];
  landedAt?: number;
}

/** After these, a restarted hub cannot tell from the git host when it last pushed. */
const HIDE_PUSHES = ['skew', 'wrong-clock', 'stale-reads', 'restore-repository', 'restore-state', 'lose-state'];

/** Checks what the hubs of a fleet with a gateway cost the git host: the budget, the sign of life, and no heartbeat. */
export function checkHostLoad(world: World): void {
  const { scheduler, branches } = world;
  const budget = pushBudgetOf(world.history.setup);
  const pushesBy = new Map<Host, Push[]>();
  let isPastHidden = false;
  world.on('fault', (fault: Fault) => {
    isPastHidden ||= HIDE_PUSHES.includes(fault.do) && (!('who' in fault) || isHub(fault.who));
  });

  world.on('pushing', (host: Host, updates: readonly RefUpdate[]) => {
    if (!isHub(host.name)) return;
    checkRefs(world, host, updates);
    if (branches.inState().size === 0) return;
    const { process } = host;
    world.note(`${host.name} sends a push of ${updates.map(({ ref }) => ref)}`);
    const pushes = ensure(pushesBy, host, () => []);
    // A push that was still on its way when the hub started again, or that failed, has left no trace on the host.
    const isKnown = (push: Push) => push.process === process || (!isPastHidden && push.landedAt < process.startedAt);
    const recent = pushes.filter((push) => push.at > scheduler.now - MINUTE && isKnown(push));
    pushes.push({ at: scheduler.now, process, updates });
    if (recent.length + 1 === budget) world.count('pushes that took the last of the budget');
    if (recent.some((push) => push.process !== process)) world.count('pushes within a minute of a restart');
    if (recent.length >= budget)
      world.violate('pushes', `${host.name} pushes ${recent.length + 1} times in a minute, with a budget of ${budget}`);
  });

  world.on('pushed', (host: Host, updates: readonly RefUpdate[]) => {
    const pushes = pushesBy.get(host) ?? [];
    const index = pushes.findLastIndex((push) => push.updates === updates);
    if (index < 0) return;
    const [push, last] = [pushes[index], pushes[index - 1]];
    push.landedAt = scheduler.now;
    if (!isSignOfLife(world, updates)) return;
    world.count('signs of life');
    const isIdle = !world.faulty && last?.process === push.process && last.at > world.lastChangeAt + MINUTE;
    if (
      isIdle &&
      last.at > world.calmSince + 2 * MINUTE &&
      isSignOfLife(world, last.updates) &&
      push.at - last.at < MINUTE
    )
      world.violate('pushes', `${host.name} pushes twice in a minute, though nothing has changed`);
  });
}

function isSignOfLife({ branches: { store } }: World, [{ ref, from, to }, ...others]: readonly RefUpdate[]): boolean {
  if (ref !== STATE_REF || others.length > 0 || !from || !store.has(to)) return false;
  return store.readCommit(from).tree === store.readCommit(to).tree;
}

/** A fleet that has only ever used its gateway has no branch for a cluster, and no heartbeat or probe, on the host. */
function checkRefs(world: World, host: Host, updates: readonly RefUpdate[]): void {
  if (updates.length === 1 && updates[0].ref === LEDGER_REF && world.branches.inState().size > 0)
    world.count('ledgers pushed apart from the state branch');
  const own = updates.find(({ ref, to }) => to && clusterOfRef(ref) !== undefined);
  const sources = own ? [...world.user.sources.values()] : [];
  if (own && sources.every((source) => source.clusters.every((name) => homeOf(source, name) === 'gateway')))
    world.violate('pushes', `${host.name} pushes ${own.ref}, though every cluster uses the gateway`);
}
