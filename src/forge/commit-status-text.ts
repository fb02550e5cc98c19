import { posix } from 'node:path';
import { type Diagnostic, formatDiagnostic } from '../api/diagnostics.js';
import type { Oid } from '../git/objects/codec.js';
import type { HubView } from '../fleet/fleet-state.js';
import { FleetStatus } from '../status/fleet-status.js';
import { type CommitProgress, progressOf, progressOfDecided } from '../status/progress/progress.js';
import type { CommitStatus } from './api.js';

/** GitHub's limit, which is the lowest. */
const DESCRIPTION_LIMIT = 140;

export function statusName(path: string): string {
  return posix.join('gitmada', path, '.');
}

/** The status of the branch's tip and, while that is refused, of the commit that the fleet stays on. */
export function statusesOf(view: HubView, diagnostics: readonly Diagnostic[]): Map<Oid, CommitStatus> {
  const { tip, ledger, reports } = view;
  const statuses = new Map<Oid, CommitStatus>();
  const errors = diagnostics.filter(({ severity }) => severity === 'error');
  const fleet = ledger && new FleetStatus(ledger, reports);
  if (fleet && ledger.source) {
    // No report will ever show this.
    const unpublished = errors.find(({ code }) => code === 'PushRefused');
    const status = unpublished ? failure(unpublished.message) : doubted(progressOfDecided(fleet), diagnostics);
    statuses.set(ledger.source.commit, status);
  }
  if (fleet && ledger.refused?.commit !== undefined) statuses.set(ledger.refused.commit, statusOf(progressOf(fleet)));
  // With no good commit to stay on, the hub writes no ledger to hold the refusal.
  if (tip !== undefined && !statuses.has(tip) && errors[0]) statuses.set(tip, failure(formatDiagnostic(errors[0])));
  return statuses;
}

export function superseded(by: Oid | undefined): CommitStatus {
  return { state: 'superseded', description: `Superseded${by ? ` by ${by.slice(0, 10)}` : ''} before it was live` };
}

function statusOf({ failed, healthy, reason, placements, clusters }: CommitProgress): CommitStatus {
  if (failed) return failure(reason);
  const done = `${clusters.done}/${clusters.total} clusters done`;
  if (healthy) return { state: 'success', description: `${placements.healthy}/${placements.wanted} healthy, ${done}` };
  const counts = `${placements.applied}/${placements.wanted} applied, ${placements.healthy} healthy, ${done}`;
  return { state: 'pending', description: fit(`${counts}. ${reason}`) };
}

/** The hub keeps the last reports of a state repository that is down, and those prove no success. */
function doubted(progress: CommitProgress, diagnostics: readonly Diagnostic[]): CommitStatus {
  const outage = diagnostics.find(({ code }) => code === 'StateRepoDown');
  const ignored = diagnostics.find(({ code }) => code === 'UnreadableReport');
  // The branch of a cluster that has left, or never joined, is no reason to withhold a success.
  const doubt = outage ?? (progress.clusters.silent > 0 && !progress.healthy ? ignored : undefined);
  return doubt && !progress.failed ? { state: 'pending', description: fit(doubt.message) } : statusOf(progress);
}

function failure(reason: string): CommitStatus {
  return { state: 'failure', description: fit(reason) };
}

/** GitHub refuses characters beyond the Basic Multilingual Plane, such as emoji. */
function fit(text: string): string {
  const line = text
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .replace(/[\p{Cs}\p{Cf}\u{10000}-\u{10FFFF}]/gu, '\uFFFD')
    .trim();
  return line.length > DESCRIPTION_LIMIT ? `${line.slice(0, DESCRIPTION_LIMIT - 1)}…` : line;
}
