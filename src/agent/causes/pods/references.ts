import { type Cause, SETTLE_MS, timeAt } from '../cause.js';
import type { PodFacts } from './pod-facts.js';

type Kind = 'Secret' | 'ConfigMap';

/** A missing Secret, ConfigMap or key, from the kubelet's error about an environment variable or a volume. */
export function referenceCause(error: string, { pod }: PodFacts, volume?: string): Cause | undefined {
  const missing = (kind: Kind, message: string): Cause => ({
    reason: `Missing${kind}`,
    message,
    dueAt: timeAt(pod.metadata, 'creationTimestamp') + SETTLE_MS,
  });
  const kindOf = (word: string): Kind => (/^secret/i.test(word) ? 'Secret' : 'ConfigMap');

  const [, type, name] = /\b(secret|configmap)s? "([\w.-]+)" not found/.exec(error) ?? [];
  if (type) return missing(kindOf(type), `${kindOf(type)} ${name} does not exist.`);
  const [, key, kind, owner] = /couldn't find key ([\w.-]+) in (Secret|ConfigMap) [\w.-]+\/([\w.-]+)/.exec(error) ?? [];
  if (kind) return missing(kindOf(kind), `${kind} ${owner} has no key ${key}.`);
  const [, source, item] = /references non-existent (secret|config) key(?:: ([\w.-]+))?/.exec(error) ?? [];
  if (!source) return undefined;
  return missing(
    kindOf(source),
    `The ${kindOf(source)} of volume ${volume} ${item ? `has no key ${item}` : 'lacks a key'}.`,
  );
}
