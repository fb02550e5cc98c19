import type { Metrics } from '../../runtime/metrics.js';
import { ENDPOINTS, endpointOf } from '../protocol/endpoints.js';
import type { GatewayServer, ServerObserver } from './server.js';

const NAMES = new Map<string | undefined, string>(Object.entries(ENDPOINTS).map(([name, path]) => [path, name]));

/** Every label has a fixed set of values, so that no caller can add a series. `server` is read at each scrape. */
export function gatewayServerMetrics(metrics: Metrics, server: () => GatewayServer | undefined): ServerObserver {
  const requests = metrics.counter(
    'gateway_requests_total',
    'Requests to the gateway, by endpoint and result: Answered, Gone (the client left first), or the reason for a refusal.',
    ['endpoint', 'result'],
  );
  const closed = metrics.counter(
    'gateway_connections_closed_total',
    'Connections that the gateway closed at a limit: Expired (no sign-in in time), TooManyAnonymous, TooManyOfCluster, Pipelined, or Full.',
    ['reason'],
  );
  metrics.gauges('gateway_connections', 'Open connections, by state: anonymous or signedIn.', ['state'], () =>
    Object.entries(server()?.usage.connections ?? {}).map(([state, count]) => [{ state }, count]),
  );
  metrics.gauge('gateway_sessions', 'Sessions of agents that have signed in.', () => server()?.usage.sessions);
  metrics.gauge(
    'gateway_buffered_bytes',
    'Memory that fetches and pushes under way hold.',
    () => server()?.usage.bufferedBytes,
  );
  metrics.gauge(
    'gateway_certificate_expiry_timestamp_seconds',
    "When the gateway's TLS certificate expires. Absent without `--gateway-cert-file`.",
    () => {
      const expiresAt = server()?.usage.certificateExpiresAt;
      return expiresAt && expiresAt / 1000;
    },
  );
  return {
    onRequest: (target, result) => requests.inc({ endpoint: NAMES.get(endpointOf(target)) ?? 'other', result }),
    onClosed: (reason) => closed.inc({ reason }),
  };
}
