import { type ResourceKey, describeResource, identityOf } from '../../api/kubernetes/identity.js';
import type { WorkReport } from '../../api/protocol/report.js';
import { hasReason } from '../../kube/errors.js';
import { inParallel } from '../../runtime/concurrency.js';
import { type ServedObject, type DesiredObject, isServed, newEntry } from '../desired/desired-state.js';
import type { HandlerContext, ApplyResult, PendingWrite } from '../handlers/handler.js';
import { handlerOf } from '../handlers/handlers.js';
import { Superseded } from '../leader/lease.js';
import { type EventReason, subjectAt } from '../report/events.js';
import type { WorkQueue } from '../work-queue.js';
import { describeFailure } from './failures.js';
import { mixKinds } from './stages.js';

const DONE = { Create: 'Created', Adopt: 'Adopted', Update: 'Updated', Repair: 'Repaired' };
const ANNOUNCED = {
  Create: ['Created', 'Created from its Work'],
  Adopt: ['Adopted', 'Taken over, since conflictResolution is Overwrite'],
  Update: ['Updated', 'Updated to match its Work'],
  Repair: ['DriftRepaired', 'It was changed or deleted in the cluster, and is restored'],
} as const;
/** Reasons that are someone's wish, or a step on the way, and not a failure. */
const INTENDED = ['Held', 'Suspended', 'Starting', 'Waiting', 'Collecting'];

export function isFailure({ applied, reason }: WorkReport): boolean {
  return !applied && !INTENDED.includes(reason ?? '');
}

export function notApplied({ id }: DesiredObject, reason: string, message: string, before?: ApplyResult): ApplyResult {
  const report = { work: id, applied: false, reason, message, health: 'Unknown' as const };
  return { uid: before?.uid, report: { ...report, status: before?.report.status } };
}

export function unknownKind(target: DesiredObject, { catalog }: HandlerContext): ApplyResult {
  const { apiVersion, kind } = target.work.manifest;
  const others = catalog.versionsOf({ apiVersion, kind }).map((type) => type.apiVersion);
  const hint = others.length > 0 ? `It serves ${others.join(', ')}.` : 'Its CustomResourceDefinition may be missing.';
  return notApplied(target, 'UnknownKind', `The cluster does not serve ${kind} in ${apiVersion}. ${hint}`);
}

/** Applies listed Works, and remembers what became of each. */
export class Applier {
  readonly results = new Map<ResourceKey, ApplyResult>();
  /** Successful writes so far. */
  writes = 0;

  constructor(private readonly pacing: WorkQueue) {}

  /** One stage: read all, store the intent, then write all. */
  async run(targets: readonly DesiredObject[], context: HandlerContext, stop: () => boolean): Promise<void> {
    const { inventory, desiredState: listing, options } = context;
    const pending: [ServedObject, PendingWrite][] = [];
    await inParallel(targets, stop, async (target) => {
      if (!isServed(target)) return this.#settle(target, unknownKind(target, context), context);
      try {
        const step = await (options.handlerFor ?? handlerOf)(target.key, target).prepare(target, context);
        if (!('run' in step)) this.#settle(target, step, context);
        else if (!this.#holdBack(target, step, context)) pending.push([target, step]);
      } catch (error) {
        if (!stop()) this.#settle(target, failure(target, error), context);
      }
    });
    if (pending.length === 0 || stop()) return;

    // The entry of an earlier attempt calls for no write, which would show that the cluster has been wiped since.
    let isRetry = false;
    for (const [target, { write }] of pending) {
      const entry = inventory.get(target.key);
      if (!entry) inventory.set(target.key, newEntry(target, listing.snapshot.stamp));
      else isRetry ||= entry.uid === undefined && (write === 'Create' || write === 'Adopt');
    }
    const stored = /* mutant: is-retry */ isRetry
      ? inventory.confirm()
      : /* mutant: flush-before-apply */ inventory.flush();
    await stored.catch((error: unknown) => {
      if (error instanceof Superseded) throw error;
    });

    await inParallel(
      mixKinds(pending, ([{ key }]) => key),
      stop,
      async ([target, step]) => {
        try {
          await stored;
          await this.#write(target, step, context);
        } catch (error) {
          if (stop()) return;
          this.#note(target, failure(target, error, step.before), context);
          this.pacing.recordFailure(target.key, step.before.uid);
        }
      },
    );
  }

  async #write(target: ServedObject, step: PendingWrite, context: HandlerContext): Promise<void> {
    const isRepair = step.write === 'Repair' || context.inventory.get(target.key)?.applied?.digest === target.digest;
    const outcome = await step.run();
    // A step without a verb is one of many while a Job is waited for, and must not end the backoff between looks.
    const done = step.share ? step.share.done : outcome.report.applied && DONE[step.write];
    if (done) {
      this.writes++;
      this.pacing.recordWrite(target.key, isRepair && !outcome.retained);
      context.options.logger.info(`${done} ${describeResource(identityOf(target.key))}`);
      announce(target, outcome, newsOfWrite(step, isRepair && !outcome.retained), context);
    }
    // With no earlier outcome, as in a single run, only this shows that the write ended a share.
    if (step.share && !this.results.has(target.key))
      announce(target, outcome, newsOfShare(step.before, outcome), context);
    this.#settle(target, outcome, context);
  }

  #holdBack(target: DesiredObject, { before }: PendingWrite, context: HandlerContext): boolean {
    const why = this.pacing.deferWrite(target.key, before.uid);
    if (why === 'Contested') {
      const message = 'Something in the cluster keeps changing this object. Repairs are slowing down.';
      this.#note(target, notApplied(target, why, message, before), context);
    }
    return why !== undefined;
  }

  #settle(target: DesiredObject, outcome: ApplyResult, context: HandlerContext): void {
    this.#note(target, outcome, context);
    if (outcome.watched) this.pacing.forget(target.key);
    else this.pacing.requeue(target.key);
  }

  #note(target: DesiredObject, outcome: ApplyResult, context: HandlerContext): void {
    const { key } = target;
    const before = this.results.get(key);
    const { reason, message } = outcome.report;
    if (isFailure(outcome.report) && before?.report.message !== message) {
      context.options.logger.warn({ reason }, `${describeResource(identityOf(key))}: ${message}`);
      announce(target, outcome, ['ApplyFailed', `${reason}: ${message}`], context);
    }
    announce(target, outcome, newsOfShare(before, outcome), context);
    this.results.set(key, outcome);
  }
}

type News = readonly [reason: EventReason, message: string];

function announce(
  { key, work }: DesiredObject,
  { uid }: ApplyResult,
  news: News | undefined,
  { options }: HandlerContext,
): void {
  if (news)
    options.onEvent?.({ reason: news[0], message: news[1], subject: subjectAt(key, work.manifest.apiVersion, uid) });
}

function newsOfWrite({ write, share }: PendingWrite, isRepair: boolean): News | undefined {
  if (share?.done === 'Started') return ['JobStarted', 'Its claim is in git, and it is released'];
  if (share) return share.preview === 'change' ? ANNOUNCED.Update : undefined;
  if (isRepair) return ANNOUNCED.Repair;
  return ANNOUNCED[write === 'Repair' ? 'Update' : write];
}

function newsOfShare(before: ApplyResult | undefined, { report: { share } }: ApplyResult): News | undefined {
  if (before?.report.share?.state !== 'Claimed' || before.report.share.id !== share?.id) return undefined;
  if (share.state === 'Lost') return ['JobLost', 'Nothing shows how far it got. It is not started again'];
  if (share.state !== 'Withdrawn' && share.state !== 'NeverStarted') return undefined;
  return ['JobWithdrawn', `Withdrawn, with ${share.succeeded ?? 0} succeeded`];
}

function failure(target: DesiredObject, error: unknown, before?: ApplyResult): ApplyResult {
  const reason = hasReason(error, 'NotServed') ? 'UnknownKind' : 'ApplyFailed';
  return notApplied(target, reason, describeFailure(error, target.key), before);
}
