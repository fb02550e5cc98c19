// What the plain fields in the status of a custom kind say about its health.
import { type Json, type JsonObject, isObject, stringAt } from '../../base/json.js';
import { BY_CHOICE } from './conditions.js';
import type { Finding, Level } from './findings.js';
import { describeField } from './verdicts.js';
import { type Meaning, meaningOf } from './words.js';

const STATE = /^(current|overall)?_?(phase|state|status|health|healthStatus|compliant)$/i;
const PART_STATE = /(phase|state|status|health|result)$/i;
const FLAG =
  /^(is)?(ready|readyToUse|healthy|available|valid|accepted|applied|synced|reconciled|success|provisioned)$/i;
const FAILURE_FLAG = /^(is|has)?(failed|error|errors|degraded|aborted|abort)$/i;
const ERROR = /(^err|error|failure|problem)s?_?(message|msg|reason|description|detail|summary|text)?s?$/i;
/** Fields that list the object's parts, each with a state of its own. */
const PARTS = /(statuses|components|members|modules|health)$/i;
/** Fields about the past or about a wish, and not about the present. */
const NOT_NOW = /^(last(?!Operation)|prev|old|desired|target|requested|expected|observedSpec)|history/i;
const MAX_PARTS = 100;

export function fieldFindings(status: JsonObject): Finding[] {
  return Object.entries(status).flatMap(([key, value]) => {
    const path = `status.${key}`;
    if (ERROR.test(key) && typeof value !== 'boolean') return errorFindings(key, value);
    if (key === 'conditions' || NOT_NOW.test(key)) return [];
    if (typeof value !== 'object') return scalarFindings(status, key, value, path);
    const own = isObject(value) ? nestedFindings(value, key, path) : [];
    // The name of a part may be that of a pod, so it is left out.
    const parts = PARTS.test(key) ? partsOf(value).flatMap((part) => nestedFindings(part, '', `${path}[*]`)) : [];
    return [...own, ...parts];
  });
}

export function partsOf(value: Json | undefined): JsonObject[] {
  const parts = isObject(value) ? Object.values(value) : Array.isArray(value) ? value : [];
  return parts.filter(isObject).slice(0, MAX_PARTS);
}

/** For a status that says nothing else. A sentence is too loose to count beside a phase or a condition. */
export function messageFindings(status: JsonObject): Finding[] {
  return ['reason', 'message'].flatMap((key) => {
    const text = stringAt(status, key) ?? '';
    return asPart({ level: levelOf(meaningOf(text)), describe: () => describeField(`status.${key}`, undefined, text) });
  });
}

function levelOf(meaning: Meaning | undefined): Level {
  if (meaning === 'Doubtful') return 'NotReady';
  return meaning === 'Done' ? 'Good' : (meaning ?? 'Unrecognized');
}

function scalarFindings(holder: JsonObject, key: string, value: Json | undefined, path: string): Finding[] {
  const describe = (): string => describeField(path, value, detailIn(holder));
  if (typeof value === 'boolean' || (typeof value === 'string' && /^(true|false)$/i.test(value)))
    return flagFindings(key, /^t/i.test(String(value)), describe);
  if (typeof value !== 'string' || value === '' || !(STATE.test(key) || PART_STATE.test(key))) return [];
  const finding = { level: levelOf(meaningOf(value)), describe, isSummary: true };
  if (STATE.test(key)) return [finding];
  // A step such as `upgradeStatus` may be "NotStarted" or "Unknown" for good.
  const isMinor = /^(not_? ?\w+|unknown|pending)$/i.test(value) && !/ready/i.test(value);
  return BY_CHOICE.test(value) ? [] : asPart({ ...finding, isMinor });
}

function flagFindings(key: string, flag: boolean, describe: () => string): Finding[] {
  if (flag && FAILURE_FLAG.test(key)) return [{ level: 'Failing', describe }];
  return FLAG.test(key) || STATE.test(key) ? [{ level: flag ? 'Good' : 'NotReady', describe, isSummary: true }] : [];
}

/** One part may be switched off, or have failed for good, while the whole goes on. */
function asPart(finding: Finding): Finding[] {
  const { level } = finding;
  if (level === 'Unrecognized' || level === 'Paused') return [];
  return [{ ...finding, level: level === 'Final' ? 'Failing' : level, isSummary: false }];
}

/** Such as `status.health.status` and `status.applicationState.state`, or for a part `status.backup.phase`. */
function nestedFindings(holder: JsonObject, name: string, path: string): Finding[] {
  const isWhole = STATE.test(name) || /^(app|application|cluster|job|lastOperation)(State|Status)?$/.test(name);
  return Object.entries(holder).flatMap(([key, value]) => {
    const isState = STATE.test(key) || (STATE.test(name) && /^(name|type|value|code)$/.test(key));
    if (!isState && !FLAG.test(key)) return [];
    const findings = scalarFindings(holder, isState ? 'state' : key, value, `${path}.${key}`);
    if (isWhole) return findings;
    return findings.flatMap(asPart).map((finding) => ({ ...finding, isMinor: key !== 'health' }));
  });
}

function errorFindings(key: string, value: Json | undefined): Finding[] {
  const first = Array.isArray(value) ? value[0] : value;
  const text = isObject(first) ? detailIn(first) : first;
  if (typeof text !== 'string' || /^(|none|<?nil>?|null|ok|0|n\/a|no ?errors?)$/i.test(text.trim())) return [];
  // Cluster API sets these two fields only for a problem that needs a person.
  const level = key === 'failureMessage' || key === 'failureReason' ? 'Final' : 'Failing';
  return [{ level, describe: () => describeField(`status.${key}`, undefined, text), isMinor: NOT_NOW.test(key) }];
}

const DETAILS = ['errorMessage', 'errorDescription', 'error', 'message', 'phaseReason', 'reason', 'description'];

/** The text beside a phase that explains it. */
export function detailIn(holder: unknown): string | undefined {
  return DETAILS.map((key) => stringAt(holder, key)).find(Boolean);
}
