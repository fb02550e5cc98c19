import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import type { ResourceKey } from '../../../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { clustersOf } from '../../../api/ledger/cluster-set.js';
import type { Rollout, RolloutRecord } from '../../../api/source/rollout.js';
import type { Source } from '../../../api/source/source.js';
import { groupBy } from '../../../base/collections.js';
import { compareText, digest } from '../../../base/json.js';
import type { PassContext } from '../../model/context.js';
import { cachedPerObject } from '../../model/derived.js';
import type { DesiredBinding } from '../../model/desired-binding.js';
import type { DecisionInputs } from '../../model/inputs.js';
import type { ResourcePlacement } from '../../model/placement.js';
import { type StageEffects, type StageResult, combine } from '../../model/stage.js';
import { clusterStatuses } from './cluster-status.js';
import { heldDependencies } from './dependencies.js';
import { type RolloutProgress, advanceRollout } from './progress.js';
import { rolloutBasisOf, rolloutRevisionOf } from './revisions.js';
import { assignResources, rolloutsOf } from './selection.js';
import { StableSource } from './stable-source.js';
import type { RolloutCluster } from './updated-clusters.js';

/** An unfinished Rollout, with what its gate needs in order to keep the new revision from the other clusters. */
export interface RolloutPlan {
  readonly record: RolloutRecord;
  /** The keys of the resources that follow this Rollout. */
  readonly keys: readonly ResourceKey[];
  readonly stable: StableSource;
}

/** For the context of a gate that needs the result of `advanceRollouts`. */
export interface WithRolloutPlans {
  readonly rollouts: readonly RolloutPlan[];
}

interface AdvanceInputs {
  /**
   * Rollouts use the source in here, which is as it was committed. It lacks the Jobs that the hub generates and the
   * replica counts that CronFederatedHPAs set, so neither changes a Rollout's revision.
   */
  readonly inputs: DecisionInputs;
  readonly context: PassContext;
  readonly placements: ReadonlyMap<ResourceKey, ResourcePlacement>;
}

/** Takes each Rollout as far as the clusters' reports allow. The value lists the Rollouts that are not complete. */
export function advanceRollouts(
  inputs: DecisionInputs,
  context: PassContext,
  placements: ReadonlyMap<ResourceKey, ResourcePlacement>,
  desired: readonly DesiredBinding[],
): StageResult<RolloutPlan[]> {
  const { source, pastSources, offline } = inputs;
  const { resourcesOf, diagnostics } = assignResources(source, desired);
  const rollouts = new Map<string, RolloutRecord>();
  const plans: RolloutPlan[] = [];
  const effects: StageEffects[] = [{ records: { rollouts }, diagnostics }];
  // Offline, no cluster will ever report. So no Rollout holds anything, and the output shows the final state.
  for (const rollout of offline ? [] : source.rollouts) {
    const resources = resourcesOf.get(rollout) ?? [];
    const { record, wakeAt } = advanceOne(rollout, resources, { inputs, context, placements });
    rollouts.set(rollout.name, record);
    effects.push({ wakeAt, diagnostics: record.state === 'Halted' ? [haltWarning(rollout, record)] : [] });
    if (record.state === 'Complete') continue;
    const stable = new StableSource(pastSources?.get(record.stable?.tree ?? ''), context, placements);
    plans.push({ record, keys: resources.map(({ key }) => key), stable });
  }
  // A Rollout's progress depends on the released Works, which the gates are about to change.
  return { value: plans, ...combine([...effects, { rerun: plans.length > 0 }]) };
}

function haltWarning({ name, location }: Rollout, { stageName, message }: RolloutRecord): Diagnostic {
  return warningAt(location, 'RolloutHalted', `Rollout ${name} has halted at stage ${stageName}. ${message}.`);
}

function advanceOne(rollout: Rollout, resources: readonly DesiredBinding[], given: AdvanceInputs): RolloutProgress {
  const { inputs, context } = given;
  const { ledger, source, pin, now } = inputs;
  const last = ledger.rollouts.get(rollout.name);
  // The resources of a Chart that cannot be rendered are frozen. They would look up to date and complete the Rollout.
  if (last && source.unavailableCharts) return { record: last };
  // A recovery gives every cluster a new membership, and `context.reports` leaves out reports from old memberships.
  // Right after a recovery those are the only evidence of progress, so use the unfiltered reports.
  const reports = last?.recoveredAt === undefined ? context.reports : inputs.reports;
  const { revision: rendered, basis } = currentRevision(rollout, resources, given);
  const stable = stableRevision(rollout, last, inputs);
  const revision = [last, stable].find((each) => basis !== undefined && each?.basis === basis)?.revision ?? rendered;
  const clusters = rolloutClusters(rollout, resources, { ...context, reports });
  const dependencies = heldDependencies(resources, ledger);
  return advanceRollout(rollout, { revision, basis, tree: pin?.tree, last, stable, dependencies, now }, clusters);
}

function rolloutClusters(
  rollout: Rollout,
  resources: readonly DesiredBinding[],
  context: PassContext,
): RolloutCluster[] {
  const { fleet, ledger, members, reports } = context;
  const targets = rollout.stages.map(({ targetCluster }) => fleet.matching(targetCluster));
  const admitted = clustersOf(ledger.rollouts.get(rollout.name)?.admitted ?? []);
  return [...clusterStatuses(resources, admitted, context)]
    .filter(([name]) => fleet.all.has(name))
    .sort(([a], [b]) => compareText(a, b))
    .map(([name, status]) => {
      const { liveness, annotations } = fleet.get(name);
      const stage = targets.findIndex((clusters) => clusters.has(name));
      const timeZone = annotations[ANNOTATIONS.timeZone];
      const periodMs = (members.get(name)?.heartbeatSeconds ?? 0) * 1000;
      const failureDelayMs = reports.get(name)?.pushBudget?.isSpent ? periodMs : undefined;
      const isUnconfirmed = context.unconfirmed.has(name);
      return {
        ...status,
        name,
        stage: stage < 0 ? targets.length : stage,
        liveness,
        timeZone,
        failureDelayMs,
        isUnconfirmed,
      };
    });
}

/** By Rollout. These include the hooks that no cluster has at present, whose coming and going is no new revision. */
const templatesByRollout = cachedPerObject((source: Source) =>
  groupBy(source.templates.values(), (template) => rolloutsOf(template, source)[0]),
);

function currentRevision(
  rollout: Rollout,
  resources: readonly DesiredBinding[],
  { inputs, placements }: AdvanceInputs,
): Pick<RolloutRecord, 'revision' | 'basis'> {
  const keys = resources.map(({ key }) => key);
  const templates = templatesByRollout(inputs.source).get(rollout) ?? [];
  const revision = rolloutRevisionOf(inputs.source, templates, inputs.interpreter);
  // A resource is frozen, and keeps its old Works, while no policy may act on it. An edit to it then reaches no
  // cluster. Including the frozen keys makes the revision change again when the resource is unfrozen, so that the edit
  // then still goes through the stages.
  const frozen = keys.filter((key) => {
    const placement = placements.get(key);
    return placement !== undefined && placement.frozen.size > 0 && !placement.requiredBy;
  });
  const withFrozen = (own: string): string => (frozen.length > 0 ? digest([own, frozen]) : own);
  const basis = rolloutBasisOf(inputs.source, templates, inputs.interpreter);
  return { revision: withFrozen(revision), basis: basis && withFrozen(basis) };
}

/**
 * A Rollout's last completed revision. A new Rollout has none, and uses the source of the previous decision. But if it
 * replaces an unfinished Rollout, as after a rename, it takes over that Rollout's last completed revision.
 */
function stableRevision(
  rollout: Rollout,
  last: RolloutRecord | undefined,
  inputs: DecisionInputs,
): RolloutRecord['stable'] {
  const { ledger, source, pastSources, interpreter } = inputs;
  if (last && (!last.stable || last.stable.revision !== undefined)) return last.stable;
  const replaced = [...ledger.rollouts.values()].find(
    ({ name, state }) => state !== 'Complete' && !source.rollouts.some((each) => each.name === name),
  );
  const tree = ((last ?? replaced)?.stable ?? (replaced ? undefined : ledger.source))?.tree;
  if (tree === undefined) return undefined;
  // The hub loads an earlier source only if the ledger names its git tree. So record just the tree for now. The next
  // decision has that source, and computes the revision.
  const past = pastSources?.get(tree);
  if (!past) return { tree };
  const templates = [...past.templates.values()].filter((template) => rolloutsOf(template, source)[0] === rollout);
  return {
    tree,
    revision: rolloutRevisionOf(past, templates, interpreter),
    basis: rolloutBasisOf(past, templates, interpreter),
  };
}
