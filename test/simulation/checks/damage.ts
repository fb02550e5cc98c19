import type { Run, Share } from '../../../src/api/protocol/jobs.js';
import { ensure } from '../../../src/base/collections.js';
import { shareIdOf } from '../../../src/decide/features/jobs/identity.js';
import { statusRef, workRef } from '../../../src/state/refs.js';
import type { Write } from '../model/cluster.js';
import { OTHER_USER, type Site } from '../world/site.js';
import { appIn } from '../world/source.js';
import type { World } from '../world/world.js';
import type { Decision, Journal } from './journal.js';
import type { ShownStatus } from './status.js';

export const SHARE = 'gitmada.io/share';

/**
 * - `job`: its Job was deleted by hand, or its cluster was wiped or restored.
 * - `status`, `work`: that branch of its cluster was set back.
 * - `ledger`: the ledger was recovered.
 * - `unjoin`: its cluster left the source, and `departure`: it was forgotten, or left with its workloads.
 */
export type DamageKind = 'job' | 'status' | 'work' | 'ledger' | 'unjoin' | 'departure';

/** Which shares of Jobs each fault touched: those that a hub had given to the cluster by then, and no later one. */
export class Damage {
  /** By cluster and share id. */
  readonly #harms = new Map<string, Map<string, Set<DamageKind>>>();

  constructor(
    world: World,
    private readonly journal: Journal,
  ) {
    world.on('status', ({ fleet }: ShownStatus) => {
      for (const run of fleet.ledger.runs.values())
        for (const share of run.shares) this.#harmsOf(share.cluster, shareIdOf(run, share));
    });
    world.on('cluster-reset', ({ name }: Site) => this.#harm(name, 'job'));
    journal.on('write', ({ actor, verb, before }: Write, { name }: Site) => {
      const share = before?.metadata.annotations?.[SHARE];
      if (actor === OTHER_USER && verb === 'delete' && share) this.#harmsOf(name, share).add('job');
    });
    world.on('rewind', (refs: string[]) => {
      for (const name of world.sites.keys()) {
        if (refs.includes(statusRef(name))) this.#harm(name, 'status');
        if (refs.includes(workRef(name))) this.#harm(name, 'work');
      }
    });
    journal.on('decision', ({ isRecovery, granting, source }: Decision) => {
      for (const name of world.sites.keys()) if (!source.clusters.includes(name)) this.#harm(name, 'unjoin');
      for (const name of isRecovery ? world.sites.keys() : []) this.#harm(name, 'ledger');
      for (const name of granting.flatMap(({ how, clusters }) => (how ? clusters : []))) this.#harm(name, 'departure');
    });
  }

  to(cluster: string, shareId: string): ReadonlySet<DamageKind> {
    return this.#harmsOf(cluster, shareId);
  }

  mayBeLost(run: Run, share: Share): boolean {
    if (share.cluster) return [...this.to(share.cluster, shareIdOf(run, share))].some((harm) => harm !== 'unjoin');
    // A share without a cluster is what a recovery could not account for, of a run that had been asked for by then.
    const { decisions } = this.journal;
    const asked = decisions.findIndex(({ source }) => appIn(source, run.resource.name)?.revision === run.token);
    return asked >= 0 && decisions.slice(asked).some(({ isRecovery }) => isRecovery);
  }

  #harmsOf(cluster: string, shareId: string): Set<DamageKind> {
    return ensure(
      ensure(this.#harms, cluster, () => new Map()),
      shareId,
      () => new Set(),
    );
  }

  #harm(cluster: string, harm: DamageKind): void {
    for (const harms of this.#harms.get(cluster)?.values() ?? []) harms.add(harm);
  }
}
