import { existsSync } from 'node:fs';
import { UsageError } from '../../base/usage-error.js';
import { GitHubApp } from '../../git/credentials/github-app.js';
import { depthUnder, serverOriginOf } from '../../git/credentials/url-prefix.js';
import { GitError } from '../../git/errors.js';
import {
  type RepoLocation,
  SSH_PORT,
  type ServerLocation,
  type SshLocation,
  parseLocation,
} from '../../git/location.js';
import type { Login, RemoteOptions, SshAccess } from '../../git/remote.js';
import { Network } from '../../net/network.js';
import type { ChartAccess } from '../../runtime/chart-access.js';
import { systemClock } from '../../runtime/clock.js';
import { chartAccessFrom } from './charts.js';
import {
  type Credential,
  CredentialsFile,
  GITHUB_APP,
  type ReadSetting,
  chooseCredential,
  parsePrefix,
  readSetting,
} from './file.js';
import type { RepoFlags } from './flags.js';
import { usersKnownHosts, usersSshAccess } from './ssh.js';

/**
 * Chooses the credential for each repository. Files are read at each use, so tokens and keys can be rotated without a
 * restart.
 */
export class CredentialResolver {
  readonly #flags: RepoFlags;
  readonly #env: NodeJS.ProcessEnv;
  readonly #read: ReadSetting;
  readonly #fromFlags: readonly Credential[];
  readonly #file: CredentialsFile | undefined;
  readonly #main: RepoLocation;
  readonly #prefix: ServerLocation | undefined;
  readonly #network: Network;
  readonly #apps = new Map<string, { readonly privateKey: string; readonly app: GitHubApp }>();

  constructor(flags: RepoFlags, main: RepoLocation, env: NodeJS.ProcessEnv, read = readSetting) {
    const { credentialPrefix, credentialsFile } = flags;
    this.#flags = flags;
    this.#env = env;
    this.#read = read;
    this.#main = main;
    this.#prefix = credentialPrefix ? asUsage('--credential-prefix: ', () => parsePrefix(credentialPrefix)) : undefined;
    this.#fromFlags = credentialsOf(flags, main, this.#prefix);
    this.#file = credentialsFile ? new CredentialsFile(credentialsFile, read) : undefined;
    asUsage('', () => this.#file?.read());
    this.#network = networkFrom(flags, env, read);
  }

  get chartAccess(): ChartAccess {
    return chartAccessFrom(this.#flags, this.#fromFlags, this.#read);
  }

  get remoteOptions(): RemoteOptions {
    return {
      network: this.#network,
      token: (url, signal) => this.login(url, signal),
      ssh: (location) => this.#sshAccess(location),
    };
  }

  /**
   * Whether a credential is configured for the address. While `--credentials-file` is invalid, this uses its last valid
   * contents. Requests to the repository report the file's error.
   */
  has(address: ServerLocation): boolean {
    try {
      this.#file?.read();
    } catch (error) {
      if (!(error instanceof GitError)) throw error;
    }
    const all = [...this.#fromFlags, ...forGit(this.#file?.lastRead)];
    return chooseCredential(all, address) !== undefined || this.#mayUseUsersKeys(address);
  }

  #choose(address: ServerLocation): Credential | undefined {
    return chooseCredential([...this.#fromFlags, ...forGit(this.#file?.read())], address);
  }

  async login(url: string, signal?: AbortSignal): Promise<Login | undefined> {
    const location = parseLocation(url);
    const { username, token, tokenFile, githubApp } = (location.kind === 'http' && this.#choose(location)) || {};
    if (!githubApp) {
      const password = (tokenFile ? this.#read(tokenFile, 'the token file') : token)?.trim();
      return password ? { username, password } : undefined;
    }
    const privateKey = this.#read(githubApp.keyFile, "the GitHub App's key");
    const name = JSON.stringify(githubApp);
    let known = this.#apps.get(name);
    if (known?.privateKey !== privateKey) {
      known = { privateKey, app: new GitHubApp({ ...githubApp, privateKey }, this.#network, systemClock) };
      this.#apps.set(name, known);
    }
    return known.app.login(url, signal);
  }

  async #sshAccess(location: SshLocation): Promise<SshAccess> {
    const credential = this.#choose(location);
    const knownHostsFile = credential?.knownHostsFile ?? this.#flags.knownHostsFile;
    const knownHosts = knownHostsFile && this.#read(knownHostsFile, 'the known hosts');
    if (!credential && this.#mayUseUsersKeys(location)) {
      const own = await usersSshAccess(location, this.#env);
      return { ...own, knownHosts: knownHosts ?? own.knownHosts };
    }
    return {
      host: location.host,
      port: location.port ?? SSH_PORT,
      username: location.username || credential?.username || 'git',
      keys: credential?.sshKeyFile ? [this.#read(credential.sshKeyFile, 'the ssh key')] : [],
      knownHosts: knownHosts ?? usersKnownHosts(this.#env),
    };
  }

  /**
   * The user's own ssh keys are offered only to the host of `--repo`, or under `--credential-prefix`. Otherwise anyone
   * who can edit the source could use those keys on another server by naming a repository there.
   */
  #mayUseUsersKeys(address: ServerLocation): boolean {
    if (address.kind !== 'ssh' || this.#flags.sshKeyFile) return false;
    const isOnMainHost = this.#main.kind === 'ssh' && serverOriginOf(address) === serverOriginOf(this.#main);
    return isOnMainHost || (this.#prefix !== undefined && depthUnder(address, this.#prefix) !== undefined);
  }
}

const forGit = (all: readonly Credential[] = []): Credential[] => all.filter(({ isRegistry }) => !isRegistry);

/** A Network that uses the environment's proxies and trusts the CAs in `--ca-file`. */
export function networkFrom(
  { caFile }: Pick<RepoFlags, 'caFile'>,
  env: NodeJS.ProcessEnv,
  read = readSetting,
): Network {
  return new Network({ env, authorities: () => Promise.resolve(readAuthorities(caFile, env, read)) });
}

function credentialsOf(
  flags: RepoFlags,
  main: RepoLocation,
  credentialPrefix: ServerLocation | undefined,
): Credential[] {
  const { token, tokenFile, username, sshKeyFile } = flags;
  const githubApp = githubAppOf(flags);
  const inUrl =
    main.kind === 'http' && main.password ? { username: main.username || username, token: main.password } : undefined;
  const forHttp = inUrl ?? (token || tokenFile || githubApp ? { username, token, tokenFile, githubApp } : undefined);
  const forSsh = sshKeyFile ? { username, sshKeyFile } : undefined;
  return [main, credentialPrefix].flatMap((prefix) => {
    if (prefix === undefined || prefix.kind === 'local') return [];
    const credential = prefix.kind === 'http' ? forHttp : forSsh;
    return credential ? [{ ...credential, prefix, exact: prefix === main }] : [];
  });
}

function githubAppOf(flags: RepoFlags): Credential['githubApp'] {
  const { githubAppId: id, githubAppKeyFile: keyFile, githubAppInstallationId: installationId } = flags;
  const { githubAppApi: api } = flags;
  if ((id ?? keyFile ?? installationId ?? api) === undefined) return undefined;
  if (!id || !keyFile) throw new UsageError('A GitHub App needs both --github-app-id and --github-app-key-file.');
  if (flags.token ?? flags.tokenFile) throw new UsageError('Give either a token or a GitHub App, not both.');
  const parsed = GITHUB_APP.safeParse({ id, keyFile, installationId, api });
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new UsageError(`--github-app-${String(issue?.path[0]).replace('Id', '-id')}: ${issue?.message}.`);
}

/** Passing CAs explicitly makes Node ignore NODE_EXTRA_CA_CERTS, so those certificates are appended here. */
function readAuthorities(caFile: string | undefined, env: NodeJS.ProcessEnv, read: ReadSetting): string | undefined {
  if (caFile === undefined) return undefined;
  const own = read(caFile, '--ca-file');
  if (!own.includes('-----BEGIN CERTIFICATE-----')) {
    throw new GitError(
      'Unauthorized',
      `--ca-file: ${caFile} holds no certificate in PEM form. Give a file with a "BEGIN CERTIFICATE" block.`,
    );
  }
  const extra = env.NODE_EXTRA_CA_CERTS;
  return extra && existsSync(extra) ? `${own}\n${read(extra, 'NODE_EXTRA_CA_CERTS')}` : own;
}

/** Turns a GitError from `read` into a UsageError, so that a wrong flag ends the command with exit code 2. */
export function asUsage<T>(context: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof GitError ? new UsageError(context + error.message) : error;
  }
}
