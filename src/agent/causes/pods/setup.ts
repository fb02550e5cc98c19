// Between scheduling and the first container, a pod's status says only ContainerCreating. The errors are in Events.
import { objectsAt, stringAt } from '../../../base/json.js';
import { findCondition } from '../../../kinds/status-fields.js';
import { type Cause, MINUTE, type Wordings, sentences, wordingOf } from '../cause.js';
import { type SeenEvent, latestEvent } from '../events.js';
import type { PodFacts } from './pod-facts.js';
import { referenceCause } from './references.js';

/** A volume takes a while to leave its old node, and a new node's network plugin to start. */
const RETRYING_MS = MINUTE;
/** The kubelet retries every two minutes, and may record only one Event in five. */
const STALE_AFTER_MS = 15 * MINUTE;
/** These Events show that the volumes and the sandbox are there. */
const LATER_STEPS = ['Pulling', 'Pulled', 'Created', 'Started'];

/** A driver's error can quote its mount options, with a password. */
const VOLUME_ERRORS: Wordings = [
  [/Multi-Attach error/, 'Another node still uses the volume'],
  [/driver name ([\w.-]+) not found in the list of registered CSI drivers/, 'The node has no CSI driver $1'],
  [/hostPath type check failed/, 'The hostPath is missing, or of another type'],
  [/access denied|permission denied/i, 'Access is denied'],
];
const SANDBOX_ERRORS: Wordings = [
  [/no IP addresses available|failed to (?:assign|allocate) (?:an IP|for range)/i, 'No IP address is free'],
  [/no runtime for "([\w.-]+)" is configured|failed to find runtime handler ([\w.-]+)/, 'The node has no runtime $1$2'],
  [/sandbox image/, 'The sandbox image cannot be pulled'],
  [/network|cni/i, 'The network plugin fails'],
];

export function setupCause(facts: PodFacts): Cause | undefined {
  const { pod, events, now } = facts;
  if (findCondition(pod.status, 'PodReadyToStartContainers')?.status === 'True') return undefined;
  const progressAt = latestEvent(events, ({ reason }) => LATER_STEPS.includes(reason))?.lastAt ?? 0;
  const current = events.filter(({ lastAt }) => lastAt > Math.max(progressAt, now - STALE_AFTER_MS));

  const sandbox = latestEvent(current, ({ reason }) => ['FailedCreatePodSandBox', 'NetworkNotReady'].includes(reason));
  const attachedAt = latestEvent(events, ({ reason }) => reason === 'SuccessfulAttachVolume')?.lastAt ?? 0;
  const volumes = current.filter(
    ({ reason, lastAt }) =>
      lastAt > (sandbox?.lastAt ?? 0) &&
      (['FailedMount', 'FailedMapVolume'].includes(reason) || (reason === 'FailedAttachVolume' && lastAt > attachedAt)),
  );
  // The kubelet also records that it has waited too long for all volumes, which names no cause.
  const volume = latestEvent(volumes, ({ message }) => !message.startsWith('Unable to')) ?? volumes[0];
  if (volume) return volumeCause(volume, facts);
  if (!sandbox) return undefined;
  const message = sentences("The node cannot set up a pod's sandbox", wordingOf(sandbox.message, SANDBOX_ERRORS));
  return { reason: 'PodSandboxFailed', message, dueAt: firstOf(current, sandbox) + RETRYING_MS };
}

function volumeCause(event: SeenEvent, facts: PodFacts): Cause {
  const named = /for volume +"([^"]+)"/.exec(event.message)?.[1];
  // For a claim, the Event has the name of the PersistentVolume, which differs on each cluster.
  const isOwnName = objectsAt(facts.pod, 'spec', 'volumes').some((volume) => stringAt(volume, 'name') === named);
  const name = isOwnName ? named?.replace(/^(kube-api-access-).*/, '$1*') : undefined;
  const failure = `${name ? `Volume ${name}` : 'A volume'} cannot be ${event.reason === 'FailedAttachVolume' ? 'attached' : 'mounted'}`;
  return (
    referenceCause(event.message, facts, name) ?? {
      reason: 'VolumeFailed',
      message: sentences(failure, wordingOf(event.message, VOLUME_ERRORS)),
      dueAt: firstOf(facts.events, event) + RETRYING_MS,
    }
  );
}

/** An error that has an id in its text makes a new Event at each attempt. */
function firstOf(events: readonly SeenEvent[], { reason }: SeenEvent): number {
  return Math.min(...events.filter((each) => each.reason === reason).map(({ firstAt }) => firstAt));
}
