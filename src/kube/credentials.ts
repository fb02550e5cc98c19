import type { KubeConfig } from '@kubernetes/client-node';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import { FileAuth } from '@kubernetes/client-node/dist/file_auth.js';
import { readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { messageOf } from '../api/diagnostics.js';
import type { Clock } from '../runtime/clock.js';
import { TIMED_OUT, waitAtMost } from '../runtime/timeout.js';
import { type KubeconfigSelection, type KubeContext, badConfig, readKubeContext } from './kubeconfig.js';

export interface KubeCredentials {
  readonly server: URL;
  /** Headers and TLS settings for a request. There is an `agent` only where a proxy is configured. */
  current(): Promise<RequestOptions>;
  /** The server refused these: read everything again, unless that has happened since. */
  refused(options: RequestOptions): void;
}

type CredentialLoader = () => Promise<RequestOptions>;

/** A source reads the certificate files on each call, so its answer is kept for this long. */
const REUSE_MS = 10_000;
const PLUGIN_TIMEOUT_MS = 60_000;

/** The library's KubeConfig class costs 0.7 s and 75 MB, so it is loaded only for what its light parts cannot do. */
function sourceFor(login: KubeContext): CredentialLoader {
  const { cluster, user } = login;
  const authenticator = [new ExecAuth(), new FileAuth()].find((each) => each.isAuthProvider(user));
  const isRare = cluster.proxyUrl || cluster.server.startsWith('http:') || user.username;
  const source =
    isRare || (user.authProvider && !authenticator) ? wholeLibrary(login) : lightParts(login, authenticator);
  return async () => {
    const options = await source();
    return {
      ...options,
      headers: { ...withoutLineBreaks(options.headers), ...login.impersonation },
      // Like kubectl, trust each certificate of the file. Node alone would want the root of an intermediate CA as well.
      ...(options.ca && { allowPartialTrustChain: true }),
    };
  };
}

function lightParts({ cluster, user }: KubeContext, authenticator: ExecAuth | FileAuth | undefined): CredentialLoader {
  return async () => {
    const headers: OutgoingHttpHeaders = {};
    const options: RequestOptions = {
      headers,
      ca: pem(cluster.caFile, cluster.caData),
      cert: pem(user.certFile, user.certData),
      key: pem(user.keyFile, user.keyData),
      ...(cluster.tlsServerName && { servername: cluster.tlsServerName }),
      ...(cluster.skipTLSVerify && { rejectUnauthorized: false }),
    };
    await authenticator?.applyAuthentication(user, options);
    if (user.token) headers.Authorization = `Bearer ${user.token}`;
    return options;
  };
}

function pem(file: string | undefined, base64: string | undefined): string | undefined {
  if (file) return readFileSync(file, 'utf8');
  return base64 ? Buffer.from(base64, 'base64').toString() : undefined;
}

function wholeLibrary({ cluster, user }: KubeContext): CredentialLoader {
  let config: KubeConfig | undefined;
  return async () => {
    if (!config) {
      config = new (await import('@kubernetes/client-node/dist/config.js')).KubeConfig();
      config.loadFromClusterAndUser(cluster, user);
    }
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    return { ...options, agent: cluster.proxyUrl ? options.agent : undefined };
  };
}

/** A token file usually ends in a line break, which a header may not hold. */
function withoutLineBreaks(headers: RequestOptions['headers'] = {}): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value).trim()]));
}

export function loadCredentials(choice: KubeconfigSelection, clock: Clock): KubeCredentials {
  const first = readKubeContext(choice);
  const server = new URL(first.cluster.server);
  // Someone may switch the file's current context while we run. That must not move us to another cluster.
  const reread = (): KubeContext =>
    first.context === undefined ? first : readKubeContext({ ...choice, context: first.context });
  let source: CredentialLoader | undefined = sourceFor(first);
  let held: { options: RequestOptions; at: number } | undefined;
  let pending: Promise<RequestOptions> | undefined;

  const obtain = async (): Promise<RequestOptions> => {
    const load = async (): Promise<RequestOptions> => (source ??= sourceFor(reread()))();
    try {
      const options = await waitAtMost(PLUGIN_TIMEOUT_MS, clock, load());
      if (options === TIMED_OUT) throw new Error('the credential plugin did not answer');
      held = { options, at: clock.elapsed() };
      return options;
    } catch (cause) {
      const start = `Cannot get credentials for ${server.origin}`;
      // A syntax error quotes the text, which may be a token.
      if (cause instanceof SyntaxError) throw badConfig(`${start}: the credential plugin did not print JSON`);
      throw badConfig(`${start}: ${messageOf(cause).trim()}`, cause);
    } finally {
      pending = undefined;
    }
  };

  return {
    server,
    current: () =>
      held && clock.elapsed() - held.at < REUSE_MS ? Promise.resolve(held.options) : (pending ??= obtain()),
    refused(options) {
      if (held?.options === options) source = held = undefined;
    },
  };
}
