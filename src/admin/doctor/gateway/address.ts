// The checks on a gateway's public URL, which are the same from the hub and from a site. None needs a sign-in.
import http from 'node:http';
import https from 'node:https';
import { type PeerCertificate, TLSSocket } from 'node:tls';
import { messageOf } from '../../../api/diagnostics.js';
import { formatAge } from '../../../base/duration.js';
import { isLoopback } from '../../../base/urls.js';
import { REPORT_LIMITS } from '../../../gateway/git/report-pack.js';
import { probeGateway } from '../../../gateway/probe-client.js';
import { ENDPOINTS, endpointUrl } from '../../../gateway/protocol/endpoints.js';
import type { Probe } from '../../../gateway/protocol/probe.js';
import { REASON_HEADER } from '../../../gateway/protocol/refusals.js';
import type { Network } from '../../../net/network.js';
import { type Finding, failure, ok, warning } from '../finding.js';

const TIMEOUT_MS = 10_000;
/** Each probe has a connection of its own, so a few of them reach every replica behind a load balancer. */
const PROBES = 4;
const EXPIRY_WARNING_MS = 14 * 24 * 3_600_000;

/** By the code of Node's TLS error. */
const CERTIFICATE_FIXES: readonly (readonly [RegExp, string])[] = [
  [/ALTNAME/, "Get a certificate for the URL's host name, or correct the URL."],
  [/CERT_HAS_EXPIRED|CERT_NOT_YET_VALID/, "Renew the certificate, or correct this machine's clock."],
  [
    /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/,
    "Check that the TLS Secret exists and holds the whole chain. For a private CA, set --ca-file or the charts' git.caConfigMap.",
  ],
];

/** `network` must not have been used for this URL: a resumed TLS session does not show the certificate. */
export async function checkAddress(url: string, network: Network, now: number): Promise<Finding[]> {
  // If this fails, the probes say why.
  const front = await announceLargestReport(url, network).catch(() => undefined);
  const probes: Probe[] = [];
  try {
    while (probes.length < PROBES) probes.push(await probeGateway(network, url));
  } catch (error) {
    return [unreachable(url, error)];
  }
  return [
    checkProbes(url, probes),
    ...checkTls(url, front?.certificate, now),
    ...(front?.isRefused ? [TOO_SMALL] : []),
  ];
}

const TOO_SMALL = warning(
  'gateway.body-size',
  "A proxy before the gateway would refuse the largest reports, so a large cluster's status may stop.",
  "Raise its limit on request bodies, such as nginx's client_max_body_size, to 17 MiB.",
);

function unreachable(url: string, error: unknown): Finding {
  const code = ((error as Error).cause as NodeJS.ErrnoException | undefined)?.code ?? '';
  const [, fix] = CERTIFICATE_FIXES.find(([pattern]) => pattern.test(code)) ?? [];
  if (fix) return failure('gateway.tls', `The certificate of ${url} is refused. ${messageOf(error)}`, fix);
  return failure(
    'gateway.url',
    `${url} does not answer as a gateway. ${messageOf(error)}`,
    "Check that a hub is ready and runs with --gateway (its chart's gateway.url), and that DNS, the Ingress and any proxy lead there.",
  );
}

function checkProbes(url: string, probes: readonly Probe[]): Finding {
  if (probes.some(({ ready }) => !ready)) {
    const message = `The hub at ${url} has not read its state from git, so no agent can sign in.`;
    return failure('gateway.url', message, "Check the hub's log, and its access to the git host.");
  }
  if (new Set(probes.map(({ instance }) => instance)).size === 1)
    return ok('gateway.url', `${url} answers as a gateway, and one hub is active there.`);
  return warning(
    'gateway.url',
    `Several hubs are active at ${url}, so agents keep losing their sessions.`,
    'Give every replica the same --lease. If the hub has just restarted, run doctor again.',
  );
}

export function checkTls(
  url: string,
  certificate: Pick<PeerCertificate, 'valid_from' | 'valid_to'> | undefined,
  now: number,
): Finding[] {
  const { protocol, hostname } = new URL(url);
  if (protocol === 'http:' && !isLoopback(hostname)) {
    const message = `${url} has no TLS, so anyone on the way can read manifests and status.`;
    return [warning('gateway.tls', message, 'Give the Ingress or the hub a certificate, and use an https URL.')];
  }
  if (!certificate?.valid_to) return [];
  const [from, to] = [Date.parse(certificate.valid_from), Date.parse(certificate.valid_to)];
  const message = `The certificate is trusted, names ${hostname}, and expires in ${formatAge(to - now)}.`;
  // A short-lived certificate is renewed with about a third of its life left.
  if (to - now > Math.min(EXPIRY_WARNING_MS, (to - from) / 5)) return [ok('gateway.tls', message)];
  return [warning('gateway.tls', message, 'Renew it. Once it has expired, no agent can connect.')];
}

/** Asks to send a body of that size, and never sends it. A proxy with a lower limit refuses on the headers alone. */
async function announceLargestReport(
  url: string,
  network: Network,
): Promise<{ isRefused: boolean; certificate?: PeerCertificate }> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const route = await network.route(endpointUrl(url, ENDPOINTS.probe), { stallTimeoutMs: TIMEOUT_MS, signal });
  const headers = {
    ...route.headers,
    expect: '100-continue',
    'content-length': REPORT_LIMITS.bytes,
  } as http.OutgoingHttpHeaders;
  const request = (route.protocol === 'https:' ? https : http).request({ ...route, method: 'POST', headers, signal });
  return new Promise((resolve, reject) => {
    const finish = (isRefused: boolean): void => {
      const { socket } = request;
      resolve({ isRefused, certificate: socket instanceof TLSSocket ? socket.getPeerCertificate() : undefined });
      request.destroy();
    };
    request
      .on('continue', () => finish(false))
      .on('response', ({ statusCode, headers }) => finish(statusCode === 413 && !(REASON_HEADER in headers)))
      .on('error', reject);
  });
}
