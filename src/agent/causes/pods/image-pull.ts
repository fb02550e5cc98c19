import { objectAt, stringAt } from '../../../base/json.js';
import { oneLine, shorten } from '../../../kinds/stable-message.js';
import { type Cause, MINUTE, type Wordings, messageIn, sentences, timeAt, wordingOf } from '../cause.js';
import { latestEvent } from '../events.js';
import type { Container, PodFacts } from './pod-facts.js';

/** The reasons for which a container waits, with what each tells by itself. */
const PULL_FAILURES = new Map([
  ['ErrImagePull', undefined],
  ['ImagePullBackOff', undefined],
  ['ErrImageNeverPull', 'The node does not have the image, and imagePullPolicy is Never'],
  ['ImageInspectError', 'The node cannot read its copy of the image'],
  ['RegistryUnavailable', 'The registry cannot be reached'],
  ['SignatureValidationFailed', "The image's signature is not accepted"],
]);

/** The errors of containerd, CRI-O and Docker. They quote URLs with tokens, so none is passed on. */
const PULL_ERRORS: Wordings = [
  [/toomanyrequests|too many requests/i, 'The registry limits the rate of pulls'],
  [
    /no match for platform|no (?:matching manifest|image found in (?:manifest list|image index))/,
    "The image is not built for the node's platform",
  ],
  [/no space left on device/, "The node's disk is full"],
  [/x509:|tls: failed to verify|HTTP response to HTTPS client/, "The node does not accept the registry's TLS setup"],
  [
    /repository does not exist or may require|requested access to the resource is denied/,
    'The repository does not exist, or needs credentials. Check the name and imagePullSecrets',
  ],
  [
    /unauthorized|forbidden|denied|authentication required|authorization failed|no basic auth|invalid username/i,
    'The registry denies access. Check imagePullSecrets',
  ],
  [
    /no such host|dial tcp|i\/o timeout|connection re(?:fused|set)|handshake timeout|deadline exceeded|Client\.Timeout|unreachable|unavailable|Bad Gateway|Gateway Time-?out|Internal Server Error|\bEOF\b/i,
    'The registry cannot be reached',
  ],
  [/short[- ]name/, "The node needs the name of a registry in the image's name"],
  [/not ?found|manifest unknown|name unknown/i, 'The image was not found'],
];

export function imageCause({ name, spec, status }: Container, { pod, events }: PodFacts): Cause | undefined {
  const reason = stringAt(status, 'state', 'waiting', 'reason') ?? '';
  if (reason !== 'InvalidImageName' && !PULL_FAILURES.has(reason)) return undefined;
  const image = stringAt(spec, 'image') ?? '';
  // A name that is not valid may be a URL with a password.
  const shown = shorten(oneLine(image.slice(0, 1000)).replace(/^.*@(?!sha\d+:)/, ''), 250);
  if (reason === 'InvalidImageName') return { reason, message: `The image name "${shown}" is not valid.` };

  // Before Kubernetes 1.32, the message of a back-off leaves out the error.
  const event = latestEvent(
    events,
    (each) => each.container === name && each.message.startsWith(`Failed to pull image "${image}"`),
  );
  const errors = [messageIn(objectAt(status, 'state', 'waiting')), event?.message ?? ''];
  const known = errors.map((error) => wordingOf(error.replaceAll(image, ''), PULL_ERRORS));
  const detail = PULL_FAILURES.get(reason) ?? known.find(Boolean);
  // The kubelet limits its own pulls, and so fails some whenever many pods start at once.
  const isQueued = !detail && errors.some((error) => error.includes('pull QPS exceeded'));
  return {
    reason: 'ImagePullBackOff',
    message: sentences(`Cannot pull the image ${shown}`, detail),
    dueAt: isQueued ? timeAt(pod.metadata, 'creationTimestamp') + 2 * MINUTE : undefined,
    needsEvents: !detail,
  };
}
