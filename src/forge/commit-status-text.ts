import { posix } from 'node:path';
import { type Diagnostic, formatDiagnostic } from '../api/diagnostics.js';
import { describeResource, identityOf } from '../api/kubernetes/identity.js';
import { commitHistory } from '../api/ledger/commit-changes.js';
import { shortCommit } from '../base/words.js';
import { cachedPerObject } from '../decide/model/derived.js';
import type { HubView } from '../fleet/fleet-state.js';
import type { Oid } from '../git/objects/codec.js';
import { type Judgement, judgementOf } from '../status/commit/verdict.js';
import { FleetStatus } from '../status/fleet-status.js';
import { isStandingProblem, standingConcerns } from '../status/overview/concerns.js';
import { describeHealthy, describeStanding } from '../status/overview/text.js';
import type { Impact } from '../status/progress/live-replicas.js';
import { causeOf, isProblem } from '../status/progress/placement-status.js';
import { type ResourceGroup, describeSourceRefusal, withDefaults } from '../status/progress/progress.js';
import { readFailuresOf } from '../status/read/read-failures.js';
import { describeResources } from '../status/subjects.js';
import type { CommitStatus } from './api.js';

/** GitHub's limit on the length of a description, which is the lowest among the forges. */
const DESCRIPTION_LIMIT = 140;

export function statusName(path: string): string {
  return posix.join('gitmada', path, '.');
}

/** Several commits are judged from one view. */
const fleetOf = cachedPerObject((view: HubView) => {
  const fleet = view.ledger && new FleetStatus(view.ledger, view.reports, readFailuresOf(view));
  return fleet && { fleet, ...withDefaults(fleet, {}) };
});

/**
 * The status to show on the source branch's tip. If the hub refused the tip, also the status of the commit that the
 * fleet still runs.
 */
export function statusesOf(
  view: HubView,
  diagnostics: readonly Diagnostic[],
  now = Date.now(),
): Map<Oid, CommitStatus> {
  const { tip, ledger } = view;
  const statuses = new Map<Oid, CommitStatus>();
  const errors = diagnostics.filter(({ severity }) => severity === 'error');
  const whole = fleetOf(view);
  if (whole && ledger?.source) {
    const judgement = judgementOf(whole.fleet, whole);
    const standing = standingConcerns({ ...whole, now }, judgement).filter(isStandingProblem).length;
    statuses.set(
      ledger.source.commit,
      obstacleTo(judgement, whole.fleet, diagnostics) ?? statusOf(judgement, standing),
    );
  }
  if (ledger?.refused?.commit !== undefined)
    statuses.set(ledger.refused.commit, failure(describeSourceRefusal(ledger.refused)));
  // If no commit has ever been valid, there is no ledger to record the refusal, so use the first diagnostic.
  if (tip !== undefined && !statuses.has(tip) && errors[0]) statuses.set(tip, failure(formatDiagnostic(errors[0])));
  return statuses;
}

export interface EarlierStatus {
  readonly status: CommitStatus;
  /** A later commit has changed some of the same resources, so their recovery does not undo this commit's failure. */
  readonly isOverwritten: boolean;
}

/** The status of a commit that the fleet has moved on from. One that was force-pushed away is superseded. */
export function statusOfEarlier(view: HubView, commit: Oid): EarlierStatus {
  const whole = fleetOf(view);
  if (!whole || !commitHistory(whole.fleet.ledger).some((each) => each.commit === commit))
    return { status: superseded(view.ledger?.source?.commit), isOverwritten: true };
  const judgement = judgementOf(whole.fleet, { ...whole, commit });
  return { status: statusOf(judgement, 0), isOverwritten: judgement.verdict.overwrittenBy !== undefined };
}

function superseded(by: Oid | undefined): CommitStatus {
  return { state: 'superseded', description: `Superseded${by ? ` by ${shortCommit(by)}` : ''} before it was live` };
}

function statusOf({ verdict, worst, unplaced }: Judgement, standing: number): CommitStatus {
  const { state, reason, placements, clusters, overwrittenBy } = verdict;
  if (state === 'Superseded') return superseded(overwrittenBy);
  if (state === 'Failed') return failure(describeProblem(reason, worst));
  const done = `${clusters.done}/${clusters.total} clusters done`;
  if (state === 'Live') {
    const own = clusters.total > 0 ? `${describeHealthy(placements)}, ${done}` : 'Changed nothing in the clusters';
    const later = overwrittenBy === undefined ? '' : `, partly as changed by ${shortCommit(overwrittenBy)}`;
    const rest = standing > 0 ? `. The fleet has ${describeStanding(standing)}` : '';
    const nowhere = unplaced.length > 0 ? `. No policy selects ${describeResources(unplaced)}` : '';
    return { state: 'success', description: toDescription(own + later + nowhere + rest) };
  }
  const { applied, wanted, healthy, noStatus } = placements;
  const counts = `${applied}/${wanted} applied, ${healthy - noStatus} healthy, ${done}`;
  // The end may be cut off, so a cause comes before the counts.
  const hasCause = !worst || (isProblem(worst) && worst.state !== 'Silent');
  const text = hasCause ? `${describeProblem(reason, worst).replace(/\.$/, '')}. ${counts}` : `${counts}. ${reason}`;
  return { state: 'pending', description: toDescription(text) };
}

const IMPACT_WORDS: Record<Impact, string> = {
  Outage: ' is down',
  Partial: ' is partly down',
  UpdateStuck: ' is stuck updating',
};
const SUBJECT_LIMIT = 45;

/** `reason` if it fits. Otherwise the cause moves to the front, and the clusters to the end. */
function describeProblem(reason: string, worst: ResourceGroup | undefined): string {
  if (!worst || reason.length <= DESCRIPTION_LIMIT) return reason;
  const { key, impact, clusters } = worst;
  const cause = causeOf(worst).replace(/\.$/, '');
  const subject = cut(describeResource(identityOf(key)), SUBJECT_LIMIT);
  const what = impact && cause !== worst.message ? IMPACT_WORDS[impact] : '';
  return `${subject}${what}: ${cause}${clusters.size > 0 ? ` (on ${clusters.toString()})` : ''}`;
}

/** A problem of the hub's own that keeps a commit from becoming live, and that no report shows. */
function obstacleTo(
  { verdict, scope }: Judgement,
  { readFailures }: FleetStatus,
  diagnostics: readonly Diagnostic[],
): CommitStatus | undefined {
  if (verdict.state === 'Live') return undefined;
  // If the host refused a work branch, the agent never sees the change.
  const unpublished = diagnostics.find(({ code, severity }) => code === 'PushRefused' && severity === 'error');
  if (unpublished) return failure(unpublished.message);
  if (verdict.failed || !scope.clusters.names.some((name) => readFailures.has(name))) return undefined;
  const warning =
    diagnostics.find(({ code }) => code === 'StateRepoDown') ??
    diagnostics.find(({ code }) => code === 'UnreadableReport');
  return warning && { state: 'pending', description: toDescription(warning.message) };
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
  return cut(line, DESCRIPTION_LIMIT);
}

const cut = (text: string, limit: number): string => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);
