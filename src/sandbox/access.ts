import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringifyYaml } from '../base/yaml/index.js';
import { ApiClient } from './api-client.js';

/** Every user is cluster-admin. Each role has its own user so that the audit log shows who made a request. */
export const USERS = {
  admin: 'admin',
  agent: 'gitmada-agent',
  kubelet: 'sandbox-kubelet',
  controllers: 'system:kube-controller-manager',
  scheduler: 'system:kube-scheduler',
} as const;

export type UserRole = keyof typeof USERS;

/** The address and credentials of a sandbox API server. They stay the same through restarts and wipes. */
export interface ApiServerAccess {
  readonly url: string;
  /** The server's self-signed certificate, as PEM. */
  readonly certificate: string;
  /** The random part of every user's bearer token. */
  readonly secret: string;
}

function tokenOf(secret: string, role: UserRole): string {
  return `${role}-${secret}`;
}

/**
 * API priority and fairness never limits `system:masters`. The agent is in the group of service accounts instead, so
 * that it is queued and throttled like one that the chart installed.
 */
function groupOf(role: UserRole): string {
  return role === 'agent' ? 'system:serviceaccounts' : 'system:masters';
}

/** Makes the agent cluster-admin, which the other users are through their group. */
export const AGENT_BINDING = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRoleBinding',
  metadata: { name: 'sandbox-agent' },
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
  subjects: [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name: USERS.agent }],
};

/** The content of the API server's `--token-auth-file`. */
export function tokenAuthFile(secret: string): string {
  const roles = Object.keys(USERS) as UserRole[];
  return roles.map((role) => `${tokenOf(secret, role)},${USERS[role]},${role},${groupOf(role)}\n`).join('');
}

export function clientAs({ url, certificate, secret }: ApiServerAccess, role: UserRole): ApiClient {
  return new ApiClient(url, certificate, tokenOf(secret, role));
}

/** Writes `ROLE.kubeconfig` into `dir`, with `name` as its cluster and context, and returns the file's path. */
export async function writeKubeconfig(
  { name, dir }: { readonly name: string; readonly dir: string },
  { url, certificate, secret }: ApiServerAccess,
  role: UserRole,
): Promise<string> {
  const user = `${USERS[role]}@${name}`;
  const authority = Buffer.from(certificate).toString('base64');
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: url, 'certificate-authority-data': authority } }],
    users: [{ name: user, user: { token: tokenOf(secret, role) } }],
    contexts: [{ name, context: { cluster: name, user } }],
    'current-context': name,
  };
  const file = join(dir, `${role}.kubeconfig`);
  await writeFile(file, stringifyYaml(kubeconfig), { mode: 0o600 });
  return file;
}
