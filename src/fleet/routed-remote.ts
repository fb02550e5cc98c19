import { messageOf } from '../api/diagnostics.js';
import { ensure, groupBy } from '../base/collections.js';
import { GitError } from '../git/errors.js';
import type { ObjectStore } from '../git/object-store.js';
import type { Oid } from '../git/objects/codec.js';
import { openRemote } from '../git/open.js';
import type { FetchRequest, Remote } from '../git/remote.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import { clusterOfRef } from '../state/refs.js';
import { FetchTimeout, SoftTimeout } from './soft-timeout.js';

/** How many state repositories are asked at once. */
const CONCURRENCY = 16;
/** The source's own repository. */
const MAIN = '';

/** The repository answered, and something that was asked for is at fault. */
export const isContentError = ({ reason }: GitError): boolean =>
  ['TooLarge', 'Unsupported', 'Corrupt'].includes(reason);

export async function forEachAtOnce<Item>(items: Iterable<Item>, work: (item: Item) => Promise<void>): Promise<void> {
  const queue = [...items];
  const worker = async (): Promise<void> => {
    for (let item = queue.shift(); item !== undefined; item = queue.shift()) await work(item);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, worker));
}

/**
 * The source's repository and the clusters' state repositories, read as one. A repository is believed only about the
 * clusters that are routed to it. One that is down holds up only those: they keep the refs that it last showed.
 */
export class RoutedRemote implements Omit<Remote, 'push'> {
  /** By cluster: why its state repository could not be read the last time. */
  readonly outages = new Map<string, string>();
  #routes: ReadonlyMap<string, string> = new Map();
  readonly #remotes = new Map<string, Remote>();
  /** By repository: the refs that it showed last. */
  readonly #listed = new Map<string, Map<string, Oid>>();
  readonly #patience = new Map<string, SoftTimeout<Map<string, Oid>>>();
  readonly #fetchPatience = new Map<string, FetchTimeout>();

  /** With `patienceMs`, a state repository that takes longer to answer counts as down until it has. */
  constructor(
    readonly main: Remote,
    private readonly patienceMs?: number,
    private readonly clock: Clock = systemClock,
  ) {}

  get url(): string {
    return this.main.url;
  }

  /** Sets the state repository of each cluster that has one. */
  route(routes: ReadonlyMap<string, string>): void {
    this.#routes = routes;
    const urls = new Set([MAIN, ...routes.values()]);
    for (const map of [this.#remotes, this.#listed, this.#patience, this.#fetchPatience])
      for (const url of map.keys()) if (!urls.has(url)) map.delete(url);
  }

  async listRefs(names: readonly string[], signal?: AbortSignal): Promise<Map<string, Oid>> {
    const own = this.#own(MAIN, await this.main.listRefs(names, signal));
    const perCluster = names.filter((name) => clusterOfRef(name) !== undefined);
    if (perCluster.length === 0) return own;
    this.#listed.set(MAIN, own);
    this.outages.clear();
    await forEachAtOnce(new Set(this.#routes.values()), (url) =>
      this.#tolerate(
        url,
        signal,
        async (remote) =>
          void this.#listed.set(
            url,
            this.#own(url, await this.#inTime(url, () => remote.listRefs(perCluster, signal))),
          ),
      ),
    );
    return new Map([...this.#listed].flatMap(([url, refs]) => [...this.#own(url, refs)]));
  }

  /** A commit of a state repository that cannot be had is left out, and its cluster is among the `outages`. */
  async fetch(store: ObjectStore, { wants, haves }: FetchRequest, signal?: AbortSignal): Promise<void> {
    const origins = new Map(
      [...this.#listed].reverse().flatMap(([url, refs]) => [...refs.values()].map((tip) => [tip, url] as const)),
    );
    const byOrigin = groupBy(wants, (want) => origins.get(want) ?? MAIN);
    await this.main.fetch(store, { wants: byOrigin.get(MAIN) ?? [], haves }, signal);
    byOrigin.delete(MAIN);
    await forEachAtOnce(byOrigin, ([url, some]) =>
      this.#tolerate(
        url,
        signal,
        (remote) => this.#fetchInTime(url, () => remote.fetch(store, { wants: some, haves }, signal)),
        true,
      ),
    );
  }

  /** The repository that holds a cluster's refs. It throws only for a cluster that is among the `outages`. */
  repositoryOf(cluster: string): Remote {
    const url = this.#routes.get(cluster);
    return url === undefined ? this.main : this.#remote(url);
  }

  async #inTime(url: string, list: () => Promise<Map<string, Oid>>): Promise<Map<string, Oid>> {
    if (this.patienceMs === undefined) return list();
    const patience = this.#patience.get(url) ?? new SoftTimeout(this.patienceMs, this.clock);
    this.#patience.set(url, patience);
    const refs = await patience.run(list);
    if (!refs) throw this.#unanswered(url);
    return refs;
  }

  async #fetchInTime(url: string, fetch: () => Promise<void>): Promise<void> {
    const { patienceMs, clock } = this;
    if (patienceMs === undefined) return fetch();
    const patience = ensure(this.#fetchPatience, url, () => new FetchTimeout(patienceMs, clock));
    if (!(await patience.run(fetch))) throw this.#unanswered(url);
  }

  #unanswered(url: string): GitError {
    return new GitError('Unreachable', `${this.#remote(url).url} has not answered yet.`);
  }

  #repoOf(ref: string): string {
    return this.#routes.get(clusterOfRef(ref) ?? '') ?? MAIN;
  }

  #own(url: string, refs: ReadonlyMap<string, Oid>): Map<string, Oid> {
    return new Map([...refs].filter(([ref]) => this.#repoOf(ref) === url));
  }

  #remote(url: string): Remote {
    const remote = this.#remotes.get(url) ?? (this.main.open ?? openRemote)(url);
    this.#remotes.set(url, remote);
    return remote;
  }

  async #tolerate(
    url: string,
    signal: AbortSignal | undefined,
    work: (remote: Remote) => Promise<void>,
    fetching = false,
  ): Promise<void> {
    try {
      await work(this.#remote(url));
    } catch (error) {
      // The caller finds a tip that is at fault by halving its request.
      if (signal?.aborted || (fetching && error instanceof GitError && isContentError(error))) throw error;
      for (const [cluster, route] of this.#routes) if (route === url) this.outages.set(cluster, messageOf(error));
    }
  }
}
