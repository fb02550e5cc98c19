import { readFile } from 'node:fs/promises';
import { InvalidArgumentError, type Option } from 'commander';
import { decodeText } from '../base/text.js';
import { UsageError } from '../base/usage-error.js';
import type { RepoFlags } from '../fleet/credentials/flags.js';
import {
  type CiJob,
  FORGE_KINDS,
  type ForgeAddress,
  type ForgeKind,
  isApiOf,
  isProjectName,
  locateForge,
  webUrlOf,
} from '../forge/address.js';
import type { Forge } from '../forge/api.js';
import type { ForgeClientOptions } from '../forge/client.js';
import { parseLocation } from '../git/location.js';
import { flag } from './flags.js';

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

type Secret = () => Promise<string | undefined>;

export function forgeFlags(...moreChoices: 'none'[]): Option[] {
  return [
    flag('--forge <kind>', "default: from the CI job's variables, or the repository's host").choices([
      ...FORGE_KINDS,
      ...moreChoices,
    ]),
    flag('--forge-url <url>', 'the root of its API, such as https://git.example.com/api/v1'),
    flag('--forge-project <owner/name>', "default: from the CI job's variables, or the repository's URL"),
    flag('--forge-token <token>', "a token for its API; default: the repository's"),
    flag('--forge-token-file <file>', 'a file that holds that token, read again for each request'),
  ];
}

/** The flags that say where `--comment` goes. */
export function commentFlags(): Option[] {
  const parse = (text: string): number => {
    if (/^[1-9]\d{0,9}$/.test(text)) return Number(text);
    throw new InvalidArgumentError('Write the number of the pull request, such as 42.');
  };
  return [flag('--pull-request <number>', "default: the CI job's").argParser(parse), ...forgeFlags()];
}

/** The pull request to comment on, as `upsertPlanComment` takes it. It sends nothing, so call it before the slow work. */
export async function commentTargetFrom(
  flags: CommentFlags,
  env = process.env,
): Promise<{ forge: Forge; pullRequest: number }> {
  const ci = await ciJobOf(flags, env);
  const pullRequest = flags.pullRequest ?? ci?.pullRequest;
  if (pullRequest === undefined)
    throw new UsageError('--comment: this is no CI job for a pull request. Give its number with --pull-request.');
  return { forge: await forgeFrom(flags, ci, env), pullRequest };
}

/** Where the hub posts commit statuses: the forge that the flags name, or one that is known to hold the repository. */
export async function statusForgeFrom(
  flags: ForgeFlags,
  signal: AbortSignal,
  env = process.env,
): Promise<Forge | undefined> {
  if (flags.forge === 'none') return undefined;
  const repo = webUrlOf(flags.repo);
  // A job may run the hub on another repository than its own.
  const job = await ciJobOf(flags, env);
  const ci = job && { ...job, project: repo ? undefined : job.project };
  if (flags.forge ?? flags.forgeUrl ?? flags.forgeProject ?? flags.forgeToken ?? flags.forgeTokenFile)
    return forgeFrom(flags, ci, env, signal);
  const { kind, apiUrl, project = '' } = repo ? locateForge(givenBy(flags), repo, ci) : {};
  const token = kind && apiUrl !== undefined && (await tokenFor({ kind, apiUrl, project }, flags, ci, env));
  return token ? forgeFrom(flags, ci, env, signal) : undefined;
}

/** Which forge holds the repository, if that is known. */
export async function forgeKindFrom(flags: ForgeFlags, env = process.env): Promise<ForgeKind | undefined> {
  const location = parseLocation(flags.repo ?? '.');
  if (location.kind === 'local') return undefined;
  const repo = new URL(location.kind === 'http' ? location.url : `https://${location.host.replace(/.*:.*/, '[$&]')}`);
  return locateForge(givenBy(flags), repo, await ciJobOf(flags, env)).kind;
}

/** Only GitHub has Apps, so the flags of one say which forge it is. */
function givenBy({ forge, forgeUrl, forgeProject, githubAppId, githubAppApi }: ForgeFlags): Partial<ForgeAddress> {
  // The URL is not quoted, since what is wrong with it may be a password.
  if (forgeUrl !== undefined && !(/^https?:\/\/[^@?#\s]+$/i.test(forgeUrl) && URL.canParse(forgeUrl)))
    throw new UsageError('--forge-url: write it like https://git.example.com/api/v1, with no password or query.');
  const kind = (forge === 'none' ? undefined : forge) ?? (githubAppId ? 'github' : undefined);
  return { kind, apiUrl: forgeUrl ?? (kind === 'github' ? githubAppApi : undefined), project: forgeProject };
}

/** A job on one forge says nothing of a repository on another. */
async function ciJobOf(flags: ForgeFlags, env: NodeJS.ProcessEnv): Promise<CiJob | undefined> {
  const ci = await (await import('../forge/ci.js')).readCiJob(env);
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
  if (kind === undefined) throw new UsageError(`Say which forge this is, with --forge ${FORGE_KINDS.join('|')}.`);
  if (apiUrl === undefined) throw new UsageError('The repository has no http(s) URL. Name the API with --forge-url.');
  if (project === undefined || !isProjectName(kind, project))
    throw new UsageError('Name the project with --forge-project, as OWNER/NAME.');
  const token = await tokenFor({ kind, apiUrl, project }, flags, ci, env);
  if (!token) throw new UsageError(`There is no token for ${apiUrl}. Set GITMADA_FORGE_TOKEN.`);
  const [{ openForge }, { networkFrom }] = await Promise.all([
    import('../forge/open.js'),
    import('../fleet/credentials/resolver.js'),
  ]);
  return openForge({ kind, apiUrl, project, token, network: networkFrom(flags, env), signal });
}

/** A token that was given for one server is never offered to another. */
async function tokenFor(
  address: ForgeAddress,
  flags: ForgeFlags,
  ci: CiJob | undefined,
  env: NodeJS.ProcessEnv,
): Promise<ForgeClientOptions['token'] | undefined> {
  const isOfJob = ci?.apiUrl !== undefined && isApiOf(new URL(ci.apiUrl), address.apiUrl);
  return (
    secretFrom(flags.forgeToken, flags.forgeTokenFile) ??
    (await loginOfGit(address, flags, env)) ??
    (isOfJob ? secretFrom(ci.token) : undefined)
  );
}

/** What git signs in to the repository with: a token or a GitHub App, from the flags or from the credentials file. */
async function loginOfGit(
  { kind, apiUrl, project }: ForgeAddress,
  flags: ForgeFlags,
  env: NodeJS.ProcessEnv,
): Promise<ForgeClientOptions['token'] | undefined> {
  const { githubAppId, githubAppApi } = flags;
  const web = webUrlOf(flags.repo);
  if (!web && !(githubAppId && kind === 'github')) return secretFrom(flags.token, flags.tokenFile);
  const isApiOfApp = githubAppApi !== undefined && githubAppApi.replace(/\/+$/, '') === apiUrl;
  if (web && !isApiOf(web, apiUrl) && !isApiOfApp) return undefined;
  // Where git goes over ssh, the App is looked up by the project.
  const repo = (web && flags.repo) ?? `${new URL(apiUrl).origin}/${project}`;
  const location = parseLocation(repo);
  const own = web ? flags : { ...flags, githubAppApi: githubAppApi ?? apiUrl };
  const credentials = new (await import('../fleet/credentials/resolver.js')).CredentialResolver(
    { ...own, repo },
    location,
    env,
  );
  if (location.kind !== 'http' || !credentials.has(location)) return undefined;
  return (signal) => credentials.login(location.url, signal);
}

/** A file is read each time, so that what it holds can be replaced without a restart. */
export function secretFrom(value: string | undefined, file?: string): Secret | undefined {
  if (file !== undefined) return async () => decodeText(await readFile(file)).text.trim();
  return value?.trim() ? () => Promise.resolve(value.trim()) : undefined;
}
