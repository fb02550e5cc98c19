import type { Fault } from '../history/history.js';
import { SOURCE_REF } from '../world/user.js';
import type { World } from '../world/world.js';
import type { Source } from '../world/source.js';
import { type Decision, type Journal, formatPosition } from './journal.js';

/** Checks that a slow load of the source neither stops a hub from deciding, nor takes the fleet back to an older commit. */
export function checkLoads(world: World, journal: Journal): void {
  const { setup } = world.history;
  /** Nothing but slow loads can have made a hub's step slow, or have shown it an outdated tip. */
  let isUndisturbed = !setup.flaky && !setup.slow;
  world.on('fault', (fault: Fault) => {
    const isAtHub = 'who' in fault ? fault.who.startsWith('hub') : !('cluster' in fault) || fault.do === 'rewind-work';
    if (isAtHub && fault.do !== 'slow-loads') isUndisturbed = false;
  });

  world.on('step-spanned-load', (hub: string) => {
    if (isUndisturbed) world.violate('failover', `${hub} decided nothing for as long as it was loading a commit`);
  });

  // A revert commits the same Source again, so a Source can have been the tip several times.
  const turns: Source[] = [];
  const sourceOf = (commit: string) => world.user.sources.get(commit);
  const tips: string[] = [];
  world.repository.onRef(({ ref, to }) => ref === SOURCE_REF && tips.push(to));
  journal.on('decision', (decision: Decision) => {
    turns.push(...tips.splice(0).map(sourceOf));
    const { source, parent } = decision;
    if (isUndisturbed && parent && turns.lastIndexOf(source) < turns.indexOf(parent.source))
      world.violate('sequences', `Decision ${formatPosition(decision)} goes back to an earlier source commit`);
  });
}
