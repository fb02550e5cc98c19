import pMap from 'p-map';
import { messageOf } from '../api/diagnostics.js';
import { GATEWAY_REPO } from '../api/protocol/cluster-access.js';
import { ensure, groupBy } from '../base/collections.js';
import { GitError } from '../git/errors.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { openRemote } from '../git/open.js';
import type { FetchRequest, Remote } from '../git/remote.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import { clusterOfRef } from '../state/refs.js';
import { FetchTimeout, SoftTimeout } from './soft-timeout.js';

/** Options for pMap: how many repositories are contacted at once. */
export const REPOSITORIES_AT_ONCE = { concurrency: 16 };
/** Stands for the source repository in the maps that are keyed by URL. */
const MAIN = '';

/** Whether the repository is reachable, and the error lies with one of the requested commits. */
export const isContentError = ({ reason }: GitError): boolean =>
  ['TooLarge', 'Unsupported', 'Corrupt'].includes(reason);

/**
 * Reads the source repository and the clusters' state repositories as if they were one. From each repository it takes
 * only the refs of the clusters that are routed there, so one site cannot report for another. While a state repository
 * is down, its clusters keep the refs that were last listed, and other clusters are unaffected.
 */
export class RoutedRemote implements Omit<Remote, 'push'> {
  /** By cluster: why the last attempt to read its state repository failed. */
  readonly outages = new Map<string, string>();
  /** By cluster: the URL of its state repository. The other maps are keyed by that URL. */
  #routes: ReadonlyMap<string, string> = new Map();
  readonly #remotes = new Map<string, Remote>();
  readonly #lastListings = new Map<string, Map<string, Oid>>();
  readonly #listTimeouts = new Map<string, SoftTimeout<Map<string, Oid>>>();
  readonly #fetchTimeouts = new Map<string, FetchTimeout>();

  /** A state repository that takes longer than `timeoutMs` counts as down until it answers. */
  constructor(
    readonly main: Remote,
    private readonly timeoutMs?: number,
    private readonly clock: Clock = systemClock,
  ) {}

  get url(): string {
    return this.main.url;
  }

  /** Sets the state repository of each cluster that has one. Other clusters use the source repository. */
  route(routes: ReadonlyMap<string, string>): void {
    this.#routes = routes;
    const urls = new Set([MAIN, ...routes.values()]);
    for (const map of [this.#remotes, this.#lastListings, this.#listTimeouts, this.#fetchTimeouts])
      for (const url of map.keys()) if (!urls.has(url)) map.delete(url);
  }

  async listRefs(names: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>> {
    const mainRefs = this.#routedTo(MAIN, await this.main.listRefs(names, signal));
    const clusterRefs = names.filter((name) => clusterOfRef(name) !== undefined);
    if (clusterRefs.length === 0) return mainRefs;
    this.#lastListings.set(MAIN, mainRefs);
    this.outages.clear();
    const list = async (url: string): Promise<void> => {
      try {
        this.#lastListings.set(url, this.#routedTo(url, await this.#listFrom(url, clusterRefs, signal)));
      } catch (error) {
        if (signal?.aborted) throw error;
        this.#recordOutage(url, error);
      }
    };
    const urls = [...new Set(this.#routes.values())].filter((url) => url !== GATEWAY_REPO);
    await pMap(urls, list, REPOSITORIES_AT_ONCE);
    return new Map([...this.#lastListings].flatMap(([url, refs]) => [...this.#routedTo(url, refs)]));
  }

  /** If a state repository is down, its commits are skipped and its clusters are added to `outages`. */
  async fetch(store: ObjectStore, { wants, haves }: FetchRequest, signal?: AbortSignal): Promise<void> {
    const urlsByTip = new Map(
      [...this.#lastListings].reverse().flatMap(([url, refs]) => [...refs.values()].map((tip) => [tip, url] as const)),
    );
    const wantsByUrl = groupBy(wants, (want) => urlsByTip.get(want) ?? MAIN);
    await this.main.fetch(store, { wants: wantsByUrl.get(MAIN) ?? [], haves }, signal);
    wantsByUrl.delete(MAIN);
    const fetchWants = async ([url, commits]: [string, Oid[]]): Promise<void> => {
      try {
        await this.#fetchFrom(url, store, { wants: commits, haves }, signal);
      } catch (error) {
        // An oversized or corrupt commit does not mean that the repository is down. Rethrow, so that the caller can
        // split its request to find that commit.
        if (signal?.aborted || (error instanceof GitError && isContentError(error))) throw error;
        this.#recordOutage(url, error);
      }
    };
    await pMap(wantsByUrl, fetchWants, REPOSITORIES_AT_ONCE);
  }

  /** Such a cluster has no refs in any listing. FleetReader takes them from `gitmada/state`. */
  isOnGateway(cluster: string): boolean {
    return this.#routes.get(cluster) === GATEWAY_REPO;
  }

  /** The repository that holds a cluster's refs. Throws if its URL cannot be opened; that cluster is in `outages` too. */
  repositoryOf(cluster: string): Remote {
    const url = this.#routes.get(cluster);
    return url === undefined || url === GATEWAY_REPO ? this.main : this.#open(url);
  }

  async #listFrom(url: string, names: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>> {
    const { timeoutMs, clock } = this;
    const remote = this.#open(url);
    if (timeoutMs === undefined) return remote.listRefs(names, signal);
    const timeout = ensure(this.#listTimeouts, url, () => new SoftTimeout<Map<string, Oid>>(timeoutMs, clock));
    const refs = await timeout.run(() => remote.listRefs(names, signal));
    if (!refs) throw notAnsweredError(remote);
    return refs;
  }

  async #fetchFrom(url: string, store: ObjectStore, request: FetchRequest, signal?: AbortSignal): Promise<void> {
    const { timeoutMs, clock } = this;
    const remote = this.#open(url);
    if (timeoutMs === undefined) return remote.fetch(store, request, signal);
    const timeout = ensure(this.#fetchTimeouts, url, () => new FetchTimeout(timeoutMs, clock));
    if (!(await timeout.run(() => remote.fetch(store, request, signal)))) throw notAnsweredError(remote);
  }

  /** Keeps only the refs that belong in the repository at `url`. */
  #routedTo(url: string, refs: ReadonlyMap<string, Oid>): Map<string, Oid> {
    return new Map([...refs].filter(([ref]) => (this.#routes.get(clusterOfRef(ref) ?? '') ?? MAIN) === url));
  }

  #open(url: string): Remote {
    return ensure(this.#remotes, url, () => (this.main.open ?? openRemote)(url));
  }

  #recordOutage(url: string, error: unknown): void {
    for (const [cluster, route] of this.#routes) if (route === url) this.outages.set(cluster, messageOf(error));
  }
}

export function notAnsweredError({ url }: Remote): GitError {
  return new GitError('Unreachable', `${url} has not answered yet.`);
}
