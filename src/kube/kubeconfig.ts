// @kubernetes/client-node reads the kubeconfig's entries and gets the credentials, and sends nothing. Its object API passes
// manifests through generated models that drop fields: a NetworkPolicy's `ingress[].from` was lost, which allows all.
// Its KubeConfig class imports those models too, which takes 0.7 s and 75 MB, so only the class's own parts are used here.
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
  /** Where a pod has its token and certificate authority. Default: where Kubernetes mounts them. */
  readonly serviceAccountDir?: string;
}

/** One context of a kubeconfig, with its paths made absolute. */
export interface KubeContext {
  /** Absent for a pod's own account. */
  readonly context?: string;
  readonly cluster: Cluster;
  readonly user: User;
  /** The headers for the user's `as` and its kin. */
  readonly impersonation?: Readonly<Record<string, string[]>>;
}

interface ConfigFile {
  readonly file: string;
  readonly config: unknown;
}

/** A context, cluster or user, as its file has it. */
interface Entry {
  readonly file: string;
  readonly entry: JsonObject;
}

/** A user's `exec`. */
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

/** The library's own search ends at `localhost:8080`, which may be anything. */
function configFiles({ kubeconfig }: KubeconfigSelection): string[] {
  if (kubeconfig !== undefined) return [kubeconfig];
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const found = listed.filter((file) => existsSync(file));
  if (listed.length > 0) return found.length > 0 ? found : listed;
  return [join(homedir(), '.kube', 'config')].filter((file) => existsSync(file));
}

function reading<T>(file: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    // A YAML error goes on to quote the file, which holds credentials.
    throw badConfig(`Cannot read the kubeconfig ${file}: ${messageOf(cause).split('\n')[0]}`);
  }
}

function readConfigFile(file: string): ConfigFile {
  const read = (): unknown => parse(decodeText(readFileSync(file)).text, { logLevel: 'error', merge: true });
  return { file, config: reading(file, read) };
}

const locate = (file: string, path: string | undefined): string | undefined => path && resolve(dirname(file), path);

function clusterOf({ file, entry }: Entry): Cluster | undefined {
  const [cluster] = newClusters([entry], { onInvalidEntry: 'filter' });
  const isUsable = cluster && /^https?:\/\//.test(cluster.server) && URL.canParse(cluster.server);
  return isUsable ? { ...cluster, caFile: locate(file, cluster.caFile) } : undefined;
}

function userOf({ file, entry }: Entry): Pick<KubeContext, 'user' | 'impersonation'> {
  return reading(file, () => {
    const [user] = newUsers([entry]) as [User];
    const plugin = user.exec as Plugin | undefined;
    // As in kubectl, a command with a slash in it is found from the kubeconfig's folder.
    if (plugin?.command?.includes('/')) plugin.command = locate(file, plugin.command);
    // The library overlooks `tokenFile` in a kubeconfig, though it rereads one for a pod.
    const tokenFile = locate(file, stringAt(entry, 'user', 'tokenFile'));
    const rotating = tokenFile && { token: undefined, authProvider: tokenProvider(tokenFile) };
    const paths = { certFile: locate(file, user.certFile), keyFile: locate(file, user.keyFile) };
    return {
      user: { ...user, ...paths, ...rotating, impersonateUser: undefined },
      impersonation: impersonationHeaders(user.name, valueAt(entry, 'user')),
    };
  });
}

/** The library leaves out KUBERNETES_EXEC_INFO, from which a plugin learns the version and that nobody can answer it. */
function informPlugin(user: User, cluster: Cluster): void {
  const plugin = user.exec as Plugin | undefined;
  if (!plugin) return;
  const about = plugin.provideClusterInfo && {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': cluster.caFile ? readFileSync(cluster.caFile, 'base64') : cluster.caData,
    'proxy-url': cluster.proxyUrl,
  };
  const spec = { interactive: false, cluster: about || undefined };
  const value = JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec });
  plugin.env = [...(plugin.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value }];
}

function inClusterContext({ context, serviceAccountDir = SERVICE_ACCOUNT_DIR }: KubeconfigSelection): KubeContext {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  if (!host) throw badConfig('There is no cluster to connect to. Pass --kubeconfig, set KUBECONFIG, or run in a pod.');
  if (context !== undefined) throw badConfig(`There is no kubeconfig to take the context "${context}" from.`);
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    cluster: { name: 'own', server, caFile: join(serviceAccountDir, 'ca.crt'), skipTLSVerify: false },
    user: { name: 'pod', authProvider: tokenProvider(join(serviceAccountDir, 'token')) },
  };
}

export function readKubeContext(choice: KubeconfigSelection): KubeContext {
  const files = configFiles(choice).map(readConfigFile);
  if (files.length === 0) return inClusterContext(choice);
  // As in kubectl, the first file to set a value wins, and an entry that is not used may be incomplete.
  const all = (list: string): Entry[] =>
    files.flatMap(({ file, config }) => objectsAt(config, list).map((entry) => ({ file, entry })));
  const find = (list: string, name: string | undefined): Entry | undefined =>
    name ? all(list).find(({ entry }) => entry.name === name) : undefined;
  const current = choice.context ?? files.map(({ config }) => stringAt(config, 'current-context')).find(Boolean);
  const context = find('contexts', current)?.entry;
  if (!context) {
    const problem = current ? `no context "${current}"` : 'no current context';
    const names = all('contexts').flatMap(({ entry }) => stringAt(entry, 'name') ?? []);
    throw badConfig(`The kubeconfig has ${problem}. Choose one with --context. It has: ${names.join(', ') || 'none'}.`);
  }
  const clusterName = stringAt(context, 'context', 'cluster');
  if (!clusterName)
    throw badConfig(
      `The context "${current}" of the kubeconfig names no cluster. Set one, or choose another with --context.`,
    );
  const clusterEntry = find('clusters', clusterName);
  const cluster = clusterEntry && clusterOf(clusterEntry);
  if (!cluster) throw badConfig(`The kubeconfig gives the cluster "${clusterName}" no https:// server.`);
  const userEntry = find('users', stringAt(context, 'context', 'user'));
  const account = userEntry ? userOf(userEntry) : { user: { name: 'anonymous' } };
  informPlugin(account.user, cluster);
  return { context: current, cluster, ...account };
}
