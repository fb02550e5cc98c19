// Only the ledger knows how far each cluster has come on its way to or from the gateway. A recovery finds that out from
// the work branches: the newest one is in the repository that the cluster uses.
import pMap from 'p-map';
import type { Ledger } from '../../api/ledger/ledger.js';
import { GATEWAY_REPO, stateRepoOf } from '../../api/protocol/cluster-access.js';
import { type WorkStamp, comparePositions } from '../../api/protocol/work.js';
import type { Source } from '../../api/source/source.js';
import type { PublicKey } from '../../crypto/ssh-keys.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import { REPOSITORIES_AT_ONCE } from '../../fleet/routed-remote.js';
import { readProvenStamp, readWorkTip } from '../read/consistency.js';
import type { HubSnapshot } from '../read/consistent-reader.js';
import type { OtherRepos, Repo } from './other-repos.js';

export interface Location {
  readonly stateRepo: Repo;
  /** A repository with an older work branch of the cluster. */
  readonly left?: { readonly repo: Repo };
}

interface LocateParts {
  readonly reader: FleetReader;
  readonly others: OtherRepos;
  readonly keys: readonly PublicKey[] | undefined;
}

/** By cluster. It is empty if the ledger can be believed, or if the fleet has nothing to do with a gateway. */
export async function locateClusters(
  snapshot: HubSnapshot,
  source: Source,
  parts: LocateParts,
  signal?: AbortSignal,
): Promise<Map<string, Location>> {
  const { ledger } = snapshot.state;
  const ahead = ledger && aheadAtGateway(ledger, parts);
  if (ahead?.size === 0 && !snapshot.contradiction) return new Map();
  const candidates = candidateRepos(source, ledger, parts.reader.stateBranch.clusters.keys());
  await parts.others.list([...candidates.values()].flat(), 0, signal);
  const locate = async ([cluster, repos]: [string, Repo[]]): Promise<[string, Location][]> => {
    const location = await newestAmong(cluster, repos, { ...parts, atGateway: ahead?.get(cluster) }, signal);
    return location ? [[cluster, location]] : [];
  };
  return new Map((await pMap(candidates, locate, REPOSITORIES_AT_ONCE)).flat());
}

/**
 * By cluster: a decision at the gateway that is newer than a ledger which places the cluster elsewhere. After a restore
 * from a backup, the work branch there is old too, and only the agent's refusal of it tells.
 */
function aheadAtGateway(ledger: Ledger, { reader, keys }: LocateParts): Map<string, WorkStamp> {
  const ahead = new Map<string, WorkStamp>();
  for (const [cluster, { work, status }] of reader.stateBranch.clusters) {
    if (!work || (reader.remote.isOnGateway(cluster) && ledger.members.get(cluster)?.stateRepo === GATEWAY_REPO))
      continue;
    const proven = status && keys ? readProvenStamp(reader.store, status, keys) : undefined;
    const stamp = [readWorkTip(reader.store, work, keys).stamp, proven].find(
      (each) => each?.fleetId === ledger.fleetId && comparePositions(each, ledger) > 0,
    );
    if (stamp) ahead.set(cluster, stamp);
  }
  return ahead;
}

function candidateRepos(source: Source, stale: Ledger | undefined, stored: Iterable<string>): Map<string, Repo[]> {
  const candidates = new Map<string, Repo[]>();
  const add = (cluster: string, ...repos: Repo[]): unknown =>
    candidates.set(cluster, [...new Set([...(candidates.get(cluster) ?? []), ...repos])]);
  for (const cluster of source.clusters) {
    const wanted = stateRepoOf(cluster, source.fleet);
    add(cluster.name, wanted, wanted === GATEWAY_REPO ? source.fleet.stateRepo : wanted);
  }
  for (const cluster of stored) add(cluster, GATEWAY_REPO);
  for (const { name, stateRepo, move, movedFrom } of stale?.members.values() ?? [])
    add(name, stateRepo, ...(move ? [move.to] : []), ...(movedFrom ? [movedFrom.repo] : []));
  return new Map([...candidates].filter(([, repos]) => repos.includes(GATEWAY_REPO)));
}

async function newestAmong(
  cluster: string,
  repos: readonly Repo[],
  { reader, others, keys, atGateway }: LocateParts & { readonly atGateway: WorkStamp | undefined },
  signal?: AbortSignal,
): Promise<Location | undefined> {
  const found: { repo: Repo; stamp: WorkStamp }[] = [];
  for (const repo of repos) {
    const { work } = others.refsOf(repo, cluster) ?? {};
    if (work !== undefined) await others.fetch(repo, work, signal);
    const stamp = work && readWorkTip(reader.store, work, keys).stamp;
    if (stamp) found.push({ repo, stamp: repo === GATEWAY_REPO ? (atGateway ?? stamp) : stamp });
  }
  const [newest, older] = found.sort((a, b) => comparePositions(b.stamp, a.stamp));
  if (newest) return { stateRepo: newest.repo, left: older };
  const [error] = repos.flatMap((repo) => others.errors.get(repo) ?? []);
  if (error) throw new Error(`The hub cannot tell where the work branch of ${cluster} is. ${error.message}`);
  return undefined;
}

/** Puts the clusters' locations into a ledger that has just been recovered. */
export function withLocations(ledger: Ledger, locations: ReadonlyMap<string, Location>, now: number): Ledger {
  const members = new Map(ledger.members);
  for (const [name, { stateRepo, left }] of locations) {
    const member = members.get(name);
    const movedFrom = left && { repo: left.repo, sequence: 0, since: now };
    if (member) members.set(name, { ...member, stateRepo, movedFrom });
  }
  return { ...ledger, members };
}
