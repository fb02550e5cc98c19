// Runs the checks in a row of the table.
import type { Manifest } from '../../api/kubernetes/identity.js';
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { type Json, type JsonObject, isObject, valueAt } from '../../base/json.js';
import { latestConditions } from './conditions.js';
import { detailIn, partsOf } from './fields.js';
import type { Check, Outcome } from './row.js';
import { HEALTHY, describeCondition, describeField, unhealthy, unknown } from './verdicts.js';

const VERDICTS: Record<Outcome, (message: string) => HealthVerdict> = {
  Healthy: () => HEALTHY,
  Reconciling: (message) => unknown('Reconciling', message),
  Paused: (message) => unknown('Paused', message),
  Impaired: (message) => unhealthy('Impaired', message),
  NotReady: (message) => unhealthy('NotReady', message),
  Degraded: (message) => unhealthy('Degraded', message),
};
const GRAVEST_FIRST = ['Degraded', 'NotReady', 'Impaired', 'Paused', 'Reconciling', 'Healthy'] as const;

interface Match {
  readonly value: Json;
  /** The object that has the value. */
  readonly holder: JsonObject;
}

/** The verdict of the first check that has one. */
export function byChecks(checks: readonly Check[], live: Manifest): HealthVerdict | undefined {
  for (const check of checks) {
    const verdict = 'than' in check ? compare(check, live) : lookUp(check, live);
    if (verdict) return verdict;
  }
  return undefined;
}

function compare(check: Extract<Check, { than: string }>, live: Manifest): HealthVerdict | undefined {
  const [value, other] = [check.path, check.than].map((path) => matchesOf(live, path)[0]?.value);
  if (other === undefined) return undefined;
  // A count of 0 is often left out.
  const holds = check.is === 'less' ? Number(value ?? 0) < Number(other) : value !== undefined && value !== other;
  return holds ? VERDICTS[check.then](check.message) : undefined;
}

function lookUp(check: Exclude<Check, { than: string }>, live: Manifest): HealthVerdict | undefined {
  const outcomeOf = ({ value }: Match): Outcome | undefined =>
    GRAVEST_FIRST.find((outcome) => check[outcome]?.some((listed) => listed === value)) ?? check.otherwise;
  const matches = matchesOf(live, check.path);
  for (const outcome of GRAVEST_FIRST) {
    const match = matches.find((each) => outcomeOf(each) === outcome);
    if (match) return outcome === 'Healthy' ? HEALTHY : VERDICTS[outcome](describe(check, match, live));
  }
  return undefined;
}

function describe(
  { path, detail }: Exclude<Check, { than: string }>,
  { value, holder }: Match,
  live: Manifest,
): string {
  if (path.includes('.conditions[') && !detail) return describeCondition(holder);
  const text = detail ? matchesOf(live, detail)[0]?.value : detailIn(holder);
  return describeField(path, value, typeof text === 'string' && text !== value ? text : undefined);
}

/** The values at a path. An empty text counts as no value. */
function matchesOf(live: Manifest, path: string): Match[] {
  const steps = path.match(/conditions\[[^\]]+\]|\[[^\]]+\]|[^.[]+/g) ?? [];
  let matches: Match[] = [{ value: live, holder: {} }];
  for (const step of steps) {
    matches = matches.flatMap(({ value: parent }) => {
      const holder = isObject(parent) ? parent : {};
      return childrenOf(parent, step).flatMap((value) =>
        (value ?? '') === '' ? [] : { value: value as Json, holder },
      );
    });
  }
  return matches;
}

function childrenOf(parent: Json, step: string): (Json | undefined)[] {
  if (step === '[*]') return partsOf(parent);
  const [, name, key = step] = /^(conditions)?\[(.+)\]$/.exec(step) ?? [];
  return name ? latestConditions(parent).filter(({ type }) => key === '*' || type === key) : [valueAt(parent, key)];
}
