// `agent --once`: runs the leader's steps one after another instead of in loops, and collects what failed.
import { messageOf } from '../../api/diagnostics.js';
import { describeMissingBranch, describeRefusedCommit } from '../desired/commit-acceptor.js';
import type { AgentOptions } from '../options.js';
import { awaitsProgress, isWaiting } from '../ordering/wait-reports.js';
import { type ReconcileResult, failuresIn, isSettling } from '../reconcile-result.js';
import { type Leader, type LeaderStep, STEP_FAILURES } from './leader.js';
import { Superseded } from './superseded.js';

const DEFAULT_SETTLE_TIMEOUT_MS = 15_000;
/** Even while passes keep making progress, no new one starts after this many times `settleTimeoutMs`. */
const MOST_SETTLE_TIMEOUTS = 20;
const PAUSE_BETWEEN_PASSES_MS = 250;
/** The counts of a running Job may change without end, so the run pushes at most this many reports. */
const MOST_REPORTS = 4;

/** Returns a message for each thing that failed. */
export async function runStepsOnce(leader: Leader, options: AgentOptions, signal: AbortSignal): Promise<string[]> {
  try {
    return await runSteps(leader, options, signal);
  } finally {
    await leader.reconciler.drain();
  }
}

async function runSteps(leader: Leader, options: AgentOptions, signal: AbortSignal): Promise<string[]> {
  const { commits, reconciler, reporter } = leader;
  const failures: string[] = [];
  const attempt = (name: LeaderStep, step: Promise<unknown>): Promise<unknown> =>
    step.catch((error: unknown) => {
      if (signal.aborted || error instanceof Superseded) throw error;
      failures.push(`${STEP_FAILURES[name]}: ${messageOf(error)}`);
    });

  await attempt('fetch', leader.fetch(signal));
  if (commits.isBranchMissing) failures.push(describeMissingBranch(options));
  if (commits.refusal) failures.push(describeRefusedCommit(commits.refusal));
  if (!commits.hasSeenCommit) return failures;

  const hasJobs = [...(commits.enforced?.works.values() ?? [])].some(({ work }) => work.share);
  if (hasJobs) await attempt('readShares', reporter.readShares(signal));
  let result = await reconcileUntilSettled(leader, options, signal);
  if (await attempt('fetch', commits.fetchEarlier(signal)))
    result = await reconcileUntilSettled(leader, options, signal);

  const report = async (): Promise<void> => {
    // A Job starts only after a report has announced it, and loses our finalizer only after a report has its outcome.
    // So reconcile again after such a push, and report the new state too.
    for (let round = 1; ; round++) {
      await reporter.reportOnce(result, signal);
      if (!reconciler.hasShareChanges || round === MOST_REPORTS) break;
      const waiting = countWaiting(result);
      result = await reconcileUntilSettled(leader, options, signal);
      // In a chain of Jobs, each one needs its own reports.
      if (countWaiting(result) < waiting) round = 0;
    }
    await reporter.pushHeartbeat(signal);
  };
  await attempt('moveBack', leader.leaveFallback(signal));
  if (!result.isProvisional) await attempt('report', report());
  // A commit that is refused for this reason has been named above.
  if (leader.blockage !== undefined && commits.refusal?.reason !== 'Blocked') failures.push(leader.blockage);
  return [...failures, ...failuresIn(result), ...(result.inventoryError ? [result.inventoryError] : [])];
}

const countWaiting = ({ works }: ReconcileResult): number => [...works.values()].filter(isWaiting).length;

/** Repeats passes while they make progress, or while the cluster is about to finish something that they wait for. */
async function reconcileUntilSettled(
  { reconciler, reporter }: Leader,
  { clock, settleTimeoutMs = DEFAULT_SETTLE_TIMEOUT_MS }: AgentOptions,
  signal: AbortSignal,
): Promise<ReconcileResult> {
  const timeoutMs = MOST_SETTLE_TIMEOUTS * settleTimeoutMs;
  const deadline = clock.elapsed() + timeoutMs;
  let progressAt = clock.elapsed();
  for (;;) {
    const changesBefore = reconciler.changeCount;
    const result = await reconciler.passToEnd({ giveUpAfterMs: settleTimeoutMs, timeoutMs }, signal);
    const madeProgress = reconciler.changeCount > changesBefore;
    if (madeProgress) progressAt = clock.elapsed();
    // Only its cause tells a dependency that has failed from one that is starting.
    const settles = isSettling(awaitsProgress(result.works) ? await reporter.withKnownCauses(result, signal) : result);
    const needsAnotherPass = madeProgress
      ? result.deletions.length > 0 || failuresIn(result).length > 0 || settles
      : settles && clock.elapsed() < progressAt + settleTimeoutMs;
    if (!needsAnotherPass || clock.elapsed() > deadline) return result;
    await clock.sleep(PAUSE_BETWEEN_PASSES_MS, signal);
    reconciler.retryNow();
  }
}
