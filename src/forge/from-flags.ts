// Works out which forge API to call, and with which token, from the flags, the CI job and the repository URL.
import { UsageError } from '../base/usage-error.js';
import type { RepoFlags } from '../fleet/credentials/flags.js';
import { CredentialResolver, networkFrom } from '../fleet/credentials/resolver.js';
import { parseLocation } from '../git/location.js';
import { secretFrom } from '../runtime/secret-setting.js';
import {
  type CiJob,
  FORGE_KINDS,
  type ForgeAddress,
  type ForgeKind,
  isApiOf,
  isProjectName,
  locateForge,
  webUrlOf,
} from './address.js';
import type { Forge } from './api.js';
import { readCiJob } from './ci.js';
import type { ForgeClientOptions } from './client.js';

export interface ForgeFlags extends Partial<RepoFlags> {
  readonly forge?: ForgeKind | 'none';
  readonly forgeUrl?: string;
  readonly forgeProject?: string;
  readonly forgeToken?: string;
  readonly forgeTokenFile?: string;
}

export interface CommentFlags extends ForgeFlags {
  readonly pullRequest?: number;
}

/**
 * The forge and pull request for `plan --comment`. This sends no request, so call it first, to report wrong flags
 * before the slow work.
 */
export async function commentTargetFrom(
  flags: CommentFlags,
  env = process.env,
): Promise<{ forge: Forge; pullRequest: number }> {
  const ci = await ciJobOf(flags, env);
  const pullRequest = flags.pullRequest ?? ci?.pullRequest;
  if (pullRequest === undefined)
    throw new UsageError(
      "--comment: this is not a CI job for a pull request. Give the pull request's number with --pull-request.",
    );
  return { forge: await forgeFrom(flags, ci, env), pullRequest };
}

/**
 * The forge on which the hub posts commit statuses. Without forge flags, statuses are posted only if the forge is
 * recognized and a token for it is at hand.
 */
export async function statusForgeFrom(
  flags: ForgeFlags,
  signal: AbortSignal,
  env = process.env,
): Promise<Forge | undefined> {
  if (flags.forge === 'none') return undefined;
  const repo = webUrlOf(flags.repo);
  // A CI job may run the hub on a repository other than its own, so prefer the project in the repository's URL.
  const job = await ciJobOf(flags, env);
  const ci = job && { ...job, project: repo ? undefined : job.project };
  if (hasForgeFlags(flags)) return forgeFrom(flags, ci, env, signal);
  const { kind, apiUrl, project = '' } = repo ? locateForge(givenBy(flags), repo, ci) : {};
  const token = kind && apiUrl !== undefined && tokenFor({ kind, apiUrl, project }, flags, ci, env);
  return token ? forgeFrom(flags, ci, env, signal) : undefined;
}

function hasForgeFlags({ forge, forgeUrl, forgeProject, forgeToken, forgeTokenFile }: ForgeFlags): boolean {
  return Boolean(forge ?? forgeUrl ?? forgeProject ?? forgeToken ?? forgeTokenFile);
}

/** Which kind of forge hosts the repository, if that can be told. */
export async function forgeKindFrom(flags: ForgeFlags, env = process.env): Promise<ForgeKind | undefined> {
  const location = parseLocation(flags.repo ?? '.');
  if (location.kind === 'local') return undefined;
  const repo = new URL(location.kind === 'http' ? location.url : `https://${location.host.replace(/.*:.*/, '[$&]')}`);
  return locateForge(givenBy(flags), repo, await ciJobOf(flags, env)).kind;
}

/** The parts of the forge's address that the flags give. A GitHub App's flags imply GitHub. */
function givenBy({ forge, forgeUrl, forgeProject, githubAppId, githubAppApi }: ForgeFlags): Partial<ForgeAddress> {
  // The message does not repeat the URL, because it may contain a password.
  if (forgeUrl !== undefined && !(/^https?:\/\/[^@?#\s]+$/i.test(forgeUrl) && URL.canParse(forgeUrl)))
    throw new UsageError('--forge-url: write it like https://git.example.com/api/v1, with no password or query.');
  const kind = (forge === 'none' ? undefined : forge) ?? (githubAppId ? 'github' : undefined);
  return { kind, apiUrl: forgeUrl ?? (kind === 'github' ? githubAppApi : undefined), project: forgeProject };
}

/** The CI job that this process runs in, unless the job belongs to another forge than the repository does. */
async function ciJobOf(flags: ForgeFlags, env: NodeJS.ProcessEnv): Promise<CiJob | undefined> {
  const ci = await readCiJob(env);
  const repo = webUrlOf(flags.repo);
  return ci?.apiUrl !== undefined && repo && !isApiOf(repo, ci.apiUrl) ? undefined : ci;
}

async function forgeFrom(
  flags: ForgeFlags,
  ci: CiJob | undefined,
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Promise<Forge> {
  const { kind, apiUrl, project } = locateForge(givenBy(flags), webUrlOf(flags.repo), ci);
  if (kind === undefined)
    throw new UsageError(
      `The kind of git host cannot be told from the repository. Say which forge this is, with --forge ${FORGE_KINDS.join('|')}.`,
    );
  if (apiUrl === undefined) throw new UsageError('The repository has no http(s) URL. Name the API with --forge-url.');
  if (project === undefined || !isProjectName(kind, project))
    throw new UsageError('Name the project with --forge-project, as OWNER/NAME.');
  const token = tokenFor({ kind, apiUrl, project }, flags, ci, env);
  if (!token) throw new UsageError(`There is no token for ${apiUrl}. Set GITMADA_FORGE_TOKEN.`);
  // Loaded only now, so that a hub without a forge does not keep the API clients in memory.
  const { openForge } = await import('./open.js');
  return openForge({ kind, apiUrl, project, token, network: networkFrom(flags, env), signal });
}

/**
 * The token for the forge's API: from the forge flags, the repository's credential, or the CI job, in that order. The
 * last two are used only if they belong to the same server as the API.
 */
function tokenFor(
  address: ForgeAddress,
  flags: ForgeFlags,
  ci: CiJob | undefined,
  env: NodeJS.ProcessEnv,
): ForgeClientOptions['token'] | undefined {
  const isOfJob = ci?.apiUrl !== undefined && isApiOf(new URL(ci.apiUrl), address.apiUrl);
  return (
    secretFrom(flags.forgeToken, flags.forgeTokenFile) ??
    loginOfGit(address, flags, env) ??
    (isOfJob ? secretFrom(ci.token) : undefined)
  );
}

/**
 * The credential that git uses for the repository, if it is also valid for this API: a token or a GitHub App, from the
 * flags or the credentials file.
 */
function loginOfGit(
  { kind, apiUrl, project }: ForgeAddress,
  flags: ForgeFlags,
  env: NodeJS.ProcessEnv,
): ForgeClientOptions['token'] | undefined {
  const { githubAppId, githubAppApi } = flags;
  const web = webUrlOf(flags.repo);
  if (!web && !(githubAppId && kind === 'github')) return secretFrom(flags.token, flags.tokenFile);
  if (web && !isApiOf(web, apiUrl) && githubAppApi?.replace(/\/+$/, '') !== apiUrl) return undefined;
  // An ssh repository has no web URL by which to find the App's installation, so build one from the project name.
  const repo = (web && flags.repo) ?? `${new URL(apiUrl).origin}/${project}`;
  const location = parseLocation(repo);
  const own = web ? flags : { ...flags, githubAppApi: githubAppApi ?? apiUrl };
  const credentials = new CredentialResolver({ ...own, repo }, location, env);
  if (location.kind !== 'http' || !credentials.has(location)) return undefined;
  return (signal) => credentials.login(location.url, signal);
}
