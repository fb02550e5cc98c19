import { addAmounts, formatAmounts, maxAmounts, parseQuantity, type Amounts } from '../api/kubernetes/quantity.js';
import { isChartToken } from '../api/protocol/chart-tokens.js';
import { SEALED } from '../api/protocol/secrets.js';
import { canonicalJson, isObject, objectAt, objectsAt, valueAt, type Json, type JsonObject } from '../base/json.js';
import type { ReplicaRequirements } from './interpreter.js';

/**
 * The resources and nodes that one pod of a template needs, or undefined if it asks for none. `field` is the template's
 * path, for error messages.
 */
export function podTemplateRequirements(podTemplate: unknown, field = ''): ReplicaRequirements | undefined {
  const spec = valueAt(podTemplate, 'spec');
  const requests = podRequests(spec, field ? `${field}.spec` : 'spec');
  const nodeClaim = nodeClaimOf(spec);
  if (requests.size === 0 && !nodeClaim) return undefined;
  return { ...(requests.size > 0 && { resourceRequest: formatAmounts(requests) }), ...(nodeClaim && { nodeClaim }) };
}

/**
 * The resources that kube-scheduler reserves for a pod, in milli-units. Throws on a malformed quantity; `field` is the
 * pod spec's path, for that message.
 */
export function podRequests(podSpec: unknown, field = 'spec'): Map<string, bigint> {
  const requestsOf = (container: JsonObject, at: string): Amounts =>
    new Map([...amountsAt(container, at, 'resources', 'limits'), ...amountsAt(container, at, 'resources', 'requests')]);

  // A sidecar (an init container with `restartPolicy: Always`) keeps running beside each later init container and
  // beside the main containers.
  let running: Amounts = new Map();
  let startupPeak: Amounts = new Map();
  for (const [index, container] of objectsAt(podSpec, 'initContainers').entries()) {
    const together = addAmounts(running, requestsOf(container, `${field}.initContainers[${index}]`));
    startupPeak = maxAmounts(startupPeak, together);
    if (container.restartPolicy === 'Always') running = together;
  }
  for (const [index, container] of objectsAt(podSpec, 'containers').entries()) {
    running = addAmounts(running, requestsOf(container, `${field}.containers[${index}]`));
  }

  // A pod-level request replaces the sum of the containers' requests. A pod-level limit is used only for a resource
  // that nothing requests.
  const requests = new Map([
    ...amountsAt(podSpec, field, 'resources', 'limits'),
    ...maxAmounts(running, startupPeak),
    ...amountsAt(podSpec, field, 'resources', 'requests'),
  ]);
  return addAmounts(requests, amountsAt(podSpec, field, 'overhead'));
}

/** An amount from a Chart's encrypted values counts as none. */
const isHidden = (value: Json): boolean => typeof value === 'string' && (value === SEALED || isChartToken(value));

function amountsAt(root: unknown, field: string, ...path: string[]): Amounts {
  const amounts: Amounts = new Map();
  for (const [name, value] of Object.entries(objectAt(root, ...path) ?? {})) {
    if (value === undefined || value === null || isHidden(value)) continue;
    const milli = typeof value === 'object' || typeof value === 'boolean' ? undefined : parseQuantity(value);
    if (milli === undefined || milli < 0n) {
      const found = canonicalJson(value).slice(0, 40);
      throw new Error(
        `${[field, ...path, name].join('.')} is ${found}. Write a quantity of 0 or more, such as 2, 500m or 128Mi.`,
      );
    }
    amounts.set(name, milli);
  }
  return amounts;
}

function nodeClaimOf(spec: unknown): JsonObject | undefined {
  const parts = Object.entries({
    nodeSelector: objectAt(spec, 'nodeSelector'),
    hardNodeAffinity: objectAt(spec, 'affinity', 'nodeAffinity', 'requiredDuringSchedulingIgnoredDuringExecution'),
    tolerations: objectsAt(spec, 'tolerations'),
  }).filter(([, part]) => hasEntries(part));
  return parts.length > 0 ? Object.fromEntries(parts) : undefined;
}

function hasEntries(value: Json | undefined): boolean {
  return (isObject(value) || Array.isArray(value)) && Object.keys(value).length > 0;
}
