import { withoutTrailingSlash } from '../../base/urls.js';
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

/**
 * Stands for the hub's gateway wherever a state repository's URL is expected, the ledger included. The gateway's own URL
 * is not used, so that a change of that URL moves no cluster.
 */
export const GATEWAY_REPO = 'gateway';

/** The repository of a cluster's work, status and heartbeat refs. Undefined means the source repository. */
export function stateRepoOf(
  { annotations }: Pick<Cluster, 'annotations'>,
  { stateRepo, gateway }: FleetSettings,
): string | undefined {
  const named = annotations[ANNOTATIONS.stateRepo];
  if (gateway === undefined) return named ?? stateRepo;
  return named === undefined || withoutTrailingSlash(named) === withoutTrailingSlash(gateway) ? GATEWAY_REPO : named;
}

/**
 * Whether people who cannot read the source may have access to a state repository. The gateway shows a cluster only its
 * own Works, and stores them beside the source.
 */
export function isSeparateRepo(stateRepo: string | undefined): stateRepo is string {
  return stateRepo !== undefined && stateRepo !== GATEWAY_REPO;
}

/**
 * Whether the hub and the agent take a cluster from one state repository to the other step by step. Between two plain
 * repositories the hub switches at once, and a person restarts the agent.
 */
export function movesByItself(from: string | undefined, to: string | undefined): boolean {
  return from !== to && (from === GATEWAY_REPO || to === GATEWAY_REPO);
}

/** Normalizes a git URL, so that the https and ssh URLs of one repository give the same text. */
export function repositoryOf(url: string): string {
  const [, host = '', path = url] =
    /^\w+:\/\/(?:[^/@]*@)?([^/:]*)(?::\d+)?(\/.*)$/.exec(url) ?? /^[^/@]+@([^/:]+):(.*)$/.exec(url) ?? [];
  // Drop the parts that differ between ssh and https: a host prefix `ssh.` or `altssh.`, Azure DevOps's `v3` and `_git`
  // segments, Bitbucket Server's `scm` segment, and a trailing `.git`.
  const segments = path.replace(/^\/*((v3|scm)\/)?|\/_git(?=\/)|(\.git)?\/*$/g, '');
  return `${host.replace(/^(alt)?ssh\./, '')}/${segments}`.toLowerCase();
}

/** What is wrong with a gateway's URL, if anything. The caller puts the field's name in front of the text. */
export function gatewayProblem(url: string): string | undefined {
  if (/^https?:\/\/[^/]*@/i.test(url))
    return 'must not hold a credential. Remove it from the URL: agents sign in with their signing keys.';
  const isAddress = url.length <= 2000 && /^https?:\/\/[^\s/?#][^\s?#]*$/i.test(url) && URL.canParse(url);
  return isAddress ? undefined : 'must be an https URL without a query, such as https://gateway.example.com.';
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

export function anyUsesGateway(members: ReadonlyMap<string, ClusterAccess> | undefined): boolean {
  return [...(members?.values() ?? [])].some(({ stateRepo }) => stateRepo === GATEWAY_REPO);
}

export function accessOf(cluster: Cluster, fleet: FleetSettings): ClusterAccess {
  return { stateRepo: stateRepoOf(cluster, fleet), agentKeys: agentKeysOf(cluster) };
}

/** How many pushes a minute a repository can take, if the Fleet does not say. GitHub recommends at most 6. */
export function defaultPushesPerMinute(url = ''): number {
  return /^(\w+:\/\/)?([^/@]*@)?github\.com[/:]/i.test(url) ? 6 : 120;
}
