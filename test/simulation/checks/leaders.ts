import { ensure } from '../../../src/base/collections.js';
import type { Write } from '../model/cluster.js';
import { SECOND } from '../runtime/scheduler.js';
import { LEASE } from '../world/daemons.js';
import type { Site } from '../world/site.js';
import type { World } from '../world/world.js';
import { isAgent } from './journal.js';
import { FALLBACK_LOCK, isLock, lockIn } from './stamps.js';

const DURATION_MS = LEASE.durationSeconds * SECOND;

/** Checks that no agent begins to lead while another still may, whether by the Lease or by the fallback lock. */
export function checkLeaders(world: World): void {
  world.on('site', (site: Site) => {
    const { scheduler } = world;
    /** When each agent last wrote itself into the Lease and into the lock, unless it has released them since. */
    const holds = new Map<string, { lease: number; lock: number }>();
    const heldAt = (pod: string) => Math.max(...Object.values(holds.get(pod) ?? {}));
    let leader: string | undefined;
    let resetAt = -Infinity;
    world.on('cluster-reset', (reset: Site) => reset === site && (resetAt = scheduler.now));

    site.model.onWrite(({ actor, key, before, after }: Write) => {
      if (!isLock(key) || !isAgent(actor)) return;
      const hold = ensure(holds, actor, () => ({ lease: -Infinity, lock: -Infinity }));
      const isFallback = key === FALLBACK_LOCK;
      const { holder, releasedLease } = isFallback ? lockIn(after) : { holder: after?.spec.holderIdentity };
      // A former leader that competes again may lose, and then does not lead.
      const isNewTerm = isFallback
        ? scheduler.now > heldAt(actor) + (DURATION_MS * 2) / 3
        : before?.spec.acquireTime !== after?.spec.acquireTime;
      if (actor === leader && isNewTerm) leader = undefined;
      hold[isFallback ? 'lock' : 'lease'] = holder ? scheduler.now : -Infinity;
      if (releasedLease) hold.lease = -Infinity;
    });

    world.on('leading', (pod: string) => {
      if (!holds.has(pod)) return;
      // A wipe or restore frees the Lease before its holder knows.
      const mayBothLead = scheduler.now < resetAt + 2 * DURATION_MS;
      if (leader && leader !== pod && !mayBothLead && scheduler.now < heldAt(leader) + (DURATION_MS * 2) / 3)
        world.violate('agents', `${pod} began to lead while ${leader} could still write`);
      leader = pod;
    });
  });
}
