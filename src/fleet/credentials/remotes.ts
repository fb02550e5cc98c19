import { GitError } from '../../git/errors.js';
import { type RepoLocation, parseLocation } from '../../git/location.js';
import { openRemote } from '../../git/open.js';
import type { Remote } from '../../git/remote.js';
import type { ReadSetting } from './file.js';
import type { RepoFlags } from './flags.js';
import { CredentialResolver, asUsage } from './resolver.js';

/** The repository of `--repo`, and the state repositories that its source names. */
export interface Remotes {
  readonly main: Remote;
  /**
   * Opens a repository that the source names, or returns the one already opened. Throws a GitError for an address that
   * a source may not use.
   */
  open(url: string): Remote;
  /**
   * Whether a credential is configured for the URL. True for a local path, which needs none, and false for an address
   * that `open` refuses.
   */
  hasCredential(url: string): boolean;
}

export function remoteFrom(flags: RepoFlags): Remote {
  return remotesFrom(flags).main;
}

export function remotesFrom(flags: RepoFlags, env = process.env, read?: ReadSetting, openOne = openRemote): Remotes {
  const location = asUsage('--repo: ', () => parseLocation(flags.repo));
  const credentials = new CredentialResolver(flags, location, env, read);
  // If --repo contains a password, CredentialResolver has stored it and supplies it for each request. So open the URL
  // without the password.
  const main = openOne(
    location.kind === 'http' && location.password ? location.url : flags.repo,
    credentials.remoteOptions,
  );
  const opened = new Map([[main.url, main]]);
  const open = (url: string): Remote => {
    const named = namedBySource(url, location);
    const key = named.kind === 'local' ? named.path : named.url;
    const remote = opened.get(key) ?? openOne(named.kind === 'local' ? named.path : url, credentials.remoteOptions);
    opened.set(key, remote);
    return remote;
  };
  return {
    main: Object.assign(main, { open, chartAccess: credentials.chartAccess }),
    open,
    hasCredential(url) {
      try {
        const named = namedBySource(url, location);
        return named.kind === 'local' || credentials.has(named);
      } catch (error) {
        if (error instanceof GitError) return false;
        throw error;
      }
    },
  };
}

/**
 * Parses a repository address from the source. A source on a server may not name a local path, or anyone who can edit
 * it could reach this machine's files.
 */
function namedBySource(url: string, main: RepoLocation): RepoLocation {
  const location = parseLocation(url);
  if (location.kind === 'local' && main.kind !== 'local') {
    throw new GitError(
      'InvalidUrl',
      'A source on a git server cannot name a local path as a repository. Write a whole URL, with https:// or ssh://.',
    );
  }
  if (location.kind === 'http' && location.password) {
    throw new GitError('InvalidUrl', 'An address in the source cannot hold a password. Use --credentials-file.');
  }
  return location;
}
