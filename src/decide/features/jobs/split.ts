import { type Run, type Share, isActive } from '../../../api/protocol/jobs.js';
import { groupBy, sum } from '../../../base/collections.js';
import { compareText } from '../../../base/json.js';
import { isoTime } from '../../../base/time.js';
import { type Allocation, allocationsOf } from './allocations.js';

/** Where the scheduler wants the run, and what it may be given now. */
export interface Offer {
  /** Pods at a time, by cluster. */
  readonly assigned: ReadonlyMap<string, number>;
  /** The sizes of the Job as a cluster would get it. Undefined if it may not be given a share now. */
  readonly sizesFor: (cluster: string) => Pick<Run, 'completions' | 'parallelism'> | undefined;
  readonly membershipOf: (cluster: string) => string;
  /** The policy asks for a copy in each of its clusters. */
  readonly duplicates: boolean;
  /** Each cluster runs its own copy, whenever it comes, and takes over no other's. */
  readonly everyCluster: boolean;
  readonly startWithinMs: number | undefined;
  readonly now: number;
  readonly apportion: (total: number, votes: ReadonlyMap<string, number>) => Map<string, number>;
}

export interface Cut {
  readonly run: Run;
  /** Clusters that are due a share and cannot be given one yet. */
  readonly waitingFor: readonly string[];
}

/** One share to be. Without `account` it begins a copy. */
interface Due {
  readonly cluster: string;
  readonly copy: number;
  readonly account?: Allocation;
  readonly sizes?: Pick<Run, 'completions' | 'parallelism'>;
}

/** Cuts what is owed into new shares. Never more than is owed, never a share of nothing, and only for clusters that can take one. */
export function splitJob(before: Run, offer: Offer): Cut {
  if (offer.assigned.size === 0) return { run: before, waitingFor: [] };
  const run = before.divided ? before : { ...before, copies: copiesWanted(before, offer) };
  const dues = run.divided ? divideRest(run, offer) : homeCopies(run, offer);

  const earlier = groupBy(run.shares, ({ cluster }) => cluster);
  const shares = [...run.shares];
  const waitingFor: string[] = [];
  for (const { cluster, copy, account, sizes } of dues.sort((a, b) => compareText(a.cluster, b.cluster))) {
    // A run has its time to start from when it was first seen, and a remainder from when it is placed.
    const resumes = account !== undefined && account.shares.length > 0;
    const from = resumes || offer.everyCluster ? offer.now : run.createdAt;
    const deadline = offer.startWithinMs === undefined ? undefined : from + offer.startWithinMs;
    const late = deadline !== undefined && offer.now >= deadline;
    const rendered = offer.sizesFor(cluster);
    if (!rendered && !late) {
      waitingFor.push(cluster);
      continue;
    }
    const { completions, parallelism } = sizes ?? rendered ?? run;
    shares.push({
      cluster,
      membershipId: offer.membershipOf(cluster),
      ordinal: Math.max(-1, ...(earlier.get(cluster) ?? []).map(({ ordinal }) => ordinal)) + 1,
      copy,
      completions,
      parallelism,
      backoffLimit: account && account.retries < run.backoffLimit ? account.retries : undefined,
      startBy: deadline === undefined ? undefined : isoTime(deadline),
      state: late ? 'Expired' : completions === 0 ? 'Complete' : 'Published',
    });
  }
  return { run: { ...run, shares }, waitingFor };
}

function divideRest(run: Run, { assigned, sizesFor, apportion }: Offer): Due[] {
  const [account] = allocationsOf(run);
  if (!account || account.remaining === 0) return [];
  const able = new Map(
    [...assigned].filter(([cluster]) => sizesFor(cluster)).map(([cluster, pods]) => [cluster, Math.max(1, pods)]),
  );
  if (able.size === 0) {
    return [...assigned.keys()]
      .slice(0, 1)
      .map((cluster) => ({ cluster, copy: 0, account, sizes: { completions: account.remaining, parallelism: 1 } }));
  }
  if (run.whole) return [...apportion(1, able).keys()].map((cluster) => ({ cluster, copy: 0, account }));

  const active = groupBy(run.shares.filter(isActive), ({ cluster }) => cluster);
  const busy = (shares: readonly Share[] = []): number => sum(shares.map(({ parallelism }) => parallelism));
  const spare = new Map([...able].map(([cluster, pods]) => [cluster, Math.max(0, pods - busy(active.get(cluster)))]));
  // Nothing is placed while the run is at its parallelism. The end of an active share makes room.
  const seats = apportion(
    Math.min(account.remaining, run.parallelism - busy([...active.values()].flat())),
    sum(spare.values()) > 0 ? spare : able,
  );
  const completions = apportion(account.remaining, seats);
  return [...seats].map(([cluster, parallelism]) => ({
    cluster,
    copy: 0,
    account,
    sizes: { completions: completions.get(cluster) ?? 0, parallelism },
  }));
}

/** A policy that has stopped duplicating adds no copies, and nor does a run whose history is in doubt. */
function copiesWanted(run: Run, { assigned, duplicates, everyCluster }: Offer): number {
  const accounts = allocationsOf(run);
  if (run.sealed && everyCluster)
    return accounts.filter((account) => account.remaining === 0 || assigned.has(homeOf(account))).length;
  if (run.sealed || !duplicates) return Math.min(assigned.size, Math.max(1, accounts.length));
  if (!everyCluster) return assigned.size;
  const settled = accounts.filter(({ remaining: owed }) => owed === 0).map(homeOf);
  return new Set([...settled, ...assigned.keys()]).size;
}

const homeOf = ({ shares }: Allocation): string => shares.at(-1)?.cluster ?? '';

/**
 * A cluster that enters the placement as another leaves takes over that one's copy, and gets only what is left of it.
 * So moving a duplicated Job from one cluster to another repeats nothing.
 */
function homeCopies(run: Run, { assigned, sizesFor, everyCluster }: Offer): Due[] {
  const accounts = allocationsOf(run);
  const homes = new Set(accounts.filter(({ remaining: owed }) => owed === 0).map(homeOf));
  const owing = accounts.filter(({ remaining: owed }) => owed > 0);
  // Several copies may have had the same last home, or none.
  const homeless = new Map(owing.map((account) => [homeOf(account), account]));
  const readiness = (cluster: string): number =>
    2 * Number(homeless.has(cluster)) + Number(sizesFor(cluster) !== undefined);
  const vacant = [...assigned.keys()]
    .filter((cluster) => !homes.has(cluster))
    .sort((a, b) => readiness(b) - readiness(a));
  const needed = run.copies - (accounts.length - owing.length);

  const returning = new Set(vacant.map((cluster) => homeless.get(cluster)));
  const spare = everyCluster ? [] : owing.filter((account) => !returning.has(account));
  let nextCopy = accounts.reduce((highest, { copy }) => Math.max(highest, copy + 1), 0);
  return vacant.slice(0, Math.max(0, needed)).flatMap((cluster): Due[] => {
    const account = homeless.get(cluster) ?? spare.shift();
    if (!account) return run.sealed ? [] : [{ cluster, copy: nextCopy++ }];
    const sizes = run.whole
      ? undefined
      : { completions: account.remaining, parallelism: Math.min(run.parallelism, account.remaining) };
    return [{ cluster, copy: account.copy, account, sizes }];
  });
}

/**
 * Passes a raised `parallelism` on to the active shares. A lowered one binds only later shares: Kubernetes would stop
 * pods to meet it, and does not count one that succeeds at that moment.
 */
export function resize(run: Run, parallelism: number, apportion: Offer['apportion']): Run {
  const more = parallelism - run.parallelism;
  const growing = run.shares.filter((share) => isActive(share) && !share.withdraw);
  if (more <= 0 || growing.length === 0) return { ...run, parallelism };
  const room = Math.min(more, parallelism - sum(run.shares.filter(isActive).map((share) => share.parallelism)));
  const parts = apportion(room, new Map(growing.map((share, index) => [String(index), share.parallelism])));
  const grown = new Map(growing.map((share, index) => [share, run.divided ? (parts.get(String(index)) ?? 0) : more]));
  return {
    ...run,
    parallelism,
    shares: run.shares.map((share) => ({ ...share, parallelism: share.parallelism + (grown.get(share) ?? 0) })),
  };
}
