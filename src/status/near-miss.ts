import type { Manifest } from '../api/kubernetes/identity.js';
import { matchesLabels } from '../api/kubernetes/selectors.js';
import { LABELS } from '../api/kubernetes/well-known.js';
import type { ResourceSelector } from '../api/source/policy.js';
import { stringAt } from '../base/json.js';
import { suggest } from '../base/suggest.js';

/**
 * If a selector misses the resource in exactly one detail, such as a typo in the name, says which. Undefined if the
 * selector is plainly meant for another resource.
 */
export function nearMiss(selector: ResourceSelector, { apiVersion, kind, metadata }: Manifest): string | undefined {
  const { name, namespace, labels } = metadata;
  const misses = typeMisses(selector, apiVersion, kind);
  if (selector.namespace && selector.namespace !== namespace) {
    const specific = selector.name ?? selector.labelSelector;
    misses.push(specific && `The selector covers only the namespace ${selector.namespace}`);
  }
  if (selector.name) {
    if (selector.name !== name)
      misses.push(suggest(selector.name, [name]) && `The selector asks for the name ${selector.name}`);
  } else {
    misses.push(...labelMisses(selector, labels));
  }
  if (misses.length === 0 && labels?.[LABELS.claimedBy] !== undefined)
    return `The label ${LABELS.claimedBy} stops every policy from selecting the resource`;
  return misses.length === 1 ? misses[0] : undefined;
}

/**
 * One message for each way in which the selector's kind or apiVersion differs from the resource's. An entry is
 * undefined if the difference does not look like a typo, and the selector then counts as no near miss.
 */
function typeMisses(selector: ResourceSelector, apiVersion: string, kind: string): (string | undefined)[] {
  const misses: (string | undefined)[] = [];
  if (selector.kind !== '*' && selector.kind !== kind)
    misses.push(suggest(selector.kind, [kind]) && `The selector asks for the kind ${selector.kind}, not ${kind}`);
  if (selector.apiVersion !== '*' && selector.apiVersion !== apiVersion) {
    const message = `The selector asks for apiVersion ${selector.apiVersion}, not ${apiVersion}`;
    misses.push(selector.kind === '*' ? undefined : message);
  }
  return misses;
}

function labelMisses({ labelSelector }: ResourceSelector, labels: Manifest['metadata']['labels']): string[] {
  const { matchLabels = {}, matchExpressions = [] } = labelSelector ?? {};
  const has = (key: string): string => {
    const value = stringAt(labels, key);
    return value === undefined ? 'the resource lacks it' : `the resource has ${key}=${value}`;
  };
  return [
    ...Object.entries(matchLabels)
      .filter(([key, value]) => stringAt(labels, key) !== value)
      .map(([key, value]) => `The selector asks for the label ${key}=${value}, and ${has(key)}`),
    ...matchExpressions
      .filter((expression) => !matchesLabels({ matchExpressions: [expression] }, labels))
      .map(
        ({ key, operator, values }) =>
          `The selector asks for the label ${key} ${operator}${values?.length ? ` (${values.join(', ')})` : ''}, and ${has(key)}`,
      ),
  ];
}
