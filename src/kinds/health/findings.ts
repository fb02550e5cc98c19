// A status says several things at once. Each is a finding, and the gravest one becomes the verdict.
import type { HealthVerdict } from '../../api/protocol/health-reasons.js';
import { HEALTHY, unhealthy, unknown } from './verdicts.js';

/**
 * From the gravest:
 * - `Final`: the controller has given up.
 * - `Failing`: the status names an error.
 * - `Paused`, `Working`: the controller has not finished, which explains why the object is not ready.
 * - `NotReady`, `NoPodReady`, `PodsNotReady`: not ready, and the status does not say why.
 * - `Good`: evidence of health.
 * - `Unrecognized`: a phase in words that are not known. It counts only if nothing else does.
 */
const LEVELS = [
  'Final',
  'Failing',
  'Paused',
  'Working',
  'NotReady',
  'NoPodReady',
  'PodsNotReady',
  'Good',
  'Unrecognized',
] as const;
export type Level = (typeof LEVELS)[number];

export interface Finding {
  readonly level: Level;
  /** Made only for the finding that decides, because making a stable message is costly. */
  readonly describe: () => string;
  /** The finding is about the whole object, as `Ready` and `phase` are, and not about one part of it. */
  readonly isSummary?: boolean;
  /** The finding counts only if no summary says that the object is healthy. */
  readonly isMinor?: boolean;
  /** The finding is `Ready=False`, whatever level its reason gives it. */
  readonly isReadyFalse?: boolean;
}

export function verdictOf(all: readonly Finding[]): HealthVerdict | undefined {
  const isUp = all.some(({ level, isSummary }) => isSummary && level === 'Good');
  const findings = isUp ? all.filter(({ isMinor }) => !isMinor) : all;
  const rank = ({ level, isSummary }: Finding): number => 2 * LEVELS.indexOf(level) + (isSummary ? 0 : 1);
  const [gravest] = findings.toSorted((a, b) => rank(a) - rank(b));
  if (!gravest) return undefined;
  if (gravest.level === 'Good') return HEALTHY;
  const isReadyFalse = findings.some((finding) => finding.isReadyFalse);
  const isDown = isReadyFalse || (!isUp && findings.some(saysDown));
  return verdictFor(gravest, { isDown, isReadyFalse });
}

function saysDown({ level, isSummary = false }: Finding): boolean {
  return level === 'NoPodReady' || (isSummary && (level === 'Failing' || level === 'NotReady'));
}

function verdictFor({ level, describe }: Finding, whole: { isDown: boolean; isReadyFalse: boolean }): HealthVerdict {
  const message = describe();
  if (level === 'Final') return unhealthy('Degraded', message);
  if (level === 'Unrecognized')
    return unknown('UnrecognizedStatus', `${message} If that is healthy, write a Lua rule.`);
  // Like a Deployment that is rolling out, an object that is not ready is Unhealthy even while it is worked on, so that
  // application failover moves one that never gets ready.
  if (level === 'Working' || level === 'Paused')
    return (whole.isReadyFalse ? unhealthy : unknown)(level === 'Paused' ? level : 'Reconciling', message);
  if (!whole.isDown) return unhealthy('Impaired', message);
  return unhealthy(level === 'NoPodReady' ? level : 'NotReady', message);
}
