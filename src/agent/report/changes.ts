import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { isCauseReason } from '../../api/protocol/cause-reasons.js';
import { healthStateOf, isAboutRun } from '../../api/protocol/health-state.js';
import { WORK_REASONS } from '../../api/protocol/reasons.js';
import type { Report, WorkReport } from '../../api/protocol/report.js';
import { sameJson } from '../../base/json.js';

/**
 * How a report differs from the one that the status branch shows, from the most pressing to the least:
 * - `Urgent`: a Job waits to start or has ended, or the hub's ledger has been restored from a backup.
 * - `Commit`: the agent has accepted another commit.
 * - `News`: anything not named below, such as an apply that fails or a deletion that ends.
 * - `Health`: the health of an unchanged Work.
 * - `Cause`: why an unchanged Work is not healthy.
 * - `Counts`: replica and Job counts, messages and capacity.
 * - `Flapping`: the counts of Works that are shown as flapping.
 */
const CHANGES = ['Urgent', 'Commit', 'News', 'Health', 'Cause', 'Counts', 'Flapping'] as const;
export type Change = (typeof CHANGES)[number];

/** The most pressing difference. */
export function changeBetween(shown: Report | undefined, next: Report): Change {
  const changes = new Set([changeOfHeader(shown, next)]);
  for (const [key, work] of next.works) changes.add(changeOfWork(shown?.works.get(key), work));
  return CHANGES.find((change) => changes.has(change)) ?? 'Counts';
}

/** The Works that the status branch shows as healthy, and that no longer are. */
export function failedSince(shown: Report | undefined, next: Report): ResourceKey[] {
  return [...next.works].flatMap(([key, work]) => (hasFailed(shown?.works.get(key), work) ? [key] : []));
}

/** Whether a Work that the status branch shows without a cause has one now. */
export function hasFirstCause(shown: Report | undefined, next: Report): boolean {
  return [...next.works].some(([key, { work, reason }]) => {
    const before = shown?.works.get(key);
    return before?.work === work && isCauseReason(reason) && !isCauseReason(before.reason);
  });
}

export function hasFailed(before: WorkReport | undefined, { work, health }: WorkReport): boolean {
  return before?.work === work && before.health === 'Healthy' && health !== 'Healthy';
}

function changeOfHeader(shown: Report | undefined, next: Report): Change | undefined {
  if (next.refusal?.reason === 'Stale' && shown?.refusal?.reason !== 'Stale') return 'Urgent';
  if (!shown || !sameJson(shown.accepted, next.accepted)) return 'Commit';
  if (!sameJson(newsIn(shown), newsIn(next))) return 'News';
  return sameJson(shown.status, next.status) ? undefined : 'Counts';
}

function newsIn({ works, status, started = new Map(), pushBudget, ...rest }: Report): object {
  const { nodeSummary, resourceSummary, ...cluster } = status;
  return { ...rest, works: works.size, cluster, started: Object.fromEntries(started) };
}

function changeOfWork(before: WorkReport | undefined, now: WorkReport): Change | undefined {
  const { work, applied, reason, health, share } = now;
  if (share && (share.id !== before?.share?.id || share.state !== before.share.state)) return 'Urgent';
  if (before?.work !== work || before.applied !== applied || workReasonOf(before) !== workReasonOf(now)) return 'News';
  if (before.health !== health) return 'Health';
  if (hasOtherCause(before, now)) return 'Cause';
  if (sameJson(before, now)) return undefined;
  return reason === 'Flapping' ? 'Flapping' : 'Counts';
}

/** The reasons for health change as often as pods do, so unlike the agent's own they are no `News`. */
export function workReasonOf({ reason }: WorkReport): string | undefined {
  return reason !== undefined && Object.hasOwn(WORK_REASONS, reason) ? reason : undefined;
}

function hasOtherCause(before: WorkReport, now: WorkReport): boolean {
  if (before.reason === now.reason && before.message === now.message) return false;
  const isFailing = (report: WorkReport): boolean => healthStateOf(report) === 'Unhealthy' || isAboutRun(report);
  return workReasonOf(now) === undefined && (isFailing(before) || isFailing(now));
}
