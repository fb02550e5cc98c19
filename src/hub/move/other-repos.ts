import pMap from 'p-map';
import { GATEWAY_REPO } from '../../api/protocol/cluster-access.js';
import { ensure } from '../../base/collections.js';
import type { FleetReader } from '../../fleet/fleet-reader.js';
import { REPOSITORIES_AT_ONCE, notAnsweredError } from '../../fleet/routed-remote.js';
import { SoftTimeout } from '../../fleet/soft-timeout.js';
import { GitError } from '../../git/errors.js';
import type { Oid } from '../../git/objects/codec.js';
import { openRemote } from '../../git/open.js';
import type { Remote } from '../../git/remote.js';
import type { Clock } from '../../runtime/clock.js';
import { GATEWAY_POINTER_REF } from '../../state/gateway-pointer.js';
import { HEARTBEAT_REFS, STATUS_REFS, WORK_REFS, heartbeatRef, statusRef, workRef } from '../../state/refs.js';

/** A state repository as the ledger names it. Undefined is the source repository. */
export type Repo = string | undefined;

export interface ClusterRefs {
  readonly work?: Oid;
  readonly status?: Oid;
  readonly heartbeat?: Oid;
}

interface Listing {
  readonly refs: ReadonlyMap<string, Oid>;
  /** The ledger's sequence when the listing was asked for. */
  readonly sequence: number;
}

const LISTED = [WORK_REFS, STATUS_REFS, HEARTBEAT_REFS, GATEWAY_POINTER_REF];

export function refsOfCluster(refs: ReadonlyMap<string, Oid>, cluster: string): ClusterRefs {
  const [work, status, heartbeat] = [workRef, statusRef, heartbeatRef].map((refOf) => refs.get(refOf(cluster)));
  return { work, status, heartbeat };
}

/** Reads clusters' refs in repositories that the fleet does not route them to. */
export class OtherRepos {
  #listings = new Map<Repo, Listing | GitError>();
  readonly #remotes = new Map<string, Remote>();
  readonly #timeouts = new Map<Repo, SoftTimeout<Listing>>();

  constructor(
    private readonly reader: FleetReader,
    private readonly options: { readonly clock: Clock; readonly timeoutMs?: number },
  ) {}

  /** Throws a GitError if the address is invalid. */
  open(repo: Repo): Remote {
    const { main } = this.reader.remote;
    return repo === undefined ? main : ensure(this.#remotes, repo, () => (main.open ?? openRemote)(repo));
  }

  /** Replaces all listings. The gateway's refs need none, since they come with the fleet. */
  async list(repos: Iterable<Repo>, sequence: number, signal?: AbortSignal): Promise<void> {
    const plain = [...new Set(repos)].filter((repo) => repo !== GATEWAY_REPO);
    const listOne = async (repo: Repo): Promise<[Repo, Listing | GitError]> => {
      try {
        return [repo, await this.#list(repo, sequence, signal)];
      } catch (error) {
        if (error instanceof GitError) return [repo, error];
        throw error;
      }
    };
    this.#listings = new Map(await pMap(plain, listOne, REPOSITORIES_AT_ONCE));
  }

  async #list(repo: Repo, sequence: number, signal?: AbortSignal): Promise<Listing> {
    const { clock, timeoutMs } = this.options;
    const remote = this.open(repo);
    const request = async (): Promise<Listing> => ({ refs: await remote.listRefs(LISTED, signal), sequence });
    if (timeoutMs === undefined) return request();
    const listing = await ensure(this.#timeouts, repo, () => new SoftTimeout<Listing>(timeoutMs, clock)).run(request);
    if (!listing) throw notAnsweredError(remote);
    return listing;
  }

  get errors(): Map<Repo, GitError> {
    return new Map([...this.#listings].flatMap(([repo, each]) => (each instanceof GitError ? [[repo, each]] : [])));
  }

  /** Undefined unless the repository has been listed since the decision `notBefore`. */
  refsOf(repo: Repo, cluster: string, notBefore = 0): ClusterRefs | undefined {
    if (repo === GATEWAY_REPO) {
      const { work, status } = this.reader.stateBranch.clusters.get(cluster) ?? {};
      return { work, status };
    }
    const listing = this.#listings.get(repo);
    const isUsable = listing && !(listing instanceof GitError) && listing.sequence >= notBefore;
    return isUsable ? refsOfCluster(listing.refs, cluster) : undefined;
  }

  pointerIn(repo: Repo): Oid | undefined {
    const listing = this.#listings.get(repo);
    return listing instanceof GitError ? undefined : listing?.refs.get(GATEWAY_POINTER_REF);
  }

  /** Fetches a commit into the fleet's store, unless it is there. */
  async fetch(repo: Repo, commit: Oid, signal?: AbortSignal): Promise<void> {
    const { store } = this.reader;
    if (!store.hasWholeCommit(commit)) await this.open(repo).fetch(store, { wants: [commit], haves: [] }, signal);
  }
}
