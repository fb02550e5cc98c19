import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Remote } from '../../git/remote.js';
import { GATEWAY_POINTER_REF, readGatewayPointer } from '../../state/gateway-pointer.js';
import { distrust } from '../../state/trust.js';
import { timedPoll } from '../gateway/timed-poll.js';
import type { AgentOptions } from '../options.js';

const HEARTBEAT_TIMEOUT_MS = 30_000;
/** The agent of a cluster that has left the fleet may go on asking for years. */
const POINTER_MAX_AGE_MS = 60_000;

/** What an agent does in a repository that has no work branch for it, in case its cluster is moving. */
export class MissingBranch {
  readonly #store = new ObjectStore();
  #pointer?: { readonly repo: string; readonly url: string | undefined; readonly at: number };

  constructor(private readonly options: Pick<AgentOptions, 'clock' | 'keys' | 'logger'>) {}

  /**
   * A gateway gets a heartbeat, which tells the hub that the agent is waiting there. A git repository may point to a
   * gateway, whose URL is then returned.
   */
  async ask(remote: Remote, signal: AbortSignal): Promise<string | undefined> {
    const { clock, keys, logger } = this.options;
    const { gateway } = remote;
    try {
      if (!gateway) return keys?.signing && (await this.#pointerIn(remote, signal));
      const request = { known: {}, holdMs: 0, heartbeat: { hasCurrentReport: false } };
      await timedPoll({ remote, clock }, { gateway, request, giveUpMs: HEARTBEAT_TIMEOUT_MS }, signal);
    } catch (err) {
      if (!(err instanceof GitError)) throw err;
      logger.debug({ err }, 'Cannot ask where the work branch is');
    }
    return undefined;
  }

  async #pointerIn(remote: Remote, signal: AbortSignal): Promise<string | undefined> {
    const at = this.options.clock.elapsed();
    if (this.#pointer?.repo !== remote.url || at >= this.#pointer.at + POINTER_MAX_AGE_MS)
      this.#pointer = { repo: remote.url, url: await this.#readPointer(remote, signal), at };
    return this.#pointer.url;
  }

  async #readPointer(remote: Remote, signal: AbortSignal): Promise<string | undefined> {
    const store = this.#store;
    const commit = (await remote.listRefs([GATEWAY_POINTER_REF], signal)).get(GATEWAY_POINTER_REF);
    if (commit === undefined) return undefined;
    store.retain([commit]);
    if (!store.hasWholeCommit(commit)) await remote.fetch(store, { wants: [commit], haves: [] }, signal);
    return distrust(store.read(commit).data, this.options.keys?.hub?.())
      ? undefined
      : readGatewayPointer(store, commit);
  }
}
