import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import { compareText, numberAt, stringAt } from '../../base/json.js';
import { fence } from '../../kube/fence.js';
import { inParallel } from '../../runtime/concurrency.js';
import { workRef } from '../../state/refs.js';
import { AcceptedStamp } from '../acceptance.js';
import { isFailure, unknownKind } from '../apply/applier.js';
import { resultOf, read, retaining, withReplicas } from '../apply/apply.js';
import { describeFailure } from '../apply/failures.js';
import { MANAGER } from '../apply/managers.js';
import { CRD, groupKindAt, inStages, removalStage } from '../apply/stages.js';
import {
  type ServedObject,
  type DesiredObject,
  desiredManifest,
  isServed,
  buildDesiredState,
} from '../desired/desired-state.js';
import { WorkFeed } from '../desired/work-feed.js';
import type { HandlerContext, ApplyResult, PendingWrite } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { PushedShares } from '../handlers/jobs/pushed-shares.js';
import { Inventory } from '../inventory.js';
import { describeMissingBranch } from '../leader/leader.js';
import { scaledByListed } from '../live/autoscalers.js';
import { ClusterCache } from '../live/cluster-cache.js';
import { discoverCluster } from '../live/discovery.js';
import { KindRules } from '../live/kind-rules.js';
import { Lookups } from '../live/lookups.js';
import type { AgentOptions } from '../options.js';
import { RemovalPlanner, markDropped } from '../prune/removal-plan.js';
import { Records } from '../records.js';
import { StatusPublisher } from '../report/publisher.js';
import { changesPods, diffFields } from './field-diff.js';
import { takeoverPatch } from './takeover-preview.js';

export interface DryRunChange {
  readonly key: ResourceKey;
  readonly action:
    | 'create'
    | 'start'
    | 'withdraw'
    | 'replace'
    | 'change'
    | 'adopt'
    | 'conflict'
    | 'skip'
    | 'fail'
    | 'delete'
    | 'let go'
    | 'wait';
  readonly details: readonly string[];
}

const DRY_WRITE = { fieldManager: MANAGER, dryRun: true };
const NEW_PODS = 'The pod template would change: expect its pods to be replaced.';

/** What the agent would do with the tip of the work branch. It takes no Lease and stores nothing. */
export async function dryRun(options: AgentOptions, signal: AbortSignal): Promise<DryRunChange[]> {
  const { remote, cluster } = options;
  const refuse = (): never => {
    throw new Error('A dry run writes nothing');
  };
  const kube = fence(options.kube, refuse, signal);
  const records = new Records(kube, options.namespace);
  const [accepted, inventory, { catalog }, refs] = await Promise.all([
    AcceptedStamp.load(records),
    Inventory.load(records),
    discoverCluster(kube),
    remote.listRefs([workRef(cluster)], signal),
  ]);
  const tip = refs.get(workRef(cluster));
  if (tip === undefined) throw new Error(describeMissingBranch(options));
  const snapshot = await new WorkFeed(options).read(tip, accepted.stamp, signal);
  if ('reason' in snapshot) throw new Error(`The agent would refuse work commit ${tip}: ${snapshot.message}`);

  const listing = buildDesiredState(snapshot, catalog);
  const rules = new KindRules(options.clock);
  await rules.load(snapshot.settings.rules);
  const slots = new PushedShares();
  await new StatusPublisher(options, slots, refuse).readShares(signal);
  // A view that follows nothing, so that every read is fresh.
  const view = new ClusterCache(kube, options, rules, { changed: refuse, namespaceChanged: refuse });
  const context = {
    options,
    kube,
    catalog,
    desiredState: listing,
    inventory,
    cache: view,
    scaled: scaledByListed(listing),
    lookups: new Lookups(kube),
    rules,
    pushedShares: slots,
    probedJobs: new Set<string>(),
  };
  const changes = listing.duplicates.map(({ key, workKey }): DryRunChange => ({
    key: workKey,
    action: 'fail',
    details: [`It is the same object as ${key}.`],
  }));
  const each = (
    keys: readonly ResourceKey[],
    preview: (key: ResourceKey) => Promise<Omit<DryRunChange, 'key'> | undefined>,
  ): Promise<void> =>
    inParallel(
      keys,
      () => signal.aborted,
      async (key) => {
        const change = await preview(key).catch((error) => ({
          action: 'fail' as const,
          details: [describeFailure(error, key)],
        }));
        if (change) changes.push({ key, ...change });
      },
    );

  const outcomes = new Map<ResourceKey, ApplyResult>();
  await each([...listing.objects.keys()], async (key) => {
    const target = listing.objects.get(key);
    return (
      target && (isServed(target) ? previewApply(target, outcomes, context, signal) : previewUnserved(target, context))
    );
  });
  const dropped = markDropped(context);
  for (const stage of inStages(dropped, removalStage)) {
    const planner = new RemovalPlanner(context, dropped, outcomes);
    await each(stage, (key) => previewRemoval(key, planner, context));
  }
  signal.throwIfAborted();
  return changes.sort((a, b) => compareText(a.key, b.key));
}

function previewUnserved(target: DesiredObject, context: HandlerContext): Omit<DryRunChange, 'key'> {
  const definer = [...context.desiredState.objects.values()].find(
    ({ key, work: { manifest } }) =>
      groupKindAt(key) === CRD &&
      `${stringAt(manifest, 'spec', 'names', 'kind')}.${stringAt(manifest, 'spec', 'group')}` ===
        groupKindAt(target.key),
  );
  if (definer) return { action: 'create', details: ['Not validated: its kind comes with this commit.'] };
  return { action: 'fail', details: [unknownKind(target, context).report.message ?? ''] };
}

async function previewApply(
  target: ServedObject,
  outcomes: Map<ResourceKey, ApplyResult>,
  context: HandlerContext,
  signal: AbortSignal,
): Promise<Omit<DryRunChange, 'key'> | undefined> {
  const { options, lookups } = context;
  const step = await (options.handlerFor ?? handlerOf)(target.key, target).prepare(target, context);
  outcomes.set(target.key, 'run' in step ? step.before : step);
  if (target.work.share) {
    const change = await previewShare(target, step, context, signal);
    if (change || 'run' in step) return change;
  }
  if (!('run' in step)) {
    const { applied, reason, message = '' } = step.report;
    const action = reason === 'Conflict' ? 'conflict' : isFailure(step.report) ? 'wait' : 'skip';
    return applied ? undefined : { action, details: [message] };
  }
  if ((await lookups.namespaceOf(target.key)) === 'Missing') {
    return { action: 'create', details: ['Not validated: its namespace has to be created first.'] };
  }

  const { object, situation } = await read(target, context);
  outcomes.set(target.key, resultOf(situation, { applied: false }));
  const desired = object ? retaining(desiredManifest(target), object, context) : desiredManifest(target);
  const manifest =
    object && situation.autoscaled ? withReplicas(desired, numberAt(object, 'spec', 'replicas')) : desired;
  const result = await options.kube.apply(target.address, manifest, DRY_WRITE, signal);
  if (!object) return { action: 'create', details: [] };
  const patch = step.write === 'Adopt' ? takeoverPatch(object, result) : undefined;
  const next = patch ? await options.kube.patch(target.address, patch, DRY_WRITE, signal) : result;
  const details = [...diffFields(object, next), ...(changesPods(object, next) ? [NEW_PODS] : [])];
  if (step.write === 'Adopt') return { action: 'adopt', details };
  return details.length > 0 ? { action: 'change', details } : undefined;
}

const SHARE_PREVIEWS = {
  start: [],
  change: ['Its parallelism, limits, labels or annotations would follow the Work.'],
  withdraw: ['No further pod would start.'],
  replace: ['An earlier run of this name would be deleted first, with its pods.'],
};

async function previewShare(
  target: ServedObject,
  step: ApplyResult | PendingWrite,
  { options, lookups, pushedShares: slots }: HandlerContext,
  signal: AbortSignal,
): Promise<Omit<DryRunChange, 'key'> | undefined> {
  if (!('run' in step)) {
    const { share, reason, message = '' } = step.report;
    if (reason === 'Starting') return { action: 'start', details: [] };
    if (!share || share.state !== reason || slots.get(target.workKey, share.id)?.state === reason) return undefined;
    return { action: reason === 'NeverStarted' ? 'withdraw' : 'skip', details: [message] };
  }
  if (step.write === 'Create' && (await lookups.namespaceOf(target.key)) !== 'Missing') {
    await options.kube.create(target.address, desiredManifest(target), DRY_WRITE, signal);
  }
  const action = step.share?.preview;
  const stops = action === 'withdraw' && target.work.share?.withdraw === 'Stop';
  return (
    action && { action, details: [...SHARE_PREVIEWS[action], ...(stops ? ['Running pods would be stopped.'] : [])] }
  );
}

async function previewRemoval(
  key: ResourceKey,
  planner: RemovalPlanner,
  { inventory }: HandlerContext,
): Promise<Omit<DryRunChange, 'key'> | undefined> {
  const entry = inventory.get(key);
  const removal = entry && (await planner.plan(key, entry));
  if (removal?.action === 'Wait') {
    const { reason, message, finalizers = [] } = removal.report;
    return { action: 'wait', details: [message ?? [reason, ...finalizers].join(' ')] };
  }
  // In memory only, so that later stages do not wait for it.
  inventory.delete(key);
  if (removal?.action === 'LetGo') return { action: 'let go', details: [`It stays, since ${removal.why}.`] };
  return removal && removal.action !== 'Forget' ? { action: 'delete', details: [] } : undefined;
}

export function formatChanges(changes: readonly DryRunChange[]): string {
  const lines = changes.flatMap(({ key, action, details }) => [
    `${action.padEnd(8)} ${describeResource(identityOf(key))}`,
    ...details.map((detail) => `    ${detail}`),
  ]);
  return `${lines.length > 0 ? lines.join('\n') : 'No changes.'}\n`;
}
