// A host may refuse a whole push for one cluster's report: a hook, secret scanning or a size rule. Its message need not
// say which, so the reports of a refused push are held back and bisected, while the rest of the fleet goes on.
import { backoff } from '../../runtime/backoff.js';

const RETRY_MS = { first: 60_000, most: 15 * 60_000 };
/** A refusal is forgotten if the agent has not tried again for this long after it was allowed to. */
const FORGET_AFTER_MS = 10 * 60_000;

/** The host has refused a push that held this cluster's report and nothing else. */
export interface Refusal {
  readonly reason: string;
  readonly count: number;
  /** Until then, by the monotonic clock, the cluster's reports are refused without asking the host. */
  readonly retryAt: number;
}

/** Tracks which clusters' reports the host may have refused. Pure: the caller makes the pushes. */
export class Suspects {
  /** Each group holds a report that the host refuses, unless its agent has replaced it since. */
  #groups: (readonly string[])[] = [];
  #grouped = new Set<string>();
  readonly #refusals = new Map<string, Refusal>();
  #refusedInARow = 0;

  get refusals(): ReadonlyMap<string, Refusal> {
    return this.#refusals;
  }

  /** The host may be refusing everything. A push without any report will tell. */
  get needsEmptyPush(): boolean {
    return this.#refusedInARow >= 2;
  }

  /** Whether the cluster's new reports are left out of ordinary pushes, so that no decision may rest on them. */
  holds(cluster: string): boolean {
    return this.needsEmptyPush || this.#grouped.has(cluster) || this.#refusals.has(cluster);
  }

  /** The clusters whose reports should be pushed on their own next, among those that have one `waiting`. */
  nextTrial(waiting: readonly string[], now: number): readonly string[] {
    if (this.#groups.length + this.#refusals.size === 0) return [];
    const isWaiting = new Set(waiting);
    for (const [cluster, { retryAt }] of this.#refusals)
      if (now > retryAt + FORGET_AFTER_MS && !isWaiting.has(cluster)) this.#refusals.delete(cluster);
    this.#setGroups(this.#groups.map((group) => group.filter((cluster) => isWaiting.has(cluster))));
    if (this.needsEmptyPush) return [];
    const [group] = this.#groups;
    return (
      group?.slice(0, Math.ceil(group.length / 2)) ?? waiting.filter((each) => this.#refusals.has(each)).slice(0, 1)
    );
  }

  noteLanded(clusters: readonly string[]): void {
    this.#refusedInARow = 0;
    const landed = new Set(clusters);
    for (const cluster of clusters) this.#refusals.delete(cluster);
    this.#setGroups(this.#groups.map((group) => group.filter((cluster) => !landed.has(cluster))));
  }

  /** Returns the cluster that is now known to be at fault, if any. */
  noteRefused(clusters: readonly string[], isTrial: boolean, reason: string, now: number): string | undefined {
    const [first] = clusters;
    if (first === undefined) {
      this.#refusedInARow = 0;
      return void this.#setGroups([]);
    }
    const hasHostJustAccepted = this.#refusedInARow++ === 0;
    // One report that is refused explains the whole group, so the other half is let go.
    const others = this.#groups.filter((group) => !group.includes(first));
    if (isTrial && clusters.length === 1 && hasHostJustAccepted) {
      const count = (this.#refusals.get(first)?.count ?? 0) + 1;
      this.#refusals.set(first, { reason, count, retryAt: now + backoff(count, RETRY_MS.first, RETRY_MS.most) });
      this.#setGroups(others);
      return first;
    }
    // GitHub, and most hooks, name the file.
    const folders = new Set(Array.from(reason.matchAll(/\/([\w.-]{1,63})\/status[/.]/g), ([, name]) => name));
    const named = clusters.filter((cluster) => folders.has(cluster));
    const groups = named.length > 0 ? named.map((cluster) => [cluster]) : [clusters];
    this.#setGroups(isTrial ? [...groups, ...others] : [...others, ...groups]);
    return undefined;
  }

  #setGroups(groups: (readonly string[])[]): void {
    this.#groups = groups.filter((group) => group.length > 0);
    this.#grouped = new Set(this.#groups.flat());
  }
}
