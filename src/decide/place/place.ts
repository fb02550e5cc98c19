import type { ResourceKey } from '../../api/kubernetes/identity.js';
import type { Binding } from '../../api/ledger/ledger.js';
import { earliest } from '../../base/collections.js';
import { sameJson } from '../../base/json.js';
import type { PassContext } from '../model/context.js';
import type { ResourcePlacement } from '../model/placement.js';
import type { StageResult } from '../model/stage.js';
import { SizeBudget, storedBytes } from '../render/size-budget.js';
import { claimTemplates } from './claims.js';
import { attachDependencies } from './dependencies.js';
import { bindingOf } from './desired.js';
import type { SchedulingRound } from './round.js';
import { type PlacementRules, lifecycleOf } from './rules.js';
import { scheduleAll } from './scheduling.js';

const MAX_ROUNDS = 5;

export interface Placed {
  /** One for each template, in the order in which they were scheduled. */
  readonly placements: ReadonlyMap<ResourceKey, ResourcePlacement>;
  /** False if schedules were still changing in the last round that is allowed. */
  readonly isPlacementStable: boolean;
  /** How many new evictions were put to the fleet's eviction rate limit in all rounds, whether allowed or not. */
  readonly evictionRequests: number;
}

/**
 * Decides where each template runs and with which Works: claim, schedule, render, then add dependencies. A resource
 * that found no room, or that has a workload affinity, may get another result once later resources have moved. So the
 * first three steps are repeated until the schedules stop changing.
 */
export function place(
  context: PassContext,
  rules: PlacementRules,
  rebalanced: ReadonlySet<ResourceKey>,
): StageResult<Placed> {
  let round: SchedulingRound = { previous: context.ledger.bindings, rebalanced, evictionRequests: 0 };
  for (let count = 1; ; count++) {
    const claimed = claimTemplates(context.source, rules, round.previous);
    const { scheduled, evictionRequests } = scheduleAll(claimed, round, context, rules);
    const renderContext = { ...context, sizes: sizeBudgetFor(context, rules) };
    const rendered = scheduled.map((each) => lifecycleOf(each.resource, rules).render(each, renderContext));
    const isPlacementStable = isStable(rendered, round.previous);
    if (isPlacementStable || count === MAX_ROUNDS) {
      const all = attachDependencies(rendered, renderContext);
      const placements = new Map(all.map((placement) => [placement.key, placement]));
      const wakeAt = earliest(all.map((placement) => placement.wakeAt));
      return { value: { placements, isPlacementStable, evictionRequests }, wakeAt };
    }
    const previous = new Map(rendered.map((placement) => [placement.key, bindingOf(placement)]));
    round = { previous, rebalanced: new Set(), evictionRequests };
  }
}

function sizeBudgetFor({ ledger, fleet }: PassContext, rules: PlacementRules): SizeBudget {
  const sizeOf = ({ resource, released }: Binding): number =>
    storedBytes({ resource, hasWorkPerCluster: lifecycleOf(resource, rules).hasWorkPerCluster }, released, fleet);
  return SizeBudget.of(ledger.bindings, sizeOf);
}

function isStable(placements: readonly ResourcePlacement[], previous: SchedulingRound['previous']): boolean {
  const dependsOnOthers = ({ schedule, claim }: ResourcePlacement): boolean =>
    (schedule !== undefined && schedule.reason !== 'Success') || claim?.spec.placement.workloadAffinity !== undefined;
  const isUnchanged = ({ key, schedule }: ResourcePlacement): boolean =>
    sameJson(schedule, previous.get(key)?.schedule);
  return !placements.some(dependsOnOthers) || placements.every(isUnchanged);
}
