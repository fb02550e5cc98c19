import { ensure } from '../../base/collections.js';
import { sameJson } from '../../base/json.js';
import { GitError } from '../../git/errors.js';
import type { GatewayLink } from '../../git/gateway-link.js';
import type { openRemote } from '../../git/open.js';
import type { Remote } from '../../git/remote.js';
import type { Logger } from '../../runtime/logger.js';
import { readSetting } from './file.js';
import type { RepoFlags } from './flags.js';
import { type Remotes, remotesFrom } from './remotes.js';

/** Files that git has refused are tried again this seldom, since hosts lock an account after many failed logins. */
const RETRY_MS = 60_000;

/** The text of each credential, CA and known-hosts file, by its path. Undefined for one that cannot be read. */
type Contents = Readonly<Record<string, string | undefined>>;

export interface RemoteWithFallback {
  readonly remote: Remote;
  /** Set while git works only with the earlier contents of the files. */
  readonly problem: () => string | undefined;
}

/**
 * Opens `--repo` for an agent. Credential files are read at each use, and a commit can change them. If that commit is
 * wrong, the agent could never fetch its revert. So a request that fails after the files have changed is sent again
 * with the contents that last worked.
 */
export function remoteWithFallback(flags: RepoFlags, logger: Logger, openOne?: typeof openRemote): RemoteWithFallback {
  const paths = new Set<string>();
  const current = remotesFrom(flags, process.env, (file, what) => (paths.add(file), readSetting(file, what)), openOne);
  const readAll = (): Contents => Object.fromEntries([...paths].map((file) => [file, textOf(file)]));
  const opened = new Map<Remote, RemoteWithFallback>();
  const withFallback = (pick: (remotes: Remotes) => Remote): Remote => {
    const open = (contents: Contents): Remote =>
      pick(remotesFrom(flags, process.env, (file, what) => contents[file] ?? readSetting(file, what), openOne));
    const remote = pick(current);
    return ensure(opened, remote, () => fallingBack({ current: remote, readAll, open, logger })).remote;
  };
  return {
    remote: Object.assign(
      withFallback(({ main }) => main),
      { open: (url: string) => withFallback((remotes) => remotes.open(url)) },
    ),
    problem: () => [...opened.values()].map(({ problem }) => problem()).find(Boolean),
  };
}

function fallingBack(parts: FallbackParts): RemoteWithFallback {
  const { current } = parts;
  // A new credential may be able to read, but not to push.
  const [reads, pushes] = [new Fallback(parts), new Fallback(parts)];
  const gateway: GatewayLink = {
    poll: (request, signal) => reads.send(async (remote) => (await linkOf(remote, signal)).poll(request, signal)),
  };
  return {
    remote: {
      url: current.url,
      get gateway() {
        return current.gateway && gateway;
      },
      listRefs: (...args) => reads.send((remote) => remote.listRefs(...args)),
      fetch: (...args) => reads.send((remote) => remote.fetch(...args)),
      push: (...args) => pushes.send((remote) => remote.push(...args)),
    },
    problem: () => reads.problem ?? pushes.problem,
  };
}

/** A remote that has just been opened needs a request to learn that it is a gateway. */
async function linkOf(remote: Remote, signal: AbortSignal): Promise<GatewayLink> {
  if (!remote.gateway) await remote.listRefs(['HEAD'], signal);
  if (!remote.gateway) throw new GitError('Protocol', `${remote.url} is no longer a gateway. Restart the agent.`);
  return remote.gateway;
}

function textOf(file: string): string | undefined {
  try {
    return readSetting(file, 'a credential');
  } catch {
    return undefined;
  }
}

interface FallbackParts {
  readonly current: Remote;
  readonly readAll: () => Contents;
  readonly open: (contents: Contents) => Remote;
  readonly logger: Logger;
}

class Fallback {
  #working: { readonly contents: Contents; remote?: Remote } | undefined;
  #refused: { readonly contents: Contents; readonly error: GitError; readonly at: number } | undefined;

  constructor(private readonly parts: FallbackParts) {}

  get problem(): string | undefined {
    if (!this.#refused || sameJson(this.parts.readAll(), this.#working?.contents)) return undefined;
    return `The agent's git credential has changed, and only the previous one works. Correct it. ${this.#refused.error.message}`;
  }

  async send<Result>(request: (remote: Remote) => Promise<Result>): Promise<Result> {
    const { current, readAll, open, logger } = this.parts;
    const [before, working, refused] = [readAll(), this.#working, this.#refused];
    const sendAsBefore = (last: NonNullable<typeof working>): Promise<Result> =>
      request((last.remote ??= open(last.contents)));
    if (working && refused && sameJson(before, refused.contents) && performance.now() < refused.at + RETRY_MS)
      return sendAsBefore(working).catch((error: unknown) => {
        this.#refused = undefined;
        throw error;
      });

    try {
      const result = await request(current);
      // A file that the request read for the first time is missing from `before`.
      this.#working = { contents: { ...readAll(), ...before } };
      this.#refused = undefined;
      return result;
    } catch (error) {
      const contents = readAll();
      if (!(error instanceof GitError) || !working || sameJson(contents, working.contents)) throw error;
      const result = await sendAsBefore(working).catch(() => Promise.reject(error));
      if (!refused)
        logger.warn({ err: error }, 'The new git credential does not work, so the agent uses the previous one');
      this.#refused = { contents, error, at: performance.now() };
      return result;
    }
  }
}
