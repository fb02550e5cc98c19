// The health of a custom kind, from the habits that most controllers share.
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { type JsonObject, isObject, objectAt, stringAt, valueAt } from '../../base/json.js';
import { conditionFindings, latestConditions, truthOf } from './conditions.js';
import { countFindings } from './counts.js';
import { fieldFindings, messageFindings, partsOf } from './fields.js';
import { type Finding, verdictOf } from './findings.js';
import { areCurrent } from './generations.js';
import { describeCondition, describeField } from './verdicts.js';
import { meaningOf } from './words.js';

/** Where the Gateway API keeps the conditions that each Gateway or listener gives an object. */
const ATTACHMENTS = ['parents', 'ancestors', 'listeners'];
/** Kinds that run once, and for which `Running` is not the goal. */
const RUNS_ONCE = /^(?!.*(Cron|Scheduled)).*(Run|Job|Workflow|Experiment|Build|Backup|Restore|Snapshot|Migration)$/;

/** Undefined if nothing in the status tells the object's health. */
export function byConventions(live: Manifest): HealthVerdict | undefined {
  const status = objectAt(live, 'status') ?? { phase: stringAt(live, 'status') };
  const conditions = latestConditions(status);
  // Only the controller knows how many replicas it takes for the object to be ready.
  const saysReady = conditions.some((each) => each.type === 'Ready' && truthOf(each));
  const findings = [
    ...conditionFindings(conditions),
    ...fieldFindings(status),
    ...partFindings(status, live),
    ...countFindings(live).map((finding) => (saysReady ? needsNoPods(finding) : finding)),
    ...runFindings(live),
  ];
  const adjust = isPausedOnPurpose(live) ? whilePaused : hasRunToEnd(status) ? needsNoPods : undefined;
  return verdictOf(adjust ? findings.map(adjust) : findings) ?? verdictOf(messageFindings(status));
}

/** Whether the spec asks the controller to leave the object alone. */
export function isSuspended({ spec }: Manifest): boolean {
  return ['paused', 'pause', 'suspend', 'suspended'].some((key) => valueAt(spec, key) === true);
}

function isPausedOnPurpose(live: Manifest): boolean {
  const asksToStop = ([key, value]: [string, unknown]): boolean => {
    if (/^(stop|stopped|shutdown|hibernate|hibernated|disabled)$/.test(key)) return value === true;
    if (/^(running|enabled|active|replicas)$/.test(key)) return value === false || value === 0;
    return /(state|status|phase|runStrategy)$/i.test(key) && typeof value === 'string' && meaningOf(value) === 'Paused';
  };
  return isSuspended(live) || Object.entries(objectAt(live, 'spec') ?? {}).some(asksToStop);
}

/** An object that has paused as its spec asks is as it should be. */
function whilePaused(finding: Finding): Finding {
  return finding.level === 'Paused'
    ? { ...finding, level: 'Good', isSummary: true, isReadyFalse: false }
    : needsNoPods(finding);
}

function needsNoPods(finding: Finding): Finding {
  return ['NotReady', 'NoPodReady', 'PodsNotReady'].includes(finding.level) ? { ...finding, isMinor: true } : finding;
}

function hasRunToEnd(status: JsonObject): boolean {
  return ['phase', 'state'].some((key) => /^(succeeded|completed?|finished)$/i.test(stringAt(status, key) ?? ''));
}

function runFindings({ kind, spec, status }: Manifest): Finding[] {
  if (!RUNS_ONCE.test(kind) || valueAt(spec, 'schedule')) return [];
  const key = ['phase', 'state', 'status'].find((each) => /^(running|started)$/i.test(stringAt(status, each) ?? ''));
  if (key) return [{ level: 'Working', describe: () => describeField(`status.${key}`, valueAt(status, key)) }];
  const running = stillRunning(latestConditions(status));
  return running ? [{ level: 'Working', describe: () => describeCondition(running), isMinor: true }] : [];
}

/** Some controllers leave `Running=True` after the end, and add a condition or change its reason. */
function stillRunning(conditions: readonly JsonObject[]): JsonObject | undefined {
  const holding = conditions.filter(truthOf);
  const running = holding.find(({ type }) => type === 'Running');
  const words = [stringAt(running, 'reason'), ...holding.map((each) => stringAt(each, 'type'))];
  return words.some((word) => meaningOf(word ?? '') === 'Done') ? undefined : running;
}

/** The findings in the conditions of the object's parts, such as a route's parents. */
function partFindings(status: JsonObject, live: Manifest): Finding[] {
  return Object.entries(status).flatMap(([key, value]): Finding[] => {
    if (/history|^last|^prev/i.test(key)) return [];
    const parts = (isObject(value) ? [value] : partsOf(value)).filter((part) => 'conditions' in part);
    // A controller may leave its entry behind when the object no longer refers to it.
    const current = parts.map(latestConditions).filter((conditions) => areCurrent(conditions, live) !== false);
    const isAttachment = ATTACHMENTS.includes(key);
    if (isAttachment && parts.length > 0 && current.flat().length === 0)
      return [{ level: 'Working', describe: () => `No entry of status.${key} is about the latest change yet.` }];
    return current.flatMap(conditionFindings).map((finding) => ({
      level: finding.level === 'Final' ? 'Failing' : finding.level,
      describe: finding.describe,
      isMinor: !isAttachment || finding.isMinor,
    }));
  });
}
