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
  /** The headers and TLS settings for a request. Includes an `agent` only if the kubeconfig sets a proxy. */
  current(): Promise<RequestOptions>;
  /**
   * Call after a 401, to have the credentials reloaded. Does nothing if they were already reloaded after `options` was
   * issued.
   */
  refused(options: RequestOptions): void;
}

type CredentialLoader = () => Promise<RequestOptions>;

/** Loading credentials reads the certificate files from disk each time, so the result is cached for this long. */
const CACHE_MS = 10_000;
const PLUGIN_TIMEOUT_MS = 60_000;

/**
 * Importing the KubeConfig class of @kubernetes/client-node costs 0.7 s and 75 MB. So tokens, certificates and exec
 * plugins are handled without that class, and only rarer settings import it.
 */
function loaderFor(context: KubeContext): CredentialLoader {
  const { cluster, user } = context;
  const authenticator = [new ExecAuth(), new FileAuth()].find((each) => each.isAuthProvider(user));
  const needsKubeConfig = cluster.proxyUrl || cluster.server.startsWith('http:') || user.username;
  const loader =
    needsKubeConfig || (user.authProvider && !authenticator)
      ? withKubeConfig(context)
      : withoutKubeConfig(context, authenticator);
  return async () => {
    const options = await loader();
    return {
      ...options,
      headers: { ...withoutLineBreaks(options.headers), ...context.impersonation },
      // Like kubectl, trust every certificate in the CA file. By default Node also requires the root of an intermediate
      // CA.
      ...(options.ca && { allowPartialTrustChain: true }),
    };
  };
}

function withoutKubeConfig(
  { cluster, user }: KubeContext,
  authenticator: ExecAuth | FileAuth | undefined,
): CredentialLoader {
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

function withKubeConfig({ cluster, user }: KubeContext): CredentialLoader {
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

/** A token file usually ends in a newline, which is not allowed in a header. */
function withoutLineBreaks(headers: RequestOptions['headers'] = {}): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value).trim()]));
}

export function loadCredentials(selection: KubeconfigSelection, clock: Clock): KubeCredentials {
  const first = readKubeContext(selection);
  const server = new URL(first.cluster.server);
  // Reloads stay on the first context. Otherwise `kubectl config use-context` would redirect a running agent's
  // credentials.
  const reread = (): KubeContext =>
    first.context === undefined ? first : readKubeContext({ ...selection, context: first.context });
  let loader: CredentialLoader | undefined = loaderFor(first);
  let cached: { options: RequestOptions; at: number } | undefined;
  let pending: Promise<RequestOptions> | undefined;

  const obtain = async (): Promise<RequestOptions> => {
    const load = async (): Promise<RequestOptions> => (loader ??= loaderFor(reread()))();
    try {
      const options = await waitAtMost(PLUGIN_TIMEOUT_MS, clock, load());
      if (options === TIMED_OUT)
        throw new Error(
          `the credential plugin did not finish within ${PLUGIN_TIMEOUT_MS / 1000} s. Run the "exec" command of the kubeconfig's user by hand, and check that it does not wait for a login.`,
        );
      cached = { options, at: clock.elapsed() };
      return options;
    } catch (cause) {
      const prefix = `Cannot get credentials for ${server.origin}`;
      // JSON.parse quotes its input in the error, and the plugin's output may contain a token.
      if (cause instanceof SyntaxError)
        throw badConfig(
          `${prefix}: the credential plugin did not print JSON. Run the "exec" command of the kubeconfig's user by hand, and check that it prints only an ExecCredential.`,
        );
      throw badConfig(`${prefix}: ${messageOf(cause).trim()}`, cause);
    } finally {
      pending = undefined;
    }
  };

  return {
    server,
    current: () =>
      cached && clock.elapsed() - cached.at < CACHE_MS ? Promise.resolve(cached.options) : (pending ??= obtain()),
    refused(options) {
      if (cached?.options === options) loader = cached = undefined;
    },
  };
}
