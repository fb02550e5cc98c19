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

/** Up to this many pod slots, a figure is exact when it is written. Unlike the number of pods, churn cannot cross it. */
const SMALL_CLUSTER_PODS = 500n * 1000n;
/** A figure may hide one part in this many of the free room. */
const PARTS_OF_FREE = 16n;
/** In a large cluster it may hide one part in this many of the whole, so that a nearly full one is quiet too. */
const PARTS_OF_WHOLE = 64n;

const usedIn = ({ allocated, allocating }: Figures): bigint => allocated + allocating;
const freeIn = (figures: Figures): bigint => figures.allocatable - usedIn(figures);
const max = (a: bigint, b: bigint): bigint => (a > b ? a : b);
const min = (a: bigint, b: bigint): bigint => (a < b ? a : b);
const distance = (a: bigint, b: bigint): bigint => max(a - b, b - a);

/** What to report, given what was reported last. It never shows more free room than there is. */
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
  // Both say "full". The length of the queue is then only for people to read.
  return max(distance(hidden, 0n), queueError) <= usedIn(exact) / 4n;
}

/** Rounds use up to a step in the middle of the slack, which leaves churn some room in both directions. */
function padded(exact: Figures, slack: bigint, name: string): Figures {
  const unit = name === 'cpu' ? 1n : 1000n;
  const reach = min(slack, usedIn(exact)) / unit;
  if (reach < 2n) return exact;
  let step = unit;
  while (step * 4n <= reach * unit) step *= 2n;
  const used = ((usedIn(exact) + (reach / 4n) * unit + step - 1n) / step) * step;
  return { ...exact, allocated: used - exact.allocating };
}
