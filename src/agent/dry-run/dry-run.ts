import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { compareText, stringAt } from '../../base/json.js';
import { fence } from '../../kube/fence.js';
import { workRef } from '../../state/refs.js';
import { AcceptedStamp } from '../acceptance.js';
import { describeFailure } from '../apply/failures.js';
import { type ApplyResult, duplicate, isFailure, unknownKind } from '../apply/results.js';
import { CRD, groupKindAt, inStages, removalStage } from '../apply/stages.js';
import { describeMissingBranch } from '../desired/commit-acceptor.js';
import { type DesiredObject, buildDesiredState, isServed } from '../desired/desired-state.js';
import { WorkFeed } from '../desired/work-feed.js';
import { FallbackRecords } from '../fallback/fallback-records.js';
import type { HandlerContext } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { PushedShares } from '../handlers/jobs/pushed-shares.js';
import { Inventory } from '../inventory.js';
import { scaledByListed } from '../live/autoscalers.js';
import { ClusterCache } from '../live/cluster-cache.js';
import { discoverCluster } from '../live/discovery.js';
import { KindRules } from '../live/kind-rules.js';
import { Lookups } from '../live/lookups.js';
import { recordedRemote } from '../move/repo-record.js';
import type { AgentOptions } from '../options.js';
import { blockersIn, bringsRevision, describeBlocker } from '../ordering/dependency-waits.js';
import { forEachUntil } from '../parallel.js';
import { markDropped } from '../prune/dropped-entries.js';
import { RemovalPlanner } from '../prune/removal-plan.js';
import { StatusPublisher } from '../report/publisher.js';
import { holdsSealedValues } from '../sealed/marks.js';
import type { DryRunChange, ChangePreview } from './change.js';
import { WebhookTimeouts } from './timeouts.js';

/** What the agent would do with the tip of the work branch. A dry run takes no Lease and stores nothing. */
export async function dryRun(options: AgentOptions, signal: AbortSignal): Promise<DryRunChange[]> {
  const context = await loadContext(options, signal);
  const { desiredState } = context;
  const changes = desiredState.duplicates.map((desired): DryRunChange => ({
    key: desired.workKey,
    ...failing(duplicate(desired, desiredState)),
  }));
  const isAborted = (): boolean => signal.aborted;
  const add = async (key: ResourceKey, previewing: Promise<ChangePreview | undefined>): Promise<void> => {
    const preview = await previewing.catch((error): ChangePreview => ({
      action: 'fail',
      details: [describeFailure(error, key, isSealed(key, context))],
    }));
    if (preview) changes.push({ key, ...preview });
  };

  const results = new Map<ResourceKey, ApplyResult>();
  const timeouts = new WebhookTimeouts(options.clock);
  await forEachUntil([...desiredState.objects.values()], isAborted, (desired) =>
    add(desired.key, previewApply(desired, { results, timeouts }, context, signal)),
  );
  const dropped = markDropped(context);
  for (const stage of inStages(dropped, removalStage)) {
    const planner = new RemovalPlanner(context, dropped, results);
    await forEachUntil(stage, isAborted, (key) => add(key, previewRemoval(key, planner, context)));
  }
  signal.throwIfAborted();
  return withWaits(changes, results, context).sort((a, b) => compareText(a.key, b.key));
}

/** Marks the writes that would wait for a dependency. Their errors may well be gone once that is healthy. */
function withWaits(
  changes: readonly DryRunChange[],
  results: ReadonlyMap<ResourceKey, ApplyResult>,
  context: HandlerContext,
): DryRunChange[] {
  const blockers = blockersIn(context, ({ key }) => results.get(key)?.report);
  return changes.map((change) => {
    const { key, action, details } = change;
    const desired = ['conflict', 'skip', 'wait'].includes(action) ? undefined : context.desiredState.objects.get(key);
    const blocker = desired && bringsRevision(desired, context, results.get(key)) && blockers?.of(desired);
    if (!blocker) return change;
    return { key, action: action === 'fail' ? 'wait' : action, details: [describeBlocker(key, blocker), ...details] };
  });
}

export function formatChanges(changes: readonly DryRunChange[]): string {
  const lines = changes.flatMap(({ key, action, details }) => [
    `${action.padEnd(8)} ${describeKey(key)}`,
    ...details.map((detail) => `    ${detail}`),
  ]);
  return `${lines.length > 0 ? lines.join('\n') : 'No changes.'}\n`;
}

/** The context that handlers get in a real pass, but with a client that refuses every write. */
async function loadContext(given: AgentOptions, signal: AbortSignal): Promise<HandlerContext> {
  const refuse = (): never => {
    throw new Error('The dry run tried to write, and was stopped. This is a bug in gitmada.');
  };
  const kube = fence(given.kube, refuse, signal);
  const records = await FallbackRecords.open(kube, given);
  const accepted = await AcceptedStamp.load(records);
  const options = { ...given, remote: recordedRemote(given.remote, accepted.repo) };
  const { remote, cluster } = options;
  const [inventory, { catalog }, refs] = await Promise.all([
    Inventory.load(records),
    discoverCluster(kube),
    remote.listRefs([workRef(cluster)], signal),
  ]);
  const tip = refs.get(workRef(cluster));
  if (tip === undefined) throw new Error(describeMissingBranch(options));
  const snapshot = await new WorkFeed(options).read(tip, accepted.stamp, signal);
  if ('reason' in snapshot) throw new Error(`The agent would refuse work commit ${tip}: ${snapshot.message}`);

  const desiredState = buildDesiredState(snapshot, catalog);
  const rules = new KindRules(options.clock);
  await rules.load(snapshot.settings.rules);
  const pushedShares = new PushedShares();
  await new StatusPublisher(options, pushedShares, refuse).readShares(signal);
  return {
    options,
    kube,
    catalog,
    desiredState,
    inventory,
    // This cache starts no informer and stays empty, so every object is read from the API server.
    cache: new ClusterCache(kube, options, rules, { changed: refuse, namespaceChanged: refuse }),
    scaled: scaledByListed(desiredState),
    lookups: new Lookups(kube),
    rules,
    pushedShares,
    probedJobs: new Set(),
  };
}

function isSealed(key: ResourceKey, { desiredState, inventory }: HandlerContext): boolean {
  const manifest = desiredState.objects.get(key)?.work.manifest;
  return inventory.get(key)?.sealed ?? (manifest !== undefined && holdsSealedValues(manifest));
}

const failing = ({ report }: ApplyResult): ChangePreview => ({ action: 'fail', details: [report.message ?? ''] });

/**
 * Previews the apply of one object. It also records the object's current result in `results`, from which the removal
 * planner learns the UIDs of the objects that must stay.
 */
async function previewApply(
  desired: DesiredObject,
  { results, timeouts }: { results: Map<ResourceKey, ApplyResult>; timeouts: WebhookTimeouts },
  context: HandlerContext,
  signal: AbortSignal,
): Promise<ChangePreview | undefined> {
  if (!isServed(desired)) return previewUnserved(desired, context);
  const handler = handlerOf(desired.key);
  const step = await handler.prepare(desired, context);
  results.set(desired.key, 'run' in step ? step.before : step);
  if ('run' in step) return timeouts.preview(desired.key, () => step.preview(signal));
  const { preview } = step;
  if (preview) return timeouts.preview(desired.key, () => preview(signal));
  return handler.previewResult?.(desired, step, context) ?? previewResult(step);
}

function previewResult({ report }: ApplyResult): ChangePreview | undefined {
  if (report.applied) return undefined;
  const action = report.reason === 'Conflict' ? 'conflict' : isFailure(report) ? 'wait' : 'skip';
  return { action, details: [report.message ?? ''] };
}

function previewUnserved(desired: DesiredObject, { desiredState, catalog }: HandlerContext): ChangePreview {
  const definesKind = ({ key, work: { manifest } }: DesiredObject): boolean =>
    groupKindAt(key) === CRD &&
    `${stringAt(manifest, 'spec', 'names', 'kind')}.${stringAt(manifest, 'spec', 'group')}` ===
      groupKindAt(desired.key);
  return [...desiredState.objects.values()].some(definesKind)
    ? { action: 'create', details: ['Not validated: the same commit brings the CustomResourceDefinition.'] }
    : failing(unknownKind(desired, catalog));
}

async function previewRemoval(
  key: ResourceKey,
  planner: RemovalPlanner,
  { inventory }: HandlerContext,
): Promise<ChangePreview | undefined> {
  const entry = inventory.get(key);
  const removal = entry && (await planner.plan(key, entry));
  if (removal?.action === 'Wait') {
    const { reason, message, finalizers = [] } = removal.report;
    return { action: 'wait', details: [message ?? [reason, ...finalizers].join(' ')] };
  }
  // Remove the entry in memory only, so that objects in later stages are not shown as waiting for this one.
  inventory.delete(key);
  if (removal?.action === 'Orphan')
    return { action: 'let go', details: [`The object would be orphaned, not deleted, because ${removal.why}.`] };
  return removal && removal.action !== 'Forget' ? { action: 'delete', details: [] } : undefined;
}
