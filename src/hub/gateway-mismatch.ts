import { type Diagnostic, warningAt } from '../api/diagnostics.js';
import type { Source } from '../api/source/source.js';

/** Warns if the Fleet has a gateway and the running hub serves none, or the reverse. */
export function gatewayMismatch(source: Source | undefined, servesGateway: boolean): Diagnostic[] {
  if (!source) return [];
  const { gateway } = source.fleet;
  if (gateway !== undefined && !servesGateway) {
    const message = `The Fleet has the gateway ${gateway}, but this hub serves none, so the clusters that use it get no changes. Start the hub with --gateway, or remove spec.gateway.`;
    return [warningAt(undefined, 'GatewayNotServed', message)];
  }
  if (gateway !== undefined || !servesGateway) return [];
  const message =
    'This hub serves a gateway, but the Fleet has no spec.gateway, so no cluster is placed on it. Set spec.gateway to its public URL, or remove --gateway.';
  return [warningAt(undefined, 'GatewayUnused', message)];
}
