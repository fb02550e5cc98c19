// Views print a message after its subject: `Deployment shop/web on a, b: MESSAGE`.
import { type ResourceKey, describeResource, identityOf } from '../api/kubernetes/identity.js';
import { ClusterSet } from '../api/ledger/cluster-set.js';
import { shortList } from '../base/words.js';

/** `Deployment shop/web and 3 more`. */
export function describeResources(keys: readonly ResourceKey[]): string {
  return shortList(
    keys.map((key) => describeResource(identityOf(key))),
    1,
    2,
  );
}

/** `a, b, c and 4 more`. */
export const nameClusters = (clusters: readonly string[]): string => ClusterSet.of(clusters).toString();

/**
 * Replaces a resource's name in a message with "the resource". Messages from the hub and the agents name their subject,
 * but a view has already printed it. Without the name, resources that wait for the same cause also have equal messages,
 * and can share one line.
 */
export function withoutSubject(message: string, resource: Parameters<typeof describeResource>[0] | undefined): string {
  if (!resource) return message;
  const subject = describeResource(resource);
  const unprefixed = message.startsWith(`${subject}: `) ? message.slice(subject.length + 2) : message;
  const [first = '', ...rest] = unprefixed.split(subject);
  return rest.reduce((before, after) => {
    // `Job shop/web` is also a part of `CronJob shop/web` and of `Job shop/web-2`.
    const isPartOfAnother = /\w$/.test(before) || /^([\w/-]|[.:]\w)/.test(after);
    if (isPartOfAnother) return before + subject + after;
    const lead = before.replace(/\b[Tt]he $/, '');
    return `${lead}${/(^|[.?!] )$/.test(lead) ? 'The' : 'the'} resource${after}`;
  }, first);
}
