import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import { keyOfManifest } from '../../api/kubernetes/identity.js';
import type { FederatedQuota, Template, Variant } from '../../api/source/source.js';
import { compareText, digest } from '../../base/json.js';

/**
 * The ResourceQuota template for a FederatedResourceQuota, with one variant for each static assignment. Undefined if
 * there are none.
 */
export function quotaTemplate({ namespace, name, assignments }: FederatedQuota): Template | undefined {
  const [first, ...others] = assignments
    .toSorted((a, b) => compareText(a.clusterName, b.clusterName))
    .map(({ clusterName, hard, location }): Variant => {
      const manifest = { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name, namespace }, spec: { hard } };
      return { manifest, digest: digest(manifest), location, targetCluster: { clusterNames: [clusterName] } };
    });
  return first && { key: keyOfManifest(first.manifest), variants: [first, ...others], direct: true };
}

export function quotaWarnings(quota: FederatedQuota, clusters: ReadonlySet<string>): Diagnostic[] {
  const name = `FederatedResourceQuota ${quota.namespace}/${quota.name}`;
  if (quota.assignments.length === 0) {
    const message = `${name} limits nothing: spec.overall alone is not enforced. Add staticAssignments.`;
    return [warningAt(quota.location, 'NotEnforced', message)];
  }
  return quota.assignments
    .filter(({ clusterName }) => !clusters.has(clusterName))
    .map(({ clusterName, location }) => {
      const message = `${name} has an assignment for ${clusterName}, and the source has no such Cluster. Correct or remove it.`;
      return warningAt(location, 'UnknownCluster', message);
    });
}
