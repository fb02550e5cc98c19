import { objectsAt, stringAt } from '../../../base/json.js';
import { stableMessage } from '../../../kinds/stable-message.js';
import type { LiveObject } from '../../../kube/api.js';
import { type Cause, MINUTE, SECOND, SETTLE_MS, type Wordings, sentences, timeAt, wordingOf } from '../cause.js';
import { latestEvent } from '../events.js';
import { type ClaimFacts, type PodFacts, withoutPodName } from './pod-facts.js';

/** How long a provisioner may take, while it reports no error. */
const PROVISIONING_MS = 3 * MINUTE;
/** A provisioner's first attempts often time out. */
const RETRYING_MS = 30 * SECOND;

/** The errors of Kubernetes' own volume controller, which retrying does not help. */
const BINDING_ERRORS: Wordings = [
  [/storageclass\.storage\.k8s\.io "([\w.-]+)" not found/, 'StorageClass $1 does not exist'],
  [
    /no persistent volumes available for this claim and no storage class is set/,
    'No volume fits, and the claim has no StorageClass',
  ],
];

export function claimNamesOf(pod: LiveObject): string[] {
  return objectsAt(pod, 'spec', 'volumes').flatMap((volume) => {
    if (volume.ephemeral) return [`${pod.metadata.name}-${stringAt(volume, 'name')}`];
    return stringAt(volume, 'persistentVolumeClaim', 'claimName') ?? [];
  });
}

export const isBound = (claim: LiveObject | undefined): boolean =>
  stringAt(claim, 'status', 'phase') === 'Bound' && !claim?.metadata.deletionTimestamp;

export function claimCause({ pod, claims }: PodFacts): Cause | undefined {
  const causes = claims.flatMap((claim) => (isBound(claim.object) ? [] : [causeOfClaim(claim, pod)]));
  return causes.toSorted((a, b) => (a.dueAt ?? 0) - (b.dueAt ?? 0))[0];
}

export function provisioningCause(claim: string, since: number): Cause {
  return { reason: 'UnboundClaim', message: `${claim} has no volume.`, dueAt: since + PROVISIONING_MS };
}

function causeOfClaim({ name, object, events }: ClaimFacts, pod: LiveObject): Cause {
  const claim = `PersistentVolumeClaim ${withoutPodName(name, pod)}`;
  const podAt = timeAt(pod.metadata, 'creationTimestamp');
  if (!object || object.metadata.deletionTimestamp) {
    const message = `${claim} ${object ? 'is being deleted' : 'does not exist'}.`;
    return { reason: 'UnboundClaim', message, dueAt: podAt + SETTLE_MS };
  }
  const waiting = provisioningCause(claim, podAt);
  const failure = latestEvent(events, ({ reason }) =>
    ['ProvisioningFailed', 'FailedBinding', 'VolumeMismatch'].includes(reason),
  );
  if (!failure) {
    const provisioner = object.metadata.annotations?.['volume.kubernetes.io/storage-provisioner'];
    return {
      ...waiting,
      message: sentences(
        waiting.message,
        provisioner && stableMessage(`The provisioner ${provisioner} has not made one`),
      ),
    };
  }
  const known = wordingOf(failure.message, BINDING_ERRORS);
  const node = object.metadata.annotations?.['volume.kubernetes.io/selected-node'];
  const error = withoutPodName(failure.message, pod).replace(/[\w.-]*\w/g, (word) => (word === node ? '<node>' : word));
  const message = sentences(waiting.message, known ?? `The error is: ${stableMessage(error, 200)}`);
  return { ...waiting, message, dueAt: Math.max(podAt, failure.firstAt) + (known ? SETTLE_MS : RETRYING_MS) };
}
