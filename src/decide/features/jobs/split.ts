import type { Member } from '../../../api/ledger/ledger.js';
import { type Run, type Share, isActive } from '../../../api/protocol/jobs.js';
import { groupBy, sum } from '../../../base/collections.js';
import { compareText } from '../../../base/json.js';
import { isoTime } from '../../../base/time.js';
import { type TieBreak, webster } from '../../../scheduler/webster.js';
import { type Allocation, allocationsOf } from './allocations.js';

/** Where the scheduler wants a run, and what each cluster can be given now. */
export interface SplitOptions {
  /** By cluster: how many pods should run there at a time. */
  readonly assigned: ReadonlyMap<string, number>;
  /** The Job's sizes after the cluster's overrides. Undefined if the cluster cannot be given a share now. */
  readonly sizesFor: (cluster: string) => ShareSizes | undefined;
  readonly members: ReadonlyMap<string, Member>;
  /** The policy asks for a whole copy of the Job in each of its clusters. */
  readonly duplicates: boolean;
  /** Each cluster runs its own copy whenever it joins, and never takes over the copy of another cluster. */
  readonly everyCluster: boolean;
  readonly startWithinMs: number | undefined;
  readonly now: number;
  readonly tieBreak: TieBreak;
}

type ShareSizes = Pick<Run, 'completions' | 'parallelism'>;

/** A share that a cluster should get. */
interface PlannedShare {
  readonly cluster: string;
  readonly copy: number;
  /** The copy whose remaining work the share takes on. Without it, the share begins a new copy. */
  readonly allocation?: Allocation;
  /** Without these, the share is the whole Job. */
  readonly sizes?: ShareSizes;
}

/**
 * Gives a run's remaining work to the assigned clusters as new shares, and never more work than remains. `waitingFor`
 * are the clusters that are due a share and cannot be given one yet.
 */
export function splitJob(before: Run, options: SplitOptions): { run: Run; waitingFor: readonly string[] } {
  if (options.assigned.size === 0) return { run: before, waitingFor: [] };
  const run = before.divided ? before : { ...before, copies: copiesWanted(before, options) };
  const planned = run.divided ? divideRemaining(run, options) : assignCopies(run, options);

  const earlier = groupBy(run.shares, ({ cluster }) => cluster);
  const shares = [...run.shares];
  const waitingFor: string[] = [];
  for (const plan of planned.sort((a, b) => compareText(a.cluster, b.cluster))) {
    const ordinal = Math.max(-1, ...(earlier.get(plan.cluster) ?? []).map((share) => share.ordinal)) + 1;
    const share = newShare(plan, ordinal, run, options);
    if (share) shares.push(share);
    else waitingFor.push(plan.cluster);
  }
  return { run: { ...run, shares }, waitingFor };
}

/** Returns undefined if the cluster cannot take the share yet, and the share's start deadline has not passed. */
function newShare(plan: PlannedShare, ordinal: number, run: Run, options: SplitOptions): Share | undefined {
  const { cluster, copy, allocation } = plan;
  const deadline = startDeadline(plan, run, options);
  const isLate = deadline !== undefined && options.now >= deadline;
  const rendered = options.sizesFor(cluster);
  if (!rendered && !isLate) return undefined;
  const { completions, parallelism } = plan.sizes ?? rendered ?? run;
  return {
    cluster,
    membershipId: options.members.get(cluster)?.membershipId ?? '',
    ordinal,
    copy,
    completions,
    parallelism,
    backoffLimit: allocation && allocation.retries < run.backoffLimit ? allocation.retries : undefined,
    startBy: deadline === undefined ? undefined : isoTime(deadline),
    state: isLate ? 'Expired' : completions === 0 ? 'Complete' : 'Published',
  };
}

/**
 * The time by which a share must start, if the Job has the start-within annotation. The allowed delay counts from when
 * the hub first saw the run. It counts from now for work that is handed over, and for an `EveryCluster` Job, whose
 * clusters may join at any time.
 */
function startDeadline({ allocation }: PlannedShare, run: Run, options: SplitOptions): number | undefined {
  if (options.startWithinMs === undefined) return undefined;
  const isHandedOver = allocation !== undefined && allocation.shares.length > 0;
  return (isHandedOver || options.everyCluster ? options.now : run.createdAt) + options.startWithinMs;
}

const podsOf = (shares: readonly Share[] = []): number => sum(shares.map(({ parallelism }) => parallelism));

/** Divides the remaining completions of a divided run among the clusters that can take a share. */
function divideRemaining(run: Run, { assigned, sizesFor, tieBreak }: SplitOptions): PlannedShare[] {
  const [allocation] = allocationsOf(run);
  if (!allocation || allocation.remaining === 0) return [];
  const planned = (cluster: string, sizes?: ShareSizes): PlannedShare => ({ cluster, copy: 0, allocation, sizes });
  const ready = new Map(
    [...assigned].filter(([cluster]) => sizesFor(cluster)).map(([cluster, pods]) => [cluster, Math.max(1, pods)]),
  );
  // If no cluster is ready, plan all the work for one of them, so that it shows as waiting and can expire.
  if (ready.size === 0) {
    const sizes = { completions: allocation.remaining, parallelism: 1 };
    return [...assigned.keys()].slice(0, 1).map((cluster) => planned(cluster, sizes));
  }
  if (run.whole) return [...webster(1, ready, tieBreak).keys()].map((cluster) => planned(cluster));

  const active = run.shares.filter(isActive);
  const activeOn = groupBy(active, ({ cluster }) => cluster);
  const free = new Map(
    [...ready].map(([cluster, pods]) => [cluster, Math.max(0, pods - podsOf(activeOn.get(cluster)))]),
  );
  // The Job's `parallelism` limits its pods across the whole fleet, so new shares get only the pods that active shares
  // do not use. If that is none, no share is planned, and the remaining completions wait until an active share ends.
  const newPods = Math.min(allocation.remaining, run.parallelism - podsOf(active));
  const parallelisms = webster(newPods, sum(free.values()) > 0 ? free : ready, tieBreak);
  const completions = webster(allocation.remaining, parallelisms, tieBreak);
  return [...parallelisms].map(([cluster, parallelism]) =>
    planned(cluster, { completions: completions.get(cluster) ?? 0, parallelism }),
  );
}

/**
 * How many full copies of the Job a duplicated run should have. The number never grows after the policy has stopped
 * duplicating, or after the run was rebuilt from a lost ledger (`sealed`).
 */
function copiesWanted(run: Run, { assigned, duplicates, everyCluster }: SplitOptions): number {
  const allocations = allocationsOf(run);
  if (run.sealed && everyCluster)
    return allocations.filter((each) => each.remaining === 0 || assigned.has(lastClusterOf(each))).length;
  if (run.sealed || !duplicates) return Math.min(assigned.size, Math.max(1, allocations.length));
  if (!everyCluster) return assigned.size;
  const covered = allocations.filter(({ remaining }) => remaining === 0).map(lastClusterOf);
  return new Set([...covered, ...assigned.keys()]).size;
}

const lastClusterOf = ({ shares }: Allocation): string => shares.at(-1)?.cluster ?? '';

/**
 * Finds a cluster for each copy of a duplicated run. A cluster that enters the placement as another leaves takes over
 * that cluster's copy, and gets only the work that remains of it. So moving a duplicated Job repeats nothing.
 */
function assignCopies(run: Run, { assigned, sizesFor, everyCluster }: SplitOptions): PlannedShare[] {
  const allocations = allocationsOf(run);
  const occupied = new Set(allocations.filter(({ remaining }) => remaining === 0).map(lastClusterOf));
  const unfinished = allocations.filter(({ remaining }) => remaining > 0);
  // An unfinished copy continues on the cluster that had it last, if that cluster is still assigned. If several copies
  // were last on the same cluster, the map keeps one, and the others end up in `displaced` to go elsewhere.
  const unfinishedOn = new Map(unfinished.map((allocation) => [lastClusterOf(allocation), allocation]));
  const preference = (cluster: string): number =>
    2 * Number(unfinishedOn.has(cluster)) + Number(sizesFor(cluster) !== undefined);
  const vacant = [...assigned.keys()]
    .filter((cluster) => !occupied.has(cluster))
    .sort((a, b) => preference(b) - preference(a));
  const needed = run.copies - (allocations.length - unfinished.length);

  const returning = new Set(vacant.map((cluster) => unfinishedOn.get(cluster)));
  const displaced = everyCluster ? [] : unfinished.filter((allocation) => !returning.has(allocation));
  let nextCopy = allocations.reduce((highest, { copy }) => Math.max(highest, copy + 1), 0);
  return vacant.slice(0, Math.max(0, needed)).flatMap((cluster): PlannedShare[] => {
    const allocation = unfinishedOn.get(cluster) ?? displaced.shift();
    if (!allocation) return run.sealed ? [] : [{ cluster, copy: nextCopy++ }];
    const { copy, remaining } = allocation;
    const sizes = run.whole ? undefined : { completions: remaining, parallelism: Math.min(run.parallelism, remaining) };
    return [{ cluster, copy, allocation, sizes }];
  });
}

/**
 * Passes a raised `parallelism` on to the active shares. A lowered one applies only to later shares: Kubernetes would
 * stop pods to meet it, and does not count a pod that succeeds at that moment.
 */
export function resize(run: Run, parallelism: number, tieBreak: TieBreak): Run {
  const more = parallelism - run.parallelism;
  const growing = run.shares.filter((share) => isActive(share) && !share.withdraw);
  if (more <= 0 || growing.length === 0) return { ...run, parallelism };
  const room = Math.min(more, parallelism - podsOf(run.shares.filter(isActive)));
  const parts = webster(room, new Map(growing.map((share, index) => [String(index), share.parallelism])), tieBreak);
  const grown = new Map(growing.map((share, index) => [share, run.divided ? (parts.get(String(index)) ?? 0) : more]));
  return {
    ...run,
    parallelism,
    shares: run.shares.map((share) => ({ ...share, parallelism: share.parallelism + (grown.get(share) ?? 0) })),
  };
}
