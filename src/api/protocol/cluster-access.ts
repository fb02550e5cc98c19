import { ANNOTATIONS } from '../kubernetes/well-known.js';
import type { Cluster } from '../source/cluster.js';
import type { FleetSettings } from '../source/source.js';

/** An Ed25519 key's blob has a fixed length and a fixed start. */
const PUBLIC_KEY = /^ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}(?=\s|$)/;

/** Azure DevOps puts the organization's name, which is no secret, where the user goes. */
const AZURE_CLONE_URL = /^https:\/\/([a-z0-9-]+)@dev\.azure\.com\/\1\//i;

/** One key a line, each with an optional comment. Undefined if there is none, or a line is something else. */
export function parseAgentKeys(text: string): string[] | undefined {
  const lines = text.split('\n').flatMap((line) => line.trim() || []);
  const keys = lines.flatMap((line) => (line.lastIndexOf('ssh-ed25519') === 0 && PUBLIC_KEY.exec(line)?.[0]) || []);
  return keys.length > 0 && keys.length === lines.length ? keys : undefined;
}

export function agentKeysOf({ annotations }: Cluster): string[] | undefined {
  return parseAgentKeys(annotations[ANNOTATIONS.agentKeys] ?? '');
}

/** Where a cluster's work, status and heartbeat refs are. Undefined means in the source's repository. */
export function stateRepoOf({ annotations }: Cluster, { stateRepo }: FleetSettings): string | undefined {
  return annotations[ANNOTATIONS.stateRepo] ?? stateRepo;
}

/** What is wrong with a state repository's address, if anything. It goes on from the field's name. */
export function stateRepoProblem(url: string): string | undefined {
  if (/^https?:\/\/[^/]*@|^ssh:\/\/[^/@]*:[^/@]*@/i.test(url) && !AZURE_CLONE_URL.test(url))
    return 'must not hold a credential. Give that to the hub and the agents.';
  const isAddress = /^((https?|ssh|file):\/\/|\/|[\w.-]+@[\w.-]+:)\S+$/i.test(url) && url.length <= 2000;
  return isAddress ? undefined : 'must be the https or ssh URL of a repository, or an absolute path.';
}

/** How a cluster's refs are found and believed. */
export interface ClusterAccess {
  readonly stateRepo?: string;
  readonly agentKeys?: readonly string[];
}

export function accessOf(cluster: Cluster, fleet: FleetSettings): ClusterAccess {
  return { stateRepo: stateRepoOf(cluster, fleet), agentKeys: agentKeysOf(cluster) };
}

/** The pushes a minute that a repository is taken to bear, where the Fleet does not say. GitHub asks for no more than 6. */
export function defaultPushesPerMinute(url = ''): number {
  return /^(\w+:\/\/)?([^/@]*@)?github\.com[/:]/i.test(url) ? 6 : 120;
}
