import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import { ANNOTATIONS } from '../../api/kubernetes/well-known.js';
import { GATEWAY_REPO, accessOf } from '../../api/protocol/cluster-access.js';
import { isLoopback } from '../../base/urls.js';
import type { LintInputs } from './lint.js';

export function checkGateway({ source: { fleet, clusters } }: LintInputs): Diagnostic[] {
  if (fleet.gateway === undefined) return [];
  const warnings = clusters.flatMap((cluster) => {
    const { stateRepo, agentKeys } = accessOf(cluster, fleet);
    if (stateRepo !== GATEWAY_REPO || agentKeys) return [];
    const message = `Cluster ${cluster.name} lists no key, so its agent cannot sign in to the gateway. Run "gitmada join ${cluster.name}" for a cluster that has no agent yet. Otherwise start the agent with --signing-key, and put the public key in the annotation ${ANNOTATIONS.agentKeys}.`;
    return [warningAt(cluster.location, 'GatewayNeedsKeys', message)];
  });
  const { protocol, hostname } = new URL(fleet.gateway);
  if (protocol === 'https:' || isLoopback(hostname)) return warnings;
  const message = `The Fleet's spec.gateway is plain http, so anyone on the network can read each cluster's manifests and unsealed Secrets. Use https://, with --gateway-cert-file or behind an Ingress.`;
  return [warningAt(fleet.location, 'GatewayNotEncrypted', message), ...warnings];
}
