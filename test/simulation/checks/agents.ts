import { statusRef } from '../../../src/state/refs.js';
import { readReport } from '../../../src/state/status-branch.js';
import type { Write } from '../model/cluster.js';
import { SECOND } from '../runtime/scheduler.js';
import { LEASE } from '../world/daemons.js';
import type { Site } from '../world/site.js';
import type { World } from '../world/world.js';
import { isAgent } from './journal.js';
import { FALLBACK_LOCK, lockIn } from './stamps.js';

const DURATION_MS = LEASE.durationSeconds * SECOND;

/** Checks that the agents of one cluster keep out of each other's way. */
export function checkAgents(world: World): void {
  /** The agents that cannot manage their cluster: what is wrong with each, and when it was added. */
  const unfit = new Map<string, { flaw: string; since: number }>();
  world.on('unfit-agent', (name: string, flaw: string) => unfit.set(name, { flaw, since: world.scheduler.now }));
  world.on('site', (site: Site) => checkSite(world, site, unfit));
}

function checkSite(world: World, site: Site, unfit: ReadonlyMap<string, { flaw: string; since: number }>): void {
  const { scheduler, branches } = world;
  const violate = (message: string) => world.violate('agents', message);
  let leader: string | undefined;
  /** `heldSince` is when the Lease was last free or expired. */
  let [writtenAt, heldSince, resetAt] = [-Infinity, Infinity, -Infinity];
  let lockedAt = -Infinity;
  let leaseHolder: string | undefined;
  world.on('cluster-reset', (reset: Site) => reset === site && (resetAt = heldSince = scheduler.now));
  // A wipe or restore frees the Lease before its holder knows.
  const mayHaveTwoLeaders = () => scheduler.now < resetAt + 2 * DURATION_MS;

  site.model.onWrite(({ actor, key, before, after }: Write) => {
    if (key === FALLBACK_LOCK && isAgent(actor)) {
      // The lock stands in for the Lease, so it says who leads. `checkLeaders` checks how it changes hands.
      const { holder, releasedLease } = lockIn(after);
      if (holder && holder !== lockIn(before).holder) heldSince = scheduler.now;
      if (holder) [leader, lockedAt] = [actor, scheduler.now];
      // A pod that takes the lock, and then finds a current Lease, gives the lock up without having led.
      else if (leaseHolder && !releasedLease && scheduler.now < writtenAt + DURATION_MS) leader = leaseHolder;
      if (releasedLease) [writtenAt, heldSince] = [-Infinity, Infinity];
    }
    if (!key.endsWith('/gitmada-agent') || !key.includes('/Lease/') || !isAgent(actor)) return;
    const [was, is] = [before, after].map((lease) => lease?.spec.holderIdentity);
    const idleMs = scheduler.now - writtenAt;
    writtenAt = scheduler.now;
    if (was !== is || idleMs >= DURATION_MS) heldSince = is ? scheduler.now : Infinity;
    const previous = leader;
    leaseHolder = is ? actor : undefined;
    if (is) leader = actor;
    if (!is || was === is) return;

    const flaw = unfit.get(actor)?.flaw;
    if (flaw && /^[A-Z]/.test(flaw)) violate(`${actor} took the Lease, though it refuses its commit as ${flaw}`);
    if (flaw) world.count('Leases taken by a flawed pod');
    if (mayHaveTwoLeaders() || !before) return;
    if (was && idleMs < DURATION_MS) violate(`${actor} took the Lease while ${previous} could still write`);
    if (flaw && idleMs < 2 * LEASE.renewMs) violate(`${actor} left a working pod no time to take the Lease`);
  });

  world.on('saving', (pod: string, at: Site) => {
    const isLeaseCurrent = scheduler.now < Math.max(writtenAt, lockedAt) + DURATION_MS;
    if (at === site && pod !== leader && isLeaseCurrent && !mayHaveTwoLeaders())
      violate(`${pod} wrote to its state directory while ${leader} was the leader`);
  });

  branches.onServed(({ ref, actor, from }) => {
    if (ref !== statusRef(site.name) || !from || !unfit.has(actor)) return;
    const hasAlwaysStoodBy = heldSince < unfit.get(actor).since && scheduler.now < writtenAt + DURATION_MS;
    const { works, accepted } = readReport(branches.store, from);
    if (hasAlwaysStoodBy && resetAt < 0 && accepted && [...works].some(([, { share }]) => !share))
      violate(`${actor} replaced the report of the leader, ${leader}`);
  });
}
