// What the conditions of a kind without a rule say about its health.
import { type JsonObject, isObject, objectsAt, stringAt, valueAt } from '../../base/json.js';
import type { Finding, Level } from './findings.js';
import { describeCondition } from './verdicts.js';
import { type Meaning, meaningOf, meaningOfType } from './words.js';

/** Types that sum up the whole object. */
const SUMMARY = /^(ready|available|healthy|succeeded)$/i;
/** Types that must hold even if the object is ready, since they say whether its latest spec has taken effect. */
const ESSENTIAL =
  /^(accepted|admitted|applied|completed?|deployed|established|programmed|reconciled|resolvedrefs|synced|valid)$/i;
/** Types that are False on a healthy object that is idle, or that has nothing to upgrade to. */
const OPTIONAL =
  /Active$|Enabled$|Found$|Warnings$|^(Idle|Updated|Primary|Standby|Running|Started)$|(Update|Upgrade|Version)s?Available$/;
/** Reasons for which a condition is False by choice. */
export const BY_CHOICE =
  /disabled|skipped|unmanaged|not_?(required|needed|enabled|configured|applicable|requested|managed)/i;
/** Types of work that hold up even an object that is ready. Others, such as `Syncing`, may be True for good. */
const CHANGE =
  /Progress|Reconciling|Rolling|Updat|Upgrad|Creating|Deleting|Installing|Provisioning|Replacing|Restarting|^Scaling|^Pending$/;
const MAX_CONDITIONS = 200;

/** The latest condition of each type. Some controllers append a condition for each change, and keep the old ones. */
export function latestConditions(holder: unknown): JsonObject[] {
  const latest = new Map<string, JsonObject>();
  for (const condition of listed(holder).slice(-MAX_CONDITIONS)) {
    const type = stringAt(condition, 'type');
    if (type && timeOf(condition) >= timeOf(latest.get(type))) latest.set(type, condition);
  }
  return [...latest.values()];
}

function listed(holder: unknown): JsonObject[] {
  const conditions = valueAt(holder, 'conditions');
  if (!isObject(conditions)) return objectsAt(holder, 'conditions');
  return Object.entries(conditions).flatMap(([type, condition]) => (isObject(condition) ? { type, ...condition } : []));
}

function timeOf(condition: JsonObject | undefined): number {
  const times = ['lastTransitionTime', 'lastUpdateTime'].map((key) => Date.parse(stringAt(condition, key) ?? '') || 0);
  return Math.max(...times);
}

/** A condition without a status is listed only while it holds. */
export function truthOf({ status = true }: JsonObject): boolean | undefined {
  const text = typeof status === 'string' ? status.toLowerCase() : status;
  if (text === true || text === 'true') return true;
  return text === false || text === 'false' ? false : undefined;
}

export function isSummaryCondition({ type }: JsonObject): boolean {
  return typeof type === 'string' && SUMMARY.test(type);
}

export function conditionFindings(conditions: readonly JsonObject[]): Finding[] {
  const settled = conditions.filter(
    (each) => /^(Ready|Running|Succeeded)$/.test(stringAt(each, 'type') ?? '') && truthOf(each),
  );
  const settledAt = Math.max(0, ...settled.map(timeOf));
  return conditions.flatMap((condition) => {
    const reading = read(condition);
    if (!reading) return [];
    const isMinor = isLeftOver(condition, settledAt) || isAside(condition) || reading.isMinor;
    return { ...reading, isMinor, describe: () => describeCondition(condition) };
  });
}

/** Some controllers leave `Creating=True` or `Error=True` in the list when they later add `Ready=True`. */
function isLeftOver(condition: JsonObject, readyAt: number): boolean {
  const isKeptUp = /Progressing|Reconciling|Degraded|Paused|Suspended/.test(stringAt(condition, 'type') ?? '');
  const isEarlier = timeOf(condition) > 0 && timeOf(condition) < readyAt;
  return isEarlier && truthOf(condition) === true && !isKeptUp && !isSummaryCondition(condition);
}

/** A condition about a past backup, or one that its controller marks as mere information. */
function isAside(condition: JsonObject): boolean {
  const isAboutBackups = /Backup/.test(stringAt(condition, 'type') ?? '');
  return !isSummaryCondition(condition) && (isAboutBackups || condition.severity === 'Info');
}

type Reading = Omit<Finding, 'describe'>;

function read(condition: JsonObject): Reading | undefined {
  const type = stringAt(condition, 'type') ?? '';
  const reason = stringAt(condition, 'reason') ?? '';
  const why = meaningOfReason(condition, reason);
  const meaning = meaningOfType(type);
  const truth = truthOf(condition);
  if (truth === true) return readTrue(type, meaning, why, reason);
  const isGoal = (meaning === 'Good' || meaning === 'Done') && !OPTIONAL.test(type);
  if (SUMMARY.test(type)) return readSummary(type, truth, why);
  if (BY_CHOICE.test(reason)) return undefined;
  if (truth === undefined && isNote(type, why, reason)) return undefined;
  if (isGoal) return readUnmet(type, truth, meaning, why);
  return truth === false ? readFalse(type, meaning, why) : undefined;
}

/** Some conditions are Unknown for good, and only hold a number, or a remark on a check that has passed. */
function isNote(type: string, why: Meaning | undefined, reason: string): boolean {
  return why === 'Done' || (reason !== '' && why === undefined && !ESSENTIAL.test(type));
}

function meaningOfReason(condition: JsonObject, reason: string): Meaning | undefined {
  if (condition.severity === 'Error') return 'Failing';
  const meaning = meaningOf(reason);
  // Some controllers name the step in the reason, and its result only in the message.
  if (meaning === 'Working' && /^(error|failed)\b/i.test(stringAt(condition, 'message') ?? '')) return 'Failing';
  // With the status Unknown, a reason such as Knative's `RevisionMissing` is part of an ordinary start.
  const isStarting = truthOf(condition) === undefined && isFailure(meaning) && !/error|fail/i.test(reason);
  return isStarting ? 'Working' : meaning;
}

const isFailure = (meaning: Meaning | undefined): meaning is 'Final' | 'Failing' =>
  meaning === 'Final' || meaning === 'Failing';
const isGood = (meaning: Meaning | undefined): boolean => meaning === 'Good' || meaning === 'Done';

function readTrue(
  type: string,
  meaning: Meaning | undefined,
  why: Meaning | undefined,
  reason: string,
): Reading | undefined {
  // `FetchFailed` is one step that is tried again, and `Failed` is the end.
  if (/^(Failed|Stalled|Aborted)$/.test(type)) return { level: 'Final' };
  if (isFailure(meaning)) return { level: 'Failing', isSummary: /^(NotReady|Unavailable|Unhealthy)$/.test(type) };
  if (meaning === 'Paused') return readStopped(type, why);
  if (meaning === 'Doubtful') return type.startsWith('Partially') ? { level: 'NotReady', isMinor: true } : undefined;
  // Like a Deployment, many kinds keep `Progressing=True` after the end, and change only its reason.
  if (meaning === 'Working')
    return hasEnded(type, why, reason) ? undefined : { level: 'Working', isMinor: !CHANGE.test(type) };
  return readMet(type, meaning, why);
}

function readStopped(type: string, why: Meaning | undefined): Reading | undefined {
  if (/^(Paused|Suspended)$/.test(type)) return { level: 'Paused' };
  return why === 'Done' ? undefined : { level: 'Paused', isMinor: true };
}

function readMet(type: string, meaning: Meaning | undefined, why: Meaning | undefined): Reading | undefined {
  // `Completed=True` may say only that a run has ended, and its reason how.
  if (/^(Completed?|Done|Finished)$/.test(type) && isFailure(why)) return { level: why };
  // Operators that are made with Ansible sum up a good run as `Running=True (Successful)`.
  if (SUMMARY.test(type) || (type === 'Running' && why === 'Done')) return { level: 'Good', isSummary: true };
  if (meaning !== undefined || isGood(why)) return { level: 'Good' };
  return isFailure(why) ? { level: 'Failing', isMinor: true } : undefined;
}

function hasEnded(type: string, why: Meaning | undefined, reason: string): boolean {
  const staysTrue = /^(Progress|Reconcil)ing$/.test(type) || !CHANGE.test(type);
  return why === 'Done' || (staysTrue && why === 'Good' && !/Updated|Created|Started|Found/.test(reason));
}

function readSummary(type: string, truth: false | undefined, why: Meaning | undefined): Reading {
  if (truth === undefined) return { level: isFailure(why) ? 'Failing' : 'Working', isSummary: true };
  // Tekton and Knative end a run with `Succeeded=False`, but others use it for a run that has not ended.
  const isEnd = type === 'Succeeded' && isFailure(why);
  return { level: isEnd ? 'Final' : levelOfUnmet(why), isSummary: true, isReadyFalse: type === 'Ready' };
}

function levelOfUnmet(why: Meaning | undefined): Level {
  if (isFailure(why)) return 'Failing';
  return why === 'Working' || why === 'Paused' ? why : 'NotReady';
}

function readUnmet(type: string, truth: false | undefined, meaning: Meaning, why: Meaning | undefined): Reading {
  const isUnderWay = (truth === undefined || meaning === 'Done') && !isFailure(why);
  const isEssential = ESSENTIAL.test(type) || (truth === false && /^No(Err|Fail)|Reconcile|ResourceSynced/.test(type));
  return { level: isUnderWay ? 'Working' : levelOfUnmet(why), isMinor: !isEssential && why !== 'Final' };
}

function readFalse(type: string, meaning: Meaning | undefined, why: Meaning | undefined): Reading | undefined {
  // The reason of `Degraded=False` may be left from the last failure.
  if (isFailure(meaning)) return { level: 'Good' };
  // A step in words that are not known, such as `RolledOut=False (Progressing)`.
  if (meaning === undefined && why === 'Working' && /ed(Out)?$/.test(type)) return { level: 'Working', isMinor: true };
  if (!isFailure(why)) return undefined;
  if (type === 'Progressing') return { level: why, isMinor: why !== 'Final' };
  return { level: 'Failing', isMinor: true };
}
