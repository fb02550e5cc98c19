import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import { objectAt } from '../../base/json.js';
import { timestampOf } from '../../base/time.js';
import type { ApplyLog } from '../apply/apply-log.js';
import { type ApplyResult, notApplied } from '../apply/results.js';
import { describeKey } from '../describe.js';
import { type DesiredObject, digestOf } from '../desired/desired-state.js';
import type { HandlerContext } from '../handlers/handler.js';
import type { Lookups } from '../live/lookups.js';
import type { Scheduling } from '../schedule/scheduling.js';
import { type Blocker, Blockers } from './blockers.js';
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

export function describeBlocker(key: ResourceKey, { awaited, why }: Blocker): string {
  return `${describeKey(key)} waits for ${awaited}.${why ? ` ${why}` : ''}`;
}

/** Keeps objects from being written until their dependencies are healthy, and knows when each may go on. */
export class DependencyWaits {
  readonly #waiting = new Set<ResourceKey>();
  /** Each stage has its own lookups, and a step that runs late gets new ones. These answers may be kept as long. */
  readonly #blockers = new WeakMap<Lookups, Blockers | undefined>();

  constructor(
    private readonly log: ApplyLog,
    private readonly scheduling: Pick<Scheduling, 'tasks' | 'queue'>,
  ) {}

  /** Returns true, and records the wait, if the object must not be written yet. */
  holds(desired: DesiredObject, context: HandlerContext, before?: ApplyResult): boolean {
    const blocker = ensure(this.#blockers, context.lookups, () => this.#newBlockers(context))?.of(desired);
    if (!blocker || !bringsRevision(desired, context, before)) return false;
    this.#record(desired, blocker, context, before);
    this.#waiting.add(desired.key);
    // Nothing else would announce that a Job's starting deadline has passed.
    if (desired.work.share?.startBy === undefined) this.scheduling.queue.forget(desired.key);
    else this.scheduling.queue.requeue(desired.key);
    return true;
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
      if (desired && blocker) this.#record(desired, blocker, context, result);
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

  #record(desired: DesiredObject, blocker: Blocker, context: HandlerContext, before?: ApplyResult): void {
    const { clock } = context.options;
    const since = this.log.currentResultOf(desired)?.report.since ?? timestampOf(clock.now());
    const { uid, report } = notApplied(desired, 'AwaitingDependency', describeBlocker(desired.key, blocker), before);
    // The old version may still run, and the hub counts its replicas.
    const wanted = before?.report.wanted;
    this.log.record(desired, { uid, report: { ...report, wanted, waitsFor: blocker.waitsFor, since } }, context);
  }
}
