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
 * The ways in which a fault can affect a share (one cluster's part of a Job):
 * - `job`: the share's Job was deleted by hand, or its cluster was wiped or restored.
 * - `status`, `work`: the cluster's status or work branch was rewound.
 * - `ledger`: the ledger was recovered.
 * - `unjoin`: the cluster was removed from the source.
 * - `departure`: the cluster was forgotten, or left the fleet and kept its workloads.
 */
export type DamageKind = 'job' | 'status' | 'work' | 'ledger' | 'unjoin' | 'departure';

/** Records which Job shares each fault affected. A fault affects only the shares that were assigned before it. */
export class Damage {
  /** By cluster and share id. */
  readonly #byShare = new Map<string, Map<string, Set<DamageKind>>>();

  constructor(
    world: World,
    private readonly journal: Journal,
  ) {
    world.on('status', ({ fleet }: ShownStatus) => {
      for (const run of fleet.ledger.runs.values())
        for (const share of run.shares) this.#kindsOf(share.cluster, shareIdOf(run, share));
    });
    world.on('cluster-reset', ({ name }: Site) => this.#record(name, 'job'));
    journal.on('write', ({ actor, verb, before }: Write, { name }: Site) => {
      const share = before?.metadata.annotations?.[SHARE];
      if (actor === OTHER_USER && verb === 'delete' && share) this.#kindsOf(name, share).add('job');
    });
    world.on('rewind', (refs: string[]) => {
      for (const name of world.sites.keys()) {
        if (refs.includes(statusRef(name))) this.#record(name, 'status');
        if (refs.includes(workRef(name))) this.#record(name, 'work');
      }
    });
    journal.on('decision', ({ isRecovery, granting, source }: Decision) => {
      for (const name of world.sites.keys()) if (!source.clusters.includes(name)) this.#record(name, 'unjoin');
      for (const name of isRecovery ? world.sites.keys() : []) this.#record(name, 'ledger');
      for (const name of granting.flatMap(({ how, clusters }) => (how ? clusters : [])))
        this.#record(name, 'departure');
    });
  }

  to(cluster: string, shareId: string): ReadonlySet<DamageKind> {
    return this.#kindsOf(cluster, shareId);
  }

  mayBeLost(run: Run, share: Share): boolean {
    if (share.cluster) return [...this.to(share.cluster, shareIdOf(run, share))].some((kind) => kind !== 'unjoin');
    // A recovery records completions that it cannot account for as a share without a cluster. That is valid only if the
    // source had requested the run before the recovery.
    const { decisions } = this.journal;
    const asked = decisions.findIndex(({ source }) => appIn(source, run.resource.name)?.revision === run.token);
    return asked >= 0 && decisions.slice(asked).some(({ isRecovery }) => isRecovery);
  }

  #kindsOf(cluster: string, shareId: string): Set<DamageKind> {
    return ensure(
      ensure(this.#byShare, cluster, () => new Map()),
      shareId,
      () => new Set(),
    );
  }

  #record(cluster: string, kind: DamageKind): void {
    for (const kinds of this.#byShare.get(cluster)?.values() ?? []) kinds.add(kind);
  }
}
