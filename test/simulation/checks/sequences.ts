import { LEDGER_REF } from '../../../src/state/refs.js';
import type { Write } from '../model/cluster.js';
import { SECOND } from '../runtime/scheduler.js';
import { LEASE } from '../world/daemons.js';
import type { Site } from '../world/site.js';
import { REVISION } from '../world/source.js';
import type { World } from '../world/world.js';
import {
  type Acceptance,
  type Decision,
  type Journal,
  type Release,
  isAfter,
  isAgent,
  formatPosition,
} from './journal.js';
import type { StampChange } from './stamps.js';

/** Checks that the ledger, each work branch and each cluster's accepted commit only move forwards. */
export function checkSequences(world: World, journal: Journal): void {
  const violate = (message: string) => world.violate('sequences', message);
  /** Each loss of ledger commits justifies one recovery. */
  let losses = 0;
  world.on('rewind', (refs: string[]) => refs.includes(LEDGER_REF) && losses++);

  journal.on('decision', (decision: Decision) => {
    const { parent, source, isRecovery } = decision;
    if (parent && (!isAfter(decision, parent) || (!isRecovery && decision.sequence !== parent.sequence + 1)))
      violate(`The ledger went from decision ${formatPosition(parent)} to ${formatPosition(decision)}`);
    if (isRecovery && --losses < 0) violate('A hub recovered the ledger, though the ledger had lost no commit');
    if (source.broken) world.violate('deletions', `Decision ${formatPosition(decision)} was made from a broken commit`);
  });

  journal.on('release', ({ cluster, decision }: Release, previous: Release | undefined) => {
    if (previous && isAfter(previous.decision, decision))
      violate(
        `The work branch of ${cluster} went back from ${formatPosition(previous.decision)} to ${formatPosition(decision)}`,
      );
  });

  const resetAt = new Map<Site, number>();
  world.on('cluster-reset', (site: Site) => resetAt.set(site, world.scheduler.now));
  // A wipe or restore also resets the Lease. The old leader notices only at its next renewal, so until then there may
  // be two leaders.
  const mayShareCluster = (site: Site) =>
    world.scheduler.now < (resetAt.get(site) ?? -Infinity) + LEASE.durationSeconds * SECOND;

  // Compare with the previous record in the cluster, since a wipe or a restore legitimately resets that record.
  journal.on('stamp', ({ was, is, isAcrossObjects }: StampChange, { actor }: Write, site: Site) => {
    // No compare-and-swap covers both the ConfigMap and its fallback, so only the Lease keeps two agents apart there.
    if (!isAgent(actor) || !was || (isAcrossObjects && mayShareCluster(site))) return;
    if (!is) violate(`${site.name} forgot that it had accepted decision ${formatPosition(was)}`);
    else if (isAfter(was, is))
      violate(`${site.name} accepted decision ${formatPosition(is)} after ${formatPosition(was)}`);
  });

  // Once an object matches the accepted commit, no agent (such as a former leader) may revert it.
  const upToDate = new Map<string, Acceptance>();
  journal.on('write', ({ actor, verb, key, after }: Write, site: Site) => {
    const accepted = journal.acceptances.get(site.name)?.at(-1);
    const wanted = accepted?.release.works.get(key)?.manifest.metadata.annotations[REVISION];
    if (!isAgent(actor) || verb !== 'apply' || !wanted) return;
    const { uid, annotations } = after.metadata;
    if (annotations[REVISION] === wanted) upToDate.set(uid, accepted);
    else if (upToDate.get(uid) === accepted && !mayShareCluster(site))
      violate(`${actor} reverted ${key} from ${wanted} to ${annotations[REVISION]}`);
  });
  world.on('log', (text: string) => text.includes('"Stale"') && world.count('older work commits refused'));
}
