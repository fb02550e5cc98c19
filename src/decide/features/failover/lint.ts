import { type Diagnostic, warningAt } from '../../../api/diagnostics.js';
import { ANNOTATIONS } from '../../../api/kubernetes/well-known.js';
import { affinitiesOf, matchesAffinity } from '../../../api/source/affinity.js';
import { describePolicy } from '../../../api/source/policy.js';
import type { LintInputs } from '../../lint/lint.js';
import { MISSED_HEARTBEATS } from '../../members/members.js';
import { silenceTolerationMs } from './causes.js';

/**
 * Warns about a policy whose toleration for silence is shorter than its clusters' heartbeat period. The toleration
 * starts only after several missed heartbeats, so failover takes much longer than the policy suggests.
 */
export function checkTolerations({ source: { policies, clusters }, ledger: { members } }: LintInputs): Diagnostic[] {
  return policies.flatMap((policy) => {
    const seconds = silenceTolerationMs(policy.spec) / 1000;
    if (seconds === 0 || seconds === Infinity) return [];
    const affinities = affinitiesOf(policy.spec.placement);
    const usable = clusters.filter((cluster) => affinities.some((affinity) => matchesAffinity(affinity, cluster)));
    const period = usable.reduce((longest, { name }) => Math.max(longest, members.get(name)?.heartbeatSeconds ?? 0), 0);
    if (period <= seconds) return [];
    const message = `${describePolicy(policy)} tolerates silence for ${seconds} s, but with a heartbeat every ${period} s failover takes about ${MISSED_HEARTBEATS * period + seconds} s. Shorten ${ANNOTATIONS.heartbeat}, or raise tolerationSeconds.`;
    return [warningAt(policy.location, 'TolerationTooShort', message)];
  });
}
