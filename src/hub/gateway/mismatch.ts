import { type Diagnostic, warningAt } from '../../api/diagnostics.js';
import { anyUsesGateway } from '../../api/protocol/cluster-access.js';
import type { HubView } from '../../fleet/fleet-state.js';

/** Warns if the Fleet has a gateway and the running hub serves none, or the reverse. */
export function gatewayMismatch(view: HubView | undefined, servesGateway: boolean): Diagnostic[] {
  const { source, ledger } = view ?? {};
  if (!source) return [];
  const { gateway } = source.fleet;
  if (gateway !== undefined && !servesGateway) {
    const message = `The Fleet has the gateway ${gateway}, but this hub serves none, so the clusters that use it get no changes. Start the hub with --gateway, or remove spec.gateway.`;
    return [warningAt(undefined, 'GatewayNotServed', message)];
  }
  if (gateway !== undefined) return [];
  if (anyUsesGateway(ledger?.members)) {
    const message =
      'Some clusters have yet to move from the gateway, and this hub serves none. Start the hub with --gateway until "gitmada wait --for moved" succeeds.';
    return servesGateway ? [] : [warningAt(undefined, 'GatewayNotServed', message)];
  }
  if (!servesGateway) return [];
  const message =
    'This hub serves a gateway, but the Fleet has no spec.gateway, so no cluster is placed on it. Set spec.gateway to its public URL, or remove --gateway.';
  return [warningAt(undefined, 'GatewayUnused', message)];
}
