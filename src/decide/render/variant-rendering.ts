import { type Diagnostic, errorAt, messageOf } from '../../api/diagnostics.js';
import { isSkippedHook, unsupportedHookOf } from '../../api/kubernetes/foreign-hooks.js';
import { type Manifest, describeResource } from '../../api/kubernetes/identity.js';
import { keepMarkOf } from '../../api/kubernetes/keep-marks.js';
import { OBJECT_LIMITS, type ObjectSize, measureObject } from '../../api/kubernetes/object-limits.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import type { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Assignment } from '../../api/ledger/ledger.js';
import type { Work, WorkFile } from '../../api/protocol/work.js';
import type { AppliedOverride } from '../../api/source/override.js';
import { describePolicy } from '../../api/source/policy.js';
import type { Source, Variant } from '../../api/source/source.js';
import { SweptCache, concatenated, ensure } from '../../base/collections.js';
import { digestCached } from '../../base/json.js';
import { type Overridden, type OverrideFailure, applyRules, pruneOverridden } from '../../overrides/apply.js';
import { type MatchedRule, OverrideIndex } from '../../overrides/selection.js';
import { encodeWork } from '../../state/work-file.js';
import type { PlacementContext, RenderedGroup, ResourcePlacement } from '../model/placement.js';
import { withoutKeyless } from './sealable.js';
import { Meter, roomOf } from './size-budget.js';

export type WorkOptions = Pick<Work, 'conflictResolution' | 'preserveOnDeletion'>;

export interface VariantOrder extends Assignment {
  readonly draft: ResourcePlacement;
  readonly variant: Variant;
  /** The count of replicas is to be written into it. */
  readonly divided: boolean;
  readonly options: WorkOptions;
  /** The most bytes that its different Works may take. */
  readonly room: number;
}

/** What the overrides made of a variant, and its Work once that has been asked for. */
type Outcome = Overridden & { work?: WorkFile; size?: ObjectSize };

interface Answer {
  /** Absent if rendering was given up for lack of room. */
  pieces?: readonly RenderedGroup[];
  /** The room that it needs or, without `pieces`, is known to need at least. */
  bytes: number;
}

/** What has been made of one variant, with one count of replicas and one set of options. */
export class VariantCache {
  /** By the digests of the treatments that led to them. */
  outcomes = new SweptCache<Outcome>();
  /** Whole answers. While they are all that is asked for, the outcomes behind them stay too, for when a cluster joins. */
  readonly answers = new SweptCache<Answer>();
  hasRendered = false;

  sweep(): void {
    if (!this.hasRendered) return;
    this.hasRendered = false;
    this.outcomes.sweep();
    this.answers.sweep();
  }
}

const sizeOf = (outcome: Outcome & { manifest: Manifest }): ObjectSize =>
  (outcome.size ??= measureObject(outcome.manifest));

/** A variant on its way to the Work of some clusters. */
interface Stage {
  readonly clusters: ClusterSet;
  readonly key: string;
  readonly outcome: Outcome;
  readonly steps: readonly MatchedRule[];
}

const indexes = new WeakMap<PlacementContext['fleet'], WeakMap<Source['overrides'], OverrideIndex>>();

function indexOf({ source: { overrides }, fleet }: PlacementContext): OverrideIndex {
  const ofFleet = ensure(indexes, fleet, () => new WeakMap<Source['overrides'], OverrideIndex>());
  return ensure(ofFleet, overrides, () => new OverrideIndex(overrides, fleet));
}

/** One piece for each distinct outcome among the clusters. Undefined if they need more room than the order has. */
export function renderVariant(order: VariantOrder, context: PlacementContext): readonly RenderedGroup[] | undefined {
  const { draft, variant, clusters, replicas, options } = order;
  const { location, manifest } = variant;
  const index = indexOf(context);
  // As in Karmada, a FederatedResourceQuota alone says what its ResourceQuotas hold.
  const exempt = draft.template.direct === true && manifest.kind === 'ResourceQuota';
  try {
    const revision = revisionOf(order, context);
    const memo = context.memo.variants.get(
      `${revision.key} ${options.conflictResolution} ${options.preserveOnDeletion}`,
      () => new VariantCache(),
    );
    const question = [clusters.id, replicas, exempt, index.digest, location.line, location.file];
    const answer = memo.answers.get(question.join(' '), () => ({ bytes: 0 }));
    if (!answer.pieces && answer.bytes <= order.room) {
      memo.hasRendered = true;
      const outcome = memo.outcomes.get('', () => ({ manifest: revision.make() }));
      const scopes = exempt ? [] : [...new Set(['', manifest.metadata.namespace ?? ''])];
      const meter = new Meter(order.room);
      let stages: Stage[] = [{ clusters, key: '', outcome, steps: [] }];
      for (const scope of scopes.filter((each) => index.scopes.has(each))) {
        meter.restart();
        stages = concatenated(stages, (stage) => override(stage, scope, index, memo, meter));
      }
      meter.restart();
      const pieces = concatenated(stages, (stage) => (meter.isOver ? [] : [pieceOf(stage, order, meter)]));
      Object.assign(answer, { pieces: meter.isOver ? undefined : pieces, bytes: meter.peak });
      if (meter.isOver) memo.outcomes = new SweptCache();
    }
    return answer.pieces && answer.bytes <= order.room ? withoutKeyless(answer.pieces, location, context) : undefined;
  } catch (error) {
    const message = `${describeResource(draft.resource)}: ${messageOf(error)}`;
    return [{ clusters, replicas, error: errorAt(location, 'RenderFailed', message) }];
  }
}

/** The variant with its share of the replicas, and a key for all that this depends on. */
function revisionOf(
  { variant: { manifest, digest }, replicas, divided }: VariantOrder,
  { source, interpreter }: PlacementContext,
): { key: string; make: () => Manifest } {
  if (!divided || replicas === undefined) return { key: digest, make: () => manifest };
  const make = (): Manifest => interpreter.reviseReplicas(manifest, replicas);
  // A script that reads the clock, through `os`, may answer differently each time.
  if (source.rules.some(({ kind, script }) => kind === manifest.kind && /\bos\b/.test(script))) {
    const revised = make();
    return { key: digestCached(revised), make: () => revised };
  }
  return { key: `${digest}*${replicas}*${digestCached(source.rules)}`, make };
}

/** Applies the override policies of one namespace, or with '' the cluster-scoped ones, to the object as it is by now. */
function override(stage: Stage, scope: string, index: OverrideIndex, memo: VariantCache, meter: Meter): Stage[] {
  if ('failure' in stage.outcome) return [stage];
  const { manifest } = stage.outcome;
  return index.groupClusters(manifest, scope, stage.clusters).map(({ clusters, steps, digest }) => {
    if (steps.length === 0 || meter.isOver) return { ...stage, clusters };
    const key = stage.key ? `${stage.key}+${digest}` : digest;
    const outcome = memo.outcomes.get(key, () => applyRules(manifest, steps));
    if ('manifest' in outcome) {
      const { bytes, excess } = sizeOf(outcome);
      // An object past a limit of its own is never written out, and should fail for that cause.
      meter.add(outcome.manifest, excess ? OBJECT_LIMITS.contentBytes : bytes);
    }
    const taken = 'failure' in outcome ? steps.slice(0, outcome.failure.step + 1) : steps;
    return { clusters, key, outcome, steps: stage.steps.length > 0 ? [...stage.steps, ...taken] : taken };
  });
}

const records = new WeakMap<readonly MatchedRule[], AppliedOverride[]>();

function pieceOf(
  { clusters, outcome, steps }: Stage,
  { draft, variant, replicas, options }: VariantOrder,
  meter: Meter,
): RenderedGroup {
  const overrides = steps.length > 0 ? ensure(records, steps, () => steps.map(recordOf)) : undefined;
  if ('failure' in outcome)
    return { clusters, replicas, overrides, error: describeFailure(draft, clusters, steps, outcome.failure) };
  const { excess } = sizeOf(outcome);
  if (excess) {
    const message = `${describeResource(draft.resource)} ${excess}.`;
    return { clusters, replicas, overrides, error: errorAt(variant.location, 'ObjectTooLarge', message) };
  }
  const hook = overrides && !isSkippedHook(variant.manifest) ? unsupportedHookOf(outcome.manifest) : undefined;
  if (hook?.isSkipped) {
    const message = `${describeResource(draft.resource)} is not applied on ${clusters.toString()}: an override annotates it ${hook.annotation}: ${hook.events.join(',')}. Take that out of the override. To keep it off a cluster, exclude the cluster in its policy.`;
    return { clusters, replicas, overrides, error: errorAt(variant.location, 'HookNotRun', message) };
  }
  outcome.work ??= encodeWork(workOf(overrides ? pruneOverridden(outcome.manifest) : outcome.manifest, options));
  meter.add(outcome.work, roomOf(outcome.work));
  return { clusters, replicas, overrides, work: outcome.work };
}

function workOf(manifest: Manifest, options: WorkOptions): Work {
  const annotated = manifest.metadata.annotations?.[ANNOTATIONS.conflictResolution];
  const conflictResolution =
    annotated === 'overwrite' ? 'Overwrite' : annotated === 'abort' ? 'Abort' : options.conflictResolution;
  const kept = keepMarkOf(manifest) !== undefined;
  return { manifest, conflictResolution, preserveOnDeletion: options.preserveOnDeletion || kept, suspended: false };
}

function recordOf({ policy: { namespace, name }, index, rule }: MatchedRule): AppliedOverride {
  return { policy: { namespace, name }, rule: index, ...rule.location };
}

/** The last step is the one that failed. The message has the place too, since status shows it without the diagnostic. */
function describeFailure(
  { resource }: ResourcePlacement,
  clusters: ClusterSet,
  steps: readonly MatchedRule[],
  { entry, reason }: OverrideFailure,
): Diagnostic {
  const { policy, rule } = steps.at(-1) as MatchedRule;
  const location = { file: rule.location.file, line: rule.lines[entry] ?? rule.location.line };
  const culprit = `${entry} of ${describePolicy(policy, 'OverridePolicy')} (${location.file}:${location.line})`;
  return errorAt(
    location,
    'OverrideFailed',
    `${describeResource(resource)} on ${clusters.toString()}: ${culprit} fails: ${reason}`,
  );
}
