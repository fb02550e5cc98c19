import { type Amounts, formatAmounts } from '../../../api/kubernetes/quantity.js';
import type { ClusterStatus } from '../../../api/source/cluster.js';
import { type Usage, amountsOf } from './measure.js';

type ResourceSummary = NonNullable<ClusterStatus['resourceSummary']>;

/** One resource, in milli-units. */
interface Figures {
  readonly allocatable: bigint;
  readonly allocated: bigint;
  readonly allocating: bigint;
}

/**
 * In a cluster with room for up to 500 pods (given in milli-units), newly reported usage is exact, not rounded up. The
 * limit is on pod capacity, not on the number of pods, so that pod churn cannot move a cluster across it.
 */
const SMALL_CLUSTER_PODS = 500n * 1000n;
/** A reported figure may understate the free capacity by up to 1/16 of what is free. */
const PARTS_OF_FREE = 16n;
/**
 * In a large cluster, free capacity may be understated by 1/64 of the allocatable total if that is more, so that a
 * nearly full cluster does not report each new pod.
 */
const PARTS_OF_WHOLE = 64n;

const usedIn = ({ allocated, allocating }: Figures): bigint => allocated + allocating;
const freeIn = (figures: Figures): bigint => figures.allocatable - usedIn(figures);
const max = (a: bigint, b: bigint): bigint => (a > b ? a : b);
const min = (a: bigint, b: bigint): bigint => (a < b ? a : b);
const distance = (a: bigint, b: bigint): bigint => max(a - b, b - a);

/**
 * The figures to report. Each change costs a git push, so the last figures are kept while they are close enough. They
 * never show more free capacity than there is.
 */
export function summarize(usage: Usage, last: ResourceSummary | undefined): ResourceSummary {
  const shown: Usage = {
    allocatable: amountsOf(last?.allocatable),
    allocated: amountsOf(last?.allocated),
    allocating: amountsOf(last?.allocating),
  };
  const isLarge = (usage.allocatable.get('pods') ?? 0n) > SMALL_CLUSTER_PODS;
  const allocated: Amounts = new Map();
  const allocating: Amounts = new Map();
  for (const name of usage.allocatable.keys()) {
    const exact = figuresOf(usage, name);
    const slack = max(freeIn(exact) / PARTS_OF_FREE, isLarge ? exact.allocatable / PARTS_OF_WHOLE : 0n);
    let figures = figuresOf(shown, name);
    if (!stillHolds(figures, exact, slack)) figures = isLarge ? padded(exact, slack, name) : exact;
    if (figures.allocated > 0n) allocated.set(name, figures.allocated);
    if (figures.allocating > 0n) allocating.set(name, figures.allocating);
  }
  return {
    allocatable: formatAmounts(usage.allocatable),
    allocated: formatAmounts(allocated),
    allocating: formatAmounts(allocating),
  };
}

function figuresOf({ allocatable, allocated, allocating }: Usage, name: string): Figures {
  return {
    allocatable: allocatable.get(name) ?? 0n,
    allocated: allocated.get(name) ?? 0n,
    allocating: allocating.get(name) ?? 0n,
  };
}

function stillHolds(shown: Figures, exact: Figures, slack: bigint): boolean {
  if (shown.allocatable !== exact.allocatable) return false;
  const hidden = freeIn(exact) - freeIn(shown);
  const queueError = distance(shown.allocating, exact.allocating);
  if (freeIn(shown) > 0n || freeIn(exact) > 0n) return hidden >= 0n && max(hidden, queueError) <= slack;
  // Both figures say that the cluster is full, so scheduling does not depend on them. Keep the reported figures while
  // they are off by at most a quarter of the real usage.
  return max(distance(hidden, 0n), queueError) <= usedIn(exact) / 4n;
}

/**
 * Rounds the usage up to about the middle of the allowed error, so that it can rise or fall a little without a new
 * report.
 */
function padded(exact: Figures, slack: bigint, name: string): Figures {
  const unit = name === 'cpu' ? 1n : 1000n;
  const reach = min(slack, usedIn(exact)) / unit;
  if (reach < 2n) return exact;
  let step = unit;
  while (step * 4n <= reach * unit) step *= 2n;
  const used = ((usedIn(exact) + (reach / 4n) * unit + step - 1n) / step) * step;
  return { ...exact, allocated: used - exact.allocating };
}
