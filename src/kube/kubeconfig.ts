// @kubernetes/client-node is used to parse kubeconfig entries and obtain credentials, but not to send requests. Its
// object API passes manifests through generated models that drop fields: a NetworkPolicy lost `ingress[].from`, which
// allows all traffic. Its KubeConfig class imports those models too (0.7 s and 75 MB), so only that class's helpers are
// imported.
import { type Cluster, type User, newClusters, newUsers } from '@kubernetes/client-node/dist/config_types.js';
import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { parse } from 'yaml';
import { messageOf } from '../api/diagnostics.js';
import { type JsonObject, objectsAt, stringAt, valueAt } from '../base/json.js';
import { decodeText } from '../base/text.js';
import { KubeError } from './errors.js';
import { impersonationHeaders } from './impersonation.js';

export interface KubeconfigSelection {
  readonly kubeconfig?: string;
  readonly context?: string;
  /** The folder with a pod's service account token and CA. Default: where Kubernetes mounts them. */
  readonly serviceAccountDir?: string;
}

/** One context of a kubeconfig, with its paths made absolute. */
export interface KubeContext {
  /** The context's name. Undefined when running in a pod with its service account. */
  readonly context?: string;
  readonly cluster: Cluster;
  readonly user: User;
  /** The `Impersonate-*` headers for the user's `as`, `as-uid`, `as-groups` and `as-user-extra`. */
  readonly impersonation?: Readonly<Record<string, string[]>>;
}

interface ConfigFile {
  readonly file: string;
  readonly config: unknown;
}

/** A context, cluster or user entry, and the kubeconfig file that it came from. */
interface Entry {
  readonly file: string;
  readonly entry: JsonObject;
}

/** The `exec` section of a user: a credential plugin. */
interface Plugin {
  readonly apiVersion?: string;
  readonly provideClusterInfo?: boolean;
  command?: string;
  env?: readonly { name: string; value: string }[] | null;
}

const SERVICE_ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

export const badConfig = (message: string, cause?: unknown): KubeError =>
  new KubeError(0, 'BadConfig', message, {}, { cause });

const tokenProvider = (tokenFile: string): unknown => ({ name: 'tokenFile', config: { tokenFile } });

/**
 * Searches as kubectl does. The library's search is not used, because it falls back to whatever is on `localhost:8080`.
 */
function configFiles({ kubeconfig }: KubeconfigSelection): string[] {
  if (kubeconfig !== undefined) return [kubeconfig];
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const found = listed.filter((file) => existsSync(file));
  if (listed.length > 0) return found.length > 0 ? found : listed;
  return [join(homedir(), '.kube', 'config')].filter((file) => existsSync(file));
}

function withFileInErrors<T>(file: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    // Keep only the first line. The rest of a YAML error quotes the file, which contains credentials.
    throw badConfig(`Cannot read the kubeconfig ${file}: ${messageOf(cause).split('\n')[0]}`);
  }
}

function readConfigFile(file: string): ConfigFile {
  const read = (): unknown => parse(decodeText(readFileSync(file)).text, { logLevel: 'error', merge: true });
  return { file, config: withFileInErrors(file, read) };
}

const resolveBeside = (file: string, path: string | undefined): string | undefined =>
  path && resolve(dirname(file), path);

function clusterOf({ file, entry }: Entry): Cluster | undefined {
  const [cluster] = newClusters([entry], { onInvalidEntry: 'filter' });
  const isUsable = cluster && /^https?:\/\//.test(cluster.server) && URL.canParse(cluster.server);
  return isUsable ? { ...cluster, caFile: resolveBeside(file, cluster.caFile) } : undefined;
}

function userOf({ file, entry }: Entry): Pick<KubeContext, 'user' | 'impersonation'> {
  return withFileInErrors(file, () => {
    const [user] = newUsers([entry]) as [User];
    const plugin = user.exec as Plugin | undefined;
    // As in kubectl, a command that contains a slash is relative to the kubeconfig's folder.
    if (plugin?.command?.includes('/')) plugin.command = resolveBeside(file, plugin.command);
    // The library ignores `tokenFile` in a kubeconfig. Its auth provider for pods does reread a token file, so use
    // that.
    const tokenFile = resolveBeside(file, stringAt(entry, 'user', 'tokenFile'));
    const rotating = tokenFile && { token: undefined, authProvider: tokenProvider(tokenFile) };
    const paths = { certFile: resolveBeside(file, user.certFile), keyFile: resolveBeside(file, user.keyFile) };
    return {
      user: { ...user, ...paths, ...rotating, impersonateUser: undefined },
      impersonation: impersonationHeaders(user.name, valueAt(entry, 'user')),
    };
  });
}

/**
 * Sets KUBERNETES_EXEC_INFO, which the library omits. From it a plugin learns the API version, and that it must not
 * prompt.
 */
function setExecInfo(user: User, cluster: Cluster): void {
  const plugin = user.exec as Plugin | undefined;
  if (!plugin) return;
  const clusterInfo = plugin.provideClusterInfo && {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': cluster.caFile ? readFileSync(cluster.caFile, 'base64') : cluster.caData,
    'proxy-url': cluster.proxyUrl,
  };
  const spec = { interactive: false, cluster: clusterInfo || undefined };
  const value = JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec });
  plugin.env = [...(plugin.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value }];
}

function inClusterContext({ context, serviceAccountDir = SERVICE_ACCOUNT_DIR }: KubeconfigSelection): KubeContext {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  if (!host) throw badConfig('There is no cluster to connect to. Pass --kubeconfig, set KUBECONFIG, or run in a pod.');
  if (context !== undefined)
    throw badConfig(
      `There is no kubeconfig to take the context "${context}" from. Pass --kubeconfig, or drop --context.`,
    );
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    cluster: { name: 'own', server, caFile: join(serviceAccountDir, 'ca.crt'), skipTLSVerify: false },
    user: { name: 'pod', authProvider: tokenProvider(join(serviceAccountDir, 'token')) },
  };
}

export function readKubeContext(selection: KubeconfigSelection): KubeContext {
  const files = configFiles(selection).map(readConfigFile);
  if (files.length === 0) return inClusterContext(selection);
  // As in kubectl, the first file to set a value wins, and unused entries are not validated.
  const all = (list: string): Entry[] =>
    files.flatMap(({ file, config }) => objectsAt(config, list).map((entry) => ({ file, entry })));
  const find = (list: string, name: string | undefined): Entry | undefined =>
    name ? all(list).find(({ entry }) => entry.name === name) : undefined;
  const current = selection.context ?? files.map(({ config }) => stringAt(config, 'current-context')).find(Boolean);
  const context = find('contexts', current)?.entry;
  if (!context) {
    const problem = current ? `no context "${current}"` : 'no current context';
    const names = all('contexts').flatMap(({ entry }) => stringAt(entry, 'name') ?? []);
    throw badConfig(
      `The kubeconfig has ${problem}. Choose one with --context. Available contexts: ${names.join(', ') || 'none'}.`,
    );
  }
  const clusterName = stringAt(context, 'context', 'cluster');
  if (!clusterName)
    throw badConfig(
      `The context "${current}" of the kubeconfig names no cluster. Set one, or choose another with --context.`,
    );
  const clusterEntry = find('clusters', clusterName);
  const cluster = clusterEntry && clusterOf(clusterEntry);
  if (!cluster)
    throw badConfig(
      `The kubeconfig gives the cluster "${clusterName}" no https:// server. Set the cluster's "server" field.`,
    );
  const userEntry = find('users', stringAt(context, 'context', 'user'));
  const account = userEntry ? userOf(userEntry) : { user: { name: 'anonymous' } };
  setExecInfo(account.user, cluster);
  return { context: current, cluster, ...account };
}
