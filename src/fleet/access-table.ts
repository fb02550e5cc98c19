import type { Ledger } from '../api/ledger/ledger.js';
import { type ClusterAccess, accessOf, movesByItself } from '../api/protocol/cluster-access.js';
import type { Source } from '../api/source/source.js';
import { sameJson } from '../base/json.js';

/**
 * Tracks each cluster's state repository and agent keys (the public keys that must have signed its reports). The ledger
 * records both, but the source that the hub is about to decide from is newer, so its values win. Only a move to or
 * from the gateway waits for the ledger. A cluster whose refs
 * are in the source repository, and that has no agent keys, needs no entry.
 */
export class AccessTable {
  #fromSource: ReadonlyMap<string, ClusterAccess> = new Map();
  /** Where a recovery has found clusters. It counts for more than the ledger. */
  locations: ReadonlyMap<string, Pick<ClusterAccess, 'stateRepo'>> = new Map();
  #byCluster: ReadonlyMap<string, ClusterAccess> = new Map();

  /** With `includesFormerMembers`, clusters that have left stay in the table, so that the hub can delete their refs. */
  constructor(private readonly includesFormerMembers: boolean) {}

  get byCluster(): ReadonlyMap<string, ClusterAccess> {
    return this.#byCluster;
  }

  /** The state repository's URL for each cluster that has one. */
  get routes(): Map<string, string> {
    return new Map(
      [...this.#byCluster].flatMap(([name, { stateRepo }]) => (stateRepo ? [[name, stateRepo] as const] : [])),
    );
  }

  /** Stores the source's settings for each cluster. They appear in the table at the next `update`. */
  setSource({ clusters, fleet }: Source): void {
    this.#fromSource = new Map(clusters.map((cluster) => [cluster.name, accessOf(cluster, fleet)]));
  }

  /**
   * Rebuilds the table, and returns the clusters whose entry changed. `hasMoved` means that the cluster now has a
   * different state repository.
   */
  update(ledger: Ledger | undefined): { cluster: string; hasMoved: boolean }[] {
    const before = this.#byCluster;
    const after = this.#entriesFor(ledger);
    const changed = [...new Set([...before.keys(), ...after.keys()])].filter(
      (cluster) => !sameJson(before.get(cluster), after.get(cluster)),
    );
    if (changed.length > 0) this.#byCluster = after;
    return changed.map((cluster) => ({
      cluster,
      hasMoved: before.get(cluster)?.stateRepo !== after.get(cluster)?.stateRepo,
    }));
  }

  #entriesFor(ledger: Ledger | undefined): Map<string, ClusterAccess> {
    const entries = new Map<string, ClusterAccess>();
    const formerMembers = this.includesFormerMembers ? ledger?.departures : undefined;
    for (const { name, stateRepo } of formerMembers ?? [])
      if (!this.#fromSource.has(name)) entries.set(name, { stateRepo });
    for (const { name, stateRepo, agentKeys } of ledger?.members.values() ?? [])
      if (!this.#fromSource.has(name)) entries.set(name, { stateRepo, agentKeys });
    for (const [name, access] of this.#fromSource) entries.set(name, accessNow(access, ledger?.members.get(name)));
    for (const [name, { stateRepo }] of this.locations) entries.set(name, { ...entries.get(name), stateRepo });
    return new Map([...entries].filter(([, access]) => needsEntry(access)));
  }
}

function accessNow(wanted: ClusterAccess, member: ClusterAccess | undefined): ClusterAccess {
  return member && movesByItself(member.stateRepo, wanted.stateRepo)
    ? { ...wanted, stateRepo: member.stateRepo }
    : wanted;
}

const needsEntry = ({ stateRepo, agentKeys }: ClusterAccess): boolean => Boolean(stateRepo ?? agentKeys);
