import { type ResourceKey, describeKey } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import { objectAt, sameJson } from '../../base/json.js';
import { timestampOf } from '../../base/time.js';
import type { ApplyLog } from '../apply/apply-log.js';
import { type ApplyResult, notApplied } from '../apply/results.js';
import { type DesiredObject, type ServedObject, digestOf } from '../desired/desired-state.js';
import type { HandlerContext, PendingWrite } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import type { Lookups } from '../live/lookups.js';
import type { Scheduling } from '../schedule/scheduling.js';
import { type Blocker, Blockers } from './blockers.js';
import { EarlierRevisions } from './earlier-revisions.js';
import { OrderIndex } from './order-index.js';

const hasChange = ({ key, digest }: DesiredObject, { inventory }: HandlerContext): boolean =>
  inventory.get(key)?.applied?.digest !== digest;

/** `reportOf` must give nothing for an object whose state is not known. */
export function blockersIn(
  context: HandlerContext,
  reportOf: (desired: DesiredObject) => ApplyResult['report'] | undefined,
): Blockers | undefined {
  const index = OrderIndex.of(context.desiredState);
  return index && new Blockers(index, { reportOf, hasChange: (desired) => hasChange(desired, context) });
}

/** Whether a write brings a new revision. Only such a write waits. `before` is the object's state, if it was read. */
export function bringsRevision(desired: DesiredObject, context: HandlerContext, before?: ApplyResult): boolean {
  const { share } = desired.work;
  if (share) return share.phase === 'Open' && !share.withdraw && !before?.report.share;
  // The old object has been deleted for this Work already, and must not stay away.
  if (context.inventory.get(desired.key)?.recreation?.step === 'Create') return false;
  return /* mutant: drift-never-waits */ hasChange(desired, context) && !onlyScales(desired, context, before);
}

/** A new replica count, as after a failover, adds no code that the dependency could be unready for. */
function onlyScales({ key, work, follows }: DesiredObject, context: HandlerContext, before?: ApplyResult): boolean {
  const replicas = before?.report.wanted;
  if (replicas === undefined) return false;
  const unscaled = { ...work.manifest, spec: { ...objectAt(work.manifest, 'spec'), replicas } };
  return digestOf(unscaled, context.desiredState.snapshot, follows) === context.inventory.get(key)?.applied?.digest;
}

const isSameRevision = (earlier: DesiredObject, desired: DesiredObject): boolean =>
  sameJson([earlier.work.manifest, earlier.follows ?? []], [desired.work.manifest, desired.follows ?? []]);

export function describeBlocker(key: ResourceKey, { awaited, why }: Blocker): string {
  return `${describeKey(key)} waits for ${awaited}.${why ? ` ${why}` : ''}`;
}

/** Keeps objects from being written until their dependencies are healthy, and knows when each may go on. */
export class DependencyWaits {
  readonly earlier = new EarlierRevisions();
  readonly #waiting = new Set<ResourceKey>();
  /** Each stage has its own lookups, and a step that runs late gets new ones. These answers may be kept as long. */
  readonly #blockers = new WeakMap<Lookups, Blockers | undefined>();

  constructor(
    private readonly log: ApplyLog,
    private readonly scheduling: Pick<Scheduling, 'tasks' | 'queue'>,
  ) {}

  /** Returns true, and records the wait, if the object must not be written yet. Then call `repairOf` or `park`. */
  holds(desired: DesiredObject, context: HandlerContext, before?: ApplyResult): boolean {
    const blocker = ensure(this.#blockers, context.lookups, () => this.#newBlockers(context))?.of(desired);
    if (!blocker || !bringsRevision(desired, context, before)) return false;
    const earlier = before && this.earlier.of(desired, before, context);
    if (earlier && isSameRevision(earlier, desired)) return false;
    this.log.record(desired, this.#resultOf(desired, blocker, context, before), context);
    this.#waiting.add(desired.key);
    return true;
  }

  /** Leaves an object that is held until its wait ends or it drifts. */
  park({ key, work }: DesiredObject, isWatched = true): void {
    // Nothing else would announce that a Job's starting deadline has passed.
    if (isWatched && work.share?.startBy === undefined) this.scheduling.queue.forget(key);
    else this.scheduling.queue.requeue(key);
  }

  /** The write that keeps a held object at its earlier revision. If it needs none, the object is parked. */
  async repairOf(
    desired: ServedObject,
    before: ApplyResult,
    context: HandlerContext,
  ): Promise<PendingWrite | undefined> {
    const earlier = this.earlier.of(desired, before, context);
    const waiting = this.log.currentResultOf(desired);
    const step = earlier && (await handlerOf(desired.key).prepare(earlier, context));
    if (!waiting || !step || !('run' in step) || step.kind === 'Adopt') {
      this.park(desired, !step || 'run' in step || step.watched === true);
      return undefined;
    }
    const message = `Restored or scaled ${describeKey(desired.key)} at its earlier revision, while its update waits for a dependency`;
    let isApplied = false;
    return {
      ...step,
      kind: 'Repair',
      run: async () => {
        const { uid, report } = await step.run();
        isApplied = report.applied;
        this.#waiting.add(desired.key);
        return { uid, report: { ...waiting.report, wanted: report.wanted, status: report.status } };
      },
      noticeOf: () =>
        isApplied ? { log: 'Repaired the object', event: { reason: 'DriftRepaired', message } } : undefined,
    };
  }

  /** Returns the objects whose wait is over, and updates what the others say that they wait for. */
  takeReleased(context: HandlerContext): ResourceKey[] {
    const blockers = this.#waiting.size > 0 ? this.#newBlockers(context) : undefined;
    const released: ResourceKey[] = [];
    for (const key of this.#waiting) {
      const desired = context.desiredState.objects.get(key);
      const result = desired && this.log.currentResultOf(desired);
      const isWaiting = desired && result?.report.reason === 'AwaitingDependency';
      const blocker = isWaiting ? blockers?.of(desired) : undefined;
      if (desired && blocker) this.log.record(desired, this.#resultOf(desired, blocker, context, result), context);
      else this.#waiting.delete(key);
      if (isWaiting && !blocker) released.push(key);
    }
    return released;
  }

  #newBlockers(context: HandlerContext): Blockers | undefined {
    return blockersIn(context, (desired) =>
      /* mutant: current-health */ this.#isKnown(desired, context)
        ? this.log.results.get(desired.key)?.report
        : undefined,
    );
  }

  /**
   * Whether the object's latest result is about the version that the commit asks for. A workload that restarts for a
   * new ConfigMap keeps its Work. And while a request is in flight, a write for an earlier commit may yet land.
   */
  #isKnown(desired: DesiredObject, context: HandlerContext): boolean {
    if (!this.log.currentResultOf(desired) || this.scheduling.tasks.stallOf(desired.key)) return false;
    return desired.work.share !== undefined || !hasChange(desired, context);
  }

  #resultOf(desired: DesiredObject, blocker: Blocker, context: HandlerContext, before?: ApplyResult): ApplyResult {
    const { clock } = context.options;
    const since = this.log.currentResultOf(desired)?.report.since ?? timestampOf(clock.now());
    const { uid, report } = notApplied(desired, 'AwaitingDependency', describeBlocker(desired.key, blocker), before);
    // The old version may still run, and the hub counts its replicas.
    const wanted = before?.report.wanted;
    return { uid, report: { ...report, wanted, waitsFor: blocker.waitsFor, since } };
  }
}
