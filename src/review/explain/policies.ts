import type { Manifest } from '../../api/kubernetes/identity.js';
import type { Binding } from '../../api/ledger/ledger.js';
import { type PropagationPolicy, describePolicy } from '../../api/source/policy.js';
import type { Source } from '../../api/source/source.js';
import { digestCached } from '../../base/json.js';
import { CronPolicyIndex } from '../../decide/features/cronjobs/policies.js';
import type { MatchingPolicy } from '../../scheduler/claim.js';
import { nearMiss } from '../../status/near-miss.js';
import type { PolicyVerdict } from './explanation.js';

const MAX_NEAR_MISSES = 10;
const selectsBy = ({ precision }: MatchingPolicy): string => ['kind', 'labels', 'name'][precision - 1] ?? 'kind';

/** Explains the policy in force, every other policy that selects the resource, and those that nearly select it. */
export function explainPolicies(
  manifest: Manifest,
  { claim }: Pick<Binding, 'claim'>,
  source: Source,
): PolicyVerdict[] {
  const contenders = new CronPolicyIndex(source).policiesFor(manifest);
  const [best] = contenders;
  const verdictOn = (policy: PropagationPolicy, verdict: PolicyVerdict['verdict'], message: string): PolicyVerdict => ({
    policy: describePolicy(policy),
    ...policy.location,
    verdict,
    message,
  });
  const ranked = contenders.map((contender) =>
    best && contender !== best
      ? verdictOn(contender.policy, 'Lost', whyLost(contender, best))
      : verdictOn(
          contender.policy,
          'Won',
          `The policy selects the resource by ${selectsBy(contender)}, with priority ${contender.policy.spec.priority}`,
        ),
  );

  const current =
    claim &&
    best &&
    describePolicy(claim.policy) === describePolicy(best.policy) &&
    digestCached(claim.spec) === digestCached(best.policy.spec);
  const message =
    'The resource still follows the version of this policy that last took effect, although the policy has since changed or no longer wins';
  const kept: PolicyVerdict[] =
    claim && !current ? [{ policy: describePolicy(claim.policy), verdict: 'Kept', message }] : [];

  const selecting = new Set(contenders.map(({ policy }) => policy));
  const near = source.policies
    .filter((policy) => !selecting.has(policy))
    .flatMap((policy) => {
      const [miss] = policy.spec.resourceSelectors.flatMap((selector) => nearMiss(selector, manifest) ?? []);
      return miss === undefined ? [] : [verdictOn(policy, 'NearMiss', miss)];
    });
  return [...kept, ...ranked, ...near.slice(0, MAX_NEAR_MISSES)];
}

/** Names the first ranking rule on which the losing policy falls behind the winner. */
function whyLost(loser: MatchingPolicy, winner: MatchingPolicy): string {
  const [lost, won] = [loser.policy, winner.policy];
  if (lost.namespace === undefined && won.namespace !== undefined)
    return "A policy in the resource's namespace comes before a cluster-wide one, whatever their priorities";
  if (lost.spec.priority !== won.spec.priority)
    return `The policy's priority ${lost.spec.priority} is below ${won.spec.priority}`;
  if (loser.precision !== winner.precision)
    return `The policy selects by ${selectsBy(loser)}, and the winner more precisely, by ${selectsBy(winner)}`;
  if (loser.byChart && !winner.byChart)
    return "The policy selects the resource's Chart, and the winner selects the resource itself";
  return `The policies tie on priority and precision, and "${won.name}" sorts before "${lost.name}"`;
}
