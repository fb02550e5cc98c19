import { parseLocation } from '../git/location.js';

export const FORGE_KINDS = ['github', 'gitlab', 'gitea'] as const;
export type ForgeKind = (typeof FORGE_KINDS)[number];

export interface ForgeAddress {
  readonly kind: ForgeKind;
  /** The root of the REST API, without a trailing slash. */
  readonly apiUrl: string;
  /** `owner/name`. On GitLab this may include subgroups, or be the project's numeric id. */
  readonly project: string;
}

/** The forge, pull request and token that a CI job's environment variables name. */
export interface CiJob extends Partial<ForgeAddress> {
  readonly kind: ForgeKind;
  readonly pullRequest?: number;
  readonly token?: string;
}

const PUBLIC_FORGES = new Map<string, ForgeKind>([
  ['github.com', 'github'],
  ['gitlab.com', 'gitlab'],
  ['gitea.com', 'gitea'],
  ['codeberg.org', 'gitea'],
]);
const API_PATHS = { github: '/api/v3', gitlab: '/api/v4', gitea: '/api/v1' };

/** The repository's http(s) URL without credentials. Undefined for an ssh or local repository. */
export function webUrlOf(repo: string | undefined): URL | undefined {
  if (repo === undefined || !/^https?:\/\//i.test(repo)) return undefined;
  const location = parseLocation(repo);
  return location.kind === 'http' ? new URL(location.url) : undefined;
}

/** Whether the API is on the repository's own server. Only then may the repository's token be sent to the API. */
export function isApiOf(repo: URL, apiUrl: string): boolean {
  const { origin } = new URL(apiUrl);
  return origin === repo.origin || (isGithubCloud(repo) && origin === `https://api.${repo.host}`);
}

/**
 * Fills in each part of the address from the flags in `given`, else from the CI job, else from the repository's URL.
 */
export function locateForge(given: Partial<ForgeAddress>, repo: URL | undefined, ci?: CiJob): Partial<ForgeAddress> {
  const kind = kindOf(given, repo, ci);
  if (kind === undefined) return given;
  const job: Partial<ForgeAddress> = ci?.kind === kind ? ci : {};
  const apiUrl = (given.apiUrl ?? job.apiUrl ?? (repo && apiOf(kind, repo)))?.replace(/\/+$/, '');
  return { kind, apiUrl, project: given.project ?? job.project ?? (repo && projectOf(kind, repo, apiUrl)) };
}

function kindOf(given: Partial<ForgeAddress>, repo: URL | undefined, ci?: CiJob): ForgeKind | undefined {
  return given.kind ?? kindOfApi(given.apiUrl) ?? ci?.kind ?? PUBLIC_FORGES.get(repo?.host ?? '');
}

function kindOfApi(apiUrl: string | undefined): ForgeKind | undefined {
  if (apiUrl === undefined) return undefined;
  const { host, pathname } = new URL(apiUrl);
  if (host === 'api.github.com') return 'github';
  return FORGE_KINDS.find((kind) => pathname.replace(/\/+$/, '').endsWith(API_PATHS[kind]));
}

function isGithubCloud({ host }: URL): boolean {
  return host === 'github.com' || host.endsWith('.ghe.com');
}

function apiOf(kind: ForgeKind, repo: URL): string {
  if (kind === 'github' && isGithubCloud(repo)) return `https://api.${repo.host}`;
  // Gitea may be served under a path prefix, as in https://host/git/owner/name, so keep the segments before
  // `owner/name`. GitLab may have a prefix too, but it cannot be told from a group's name, so none is assumed.
  const base = kind === 'gitea' ? repo.pathname.split('/').slice(0, -2).join('/') : '';
  return repo.origin + base + API_PATHS[kind];
}

function projectOf(kind: ForgeKind, repo: URL, apiUrl: string | undefined): string {
  const path = repo.pathname.replace(/\.git$/, '');
  if (kind !== 'gitlab') return path.split('/').filter(Boolean).slice(-2).join('/');
  const base = apiUrl === undefined ? '/' : new URL(apiUrl).pathname.replace(/api\/v4$/, '');
  return path.slice(path.startsWith(base) ? base.length : 1);
}

export function isProjectName(kind: ForgeKind, project: string): boolean {
  const parts = project.split('/');
  const countFits = parts.length === 2 || (kind === 'gitlab' && (parts.length > 2 || /^\d+$/.test(project)));
  return countFits && parts.every((part) => /^[\w.-]+$/.test(part) && !/^\.\.?$/.test(part));
}
