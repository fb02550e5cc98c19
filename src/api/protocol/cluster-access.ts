import { ANNOTATIONS } from '../kubernetes/well-known.js';
import type { Cluster } from '../source/cluster.js';
import type { FleetSettings } from '../source/source.js';

/** The base64 of every Ed25519 public key has the same length and the same prefix. */
const PUBLIC_KEY = /^ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}(?=\s|$)/;

/**
 * Azure DevOps clone URLs have the organization's name before the `@`. That looks like a credential, but is not one.
 */
const AZURE_CLONE_URL = /^https:\/\/([a-z0-9-]+)@dev\.azure\.com\/\1\//i;

/**
 * Parses public keys, one per line with an optional comment. Undefined if there are none, or if any line is not a key.
 */
export function parseAgentKeys(text: string): string[] | undefined {
  const lines = text.split('\n').flatMap((line) => line.trim() || []);
  const keys = lines.flatMap((line) => (line.lastIndexOf('ssh-ed25519') === 0 && PUBLIC_KEY.exec(line)?.[0]) || []);
  return keys.length > 0 && keys.length === lines.length ? keys : undefined;
}

export function agentKeysOf({ annotations }: Cluster): string[] | undefined {
  return parseAgentKeys(annotations[ANNOTATIONS.agentKeys] ?? '');
}

/** The repository of a cluster's work, status and heartbeat refs. Undefined means the source repository. */
export function stateRepoOf({ annotations }: Cluster, { stateRepo }: FleetSettings): string | undefined {
  return annotations[ANNOTATIONS.stateRepo] ?? stateRepo;
}

/** What is wrong with a state repository's URL, if anything. The caller puts the field's name in front of the text. */
export function stateRepoProblem(url: string): string | undefined {
  if (/^https?:\/\/[^/]*@|^ssh:\/\/[^/@]*:[^/@]*@/i.test(url) && !AZURE_CLONE_URL.test(url))
    return 'must not hold a credential. Remove it from the URL, and pass it to the hub and the agents.';
  const isAddress = /^((https?|ssh|file):\/\/|\/|[\w.-]+@[\w.-]+:)\S+$/i.test(url) && url.length <= 2000;
  return isAddress ? undefined : 'must be the https or ssh URL of a repository, or an absolute path.';
}

/** The repository that holds a cluster's refs, and the public keys that its agent's commits must be signed with. */
export interface ClusterAccess {
  readonly stateRepo?: string;
  readonly agentKeys?: readonly string[];
}

export function accessOf(cluster: Cluster, fleet: FleetSettings): ClusterAccess {
  return { stateRepo: stateRepoOf(cluster, fleet), agentKeys: agentKeysOf(cluster) };
}

/** How many pushes a minute a repository can take, if the Fleet does not say. GitHub recommends at most 6. */
export function defaultPushesPerMinute(url = ''): number {
  return /^(\w+:\/\/)?([^/@]*@)?github\.com[/:]/i.test(url) ? 6 : 120;
}
