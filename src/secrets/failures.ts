import { type Diagnostic, errorAt, warningAt } from '../api/diagnostics.js';
import { describeResource, identityOf } from '../api/kubernetes/identity.js';
import { ANNOTATIONS } from '../api/kubernetes/well-known.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import type { Ledger } from '../api/ledger/ledger.js';
import type { Source } from '../api/source/source.js';
import { groupBy } from '../base/collections.js';
import { HOW_TO_ADD_AGE_KEY } from '../decide/render/sealable.js';
import { formatMib } from '../git/limits.js';
import { SEALING_BUDGET } from './budget.js';
import { type SealRequest, isAlreadyPublished } from './plan.js';
import type { SealFailureReason } from './sealer.js';

export interface SealFailure {
  readonly request: SealRequest;
  readonly reason: SealFailureReason;
  /** The cluster still has the current values, but sealed to keys that its Cluster no longer lists. */
  readonly isStale: boolean;
}

/** Each completes a sentence such as "Secret shop/db is not sent to a: ". */
const FAILURE_MESSAGES: Record<SealFailureReason, string> = {
  NoRecipient: `the Cluster has no key to seal it to. ${HOW_TO_ADD_AGE_KEY}`,
  InvalidRecipient: `${ANNOTATIONS.ageRecipients} holds a key that cannot be encrypted to. Replace that key`,
  CiphertextGone:
    'the source no longer has the encrypted values of the released version. A newer change to it is being held: release that change, or revert it',
  SealsTooLarge: `the sealed copies of all Secrets would exceed ${formatMib(SEALING_BUDGET.totalBytes)}. Make Secrets smaller, or place them on fewer clusters`,
  MissingAgeKey:
    'the hub cannot decrypt its SOPS file or stored values. Add the key for those to --age-key-file, or check the KMS or Vault that has it',
};

/** One diagnostic for each Secret and reason, naming all the clusters that it applies to. */
export function describeSealFailures(failures: readonly SealFailure[], ledger: Ledger, source: Source): Diagnostic[] {
  const groups = groupBy(
    failures.filter((failure) => needsReporting(failure, ledger)),
    ({ request, reason, isStale }) => `${request.resource} ${reason} ${isStale}`,
  );
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map(({ request: { resource: key }, reason, isStale }) => {
      const location = source.templates.get(key)?.variants[0].location;
      const clusters = ClusterSet.of(group.map(({ request }) => request.cluster)).toString();
      const what = isStale ? 'stays sealed to the old keys of' : 'is not sent to';
      const resource = describeResource(identityOf(key));
      const message = `${resource} ${what} ${clusters}: ${FAILURE_MESSAGES[reason]}.`;
      const diagnostic = isStale ? warningAt(location, 'StaleSeal', message) : errorAt(location, reason, message);
      // The hub logs `resource` as a field.
      return { ...diagnostic, resource };
    }),
  );
}

/**
 * Whether a failure needs its own diagnostic. A missing age key (`NoRecipient`) needs none if the binding already has a
 * wait that says so, if the cluster's work branch has the same values in plaintext anyway, or if the cluster is leaving
 * the fleet, so that there is no Cluster object to add a key to.
 */
function needsReporting({ request, reason }: SealFailure, { bindings, members }: Ledger): boolean {
  if (reason !== 'NoRecipient') return true;
  const { resource, cluster } = request;
  const isReported = bindings.get(resource)?.waits.some((wait) => wait.reason === reason && wait.clusters.has(cluster));
  return !isReported && !isAlreadyPublished(request) && !members.get(cluster)?.leaving;
}
