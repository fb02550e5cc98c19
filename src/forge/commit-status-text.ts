import { posix } from 'node:path';
import { type Diagnostic, formatDiagnostic } from '../api/diagnostics.js';
import { shortCommit } from '../base/words.js';
import type { Oid } from '../git/objects/codec.js';
import type { HubView } from '../fleet/fleet-state.js';
import { FleetStatus } from '../status/fleet-status.js';
import { type CommitProgress, progressOf, progressOfDecided } from '../status/progress/progress.js';
import type { CommitStatus } from './api.js';

/** GitHub's limit on the length of a description, which is the lowest among the forges. */
const DESCRIPTION_LIMIT = 140;

export function statusName(path: string): string {
  return posix.join('gitmada', path, '.');
}

/**
 * The status to show on the source branch's tip. If the hub refused the tip, also the status of the commit that the
 * fleet still runs.
 */
export function statusesOf(view: HubView, diagnostics: readonly Diagnostic[]): Map<Oid, CommitStatus> {
  const { tip, ledger, reports } = view;
  const statuses = new Map<Oid, CommitStatus>();
  const errors = diagnostics.filter(({ severity }) => severity === 'error');
  const fleet = ledger && new FleetStatus(ledger, reports);
  if (fleet && ledger.source) {
    // If the host refused a work branch, the agent never sees the change, so no report will ever show the failure.
    const unpublished = errors.find(({ code }) => code === 'PushRefused');
    const status = unpublished
      ? failure(unpublished.message)
      : statusGivenOutages(progressOfDecided(fleet), diagnostics);
    statuses.set(ledger.source.commit, status);
  }
  if (fleet && ledger.refused?.commit !== undefined) statuses.set(ledger.refused.commit, statusOf(progressOf(fleet)));
  // If no commit has ever been valid, there is no ledger to record the refusal, so use the first diagnostic.
  if (tip !== undefined && !statuses.has(tip) && errors[0]) statuses.set(tip, failure(formatDiagnostic(errors[0])));
  return statuses;
}

export function superseded(by: Oid | undefined): CommitStatus {
  return { state: 'superseded', description: `Superseded${by ? ` by ${shortCommit(by)}` : ''} before it was live` };
}

function statusOf({ failed, healthy, reason, placements, clusters }: CommitProgress): CommitStatus {
  if (failed) return failure(reason);
  const done = `${clusters.done}/${clusters.total} clusters done`;
  if (healthy) return { state: 'success', description: `${placements.healthy}/${placements.wanted} healthy, ${done}` };
  const counts = `${placements.applied}/${placements.wanted} applied, ${placements.healthy} healthy, ${done}`;
  return { state: 'pending', description: toDescription(`${counts}. ${reason}`) };
}

/**
 * The commit's status, kept pending while a state repository is down or a cluster's report is unreadable. The hub then
 * lacks current reports from those clusters, so it cannot claim success. A failure is still shown.
 */
function statusGivenOutages(progress: CommitProgress, diagnostics: readonly Diagnostic[]): CommitStatus {
  const outage = diagnostics.find(({ code }) => code === 'StateRepoDown');
  const ignored = diagnostics.find(({ code }) => code === 'UnreadableReport');
  // An unreadable report matters only if a member is silent. Otherwise it is from a cluster that has left or never
  // joined.
  const warning = outage ?? (progress.clusters.silent > 0 && !progress.healthy ? ignored : undefined);
  return warning && !progress.failed
    ? { state: 'pending', description: toDescription(warning.message) }
    : statusOf(progress);
}

function failure(reason: string): CommitStatus {
  return { state: 'failure', description: toDescription(reason) };
}

/**
 * Shortens text to one line that every forge accepts. GitHub rejects characters outside the Basic Multilingual Plane,
 * such as emoji.
 */
function toDescription(text: string): string {
  const line = text
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .replace(/[\p{Cs}\p{Cf}\u{10000}-\u{10FFFF}]/gu, '\uFFFD')
    .trim();
  return line.length > DESCRIPTION_LIMIT ? `${line.slice(0, DESCRIPTION_LIMIT - 1)}…` : line;
}
