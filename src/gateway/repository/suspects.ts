// A host may refuse a whole push for one cluster's report: a hook, secret scanning or a size rule. Its message need not
// say which, so the reports of a refused push are held back and bisected, while the rest of the fleet goes on.
import { backoff } from '../../runtime/backoff.js';

const RETRY_MS = { first: 60_000, most: 15 * 60_000 };
/** A refusal is forgotten if the agent has not tried again for this long after it was allowed to. */
const FORGET_AFTER_MS = 10 * 60_000;
/** For this long after its report was refused, a cluster is the first suspect, and its pauses keep growing. */
const REMEMBER_OFFENCE_MS = 24 * 3_600_000;

/** The host has refused a push that held this cluster's report and nothing else. */
export interface Refusal {
  readonly reason: string;
  /** Until then, by the monotonic clock, the cluster's reports are refused without asking the host. */
  readonly retryAt: number;
}

/** Tracks which clusters' reports the host may have refused. Pure: the caller makes the pushes. */
export class Suspects {
  /** Each group was in a refused push. Its trials send those same reports, so an agent cannot hide by replacing its own. */
  #groups: (readonly string[])[] = [];
  #grouped = new Set<string>();
  readonly #refusals = new Map<string, Refusal>();
  /** By cluster: how often its report has been refused, and when last. A report that lands does not clear this. */
  readonly #offences = new Map<string, { readonly count: number; readonly at: number }>();
  #refusedInARow = 0;
  /** False from a guess until a culprit is found, so that a wrong guess is followed by a bisection. */
  #mayGuess = true;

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

  /** Whether the cluster is in a search that has not ended. */
  isSuspected(cluster: string): boolean {
    return this.#grouped.has(cluster);
  }

  isFirstOffence(cluster: string): boolean {
    return this.#offences.get(cluster)?.count === 1;
  }

  /** Lets the cluster's next report have a trial without a pause. */
  endPause(cluster: string, now: number): void {
    const refusal = this.#refusals.get(cluster);
    if (refusal) this.#refusals.set(cluster, { ...refusal, retryAt: now });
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
    for (const [cluster, { at }] of this.#offences) if (now > at + REMEMBER_OFFENCE_MS) this.#offences.delete(cluster);
    if (isTrial && clusters.length === 1 && hasHostJustAccepted) {
      this.#blame(first, reason, now);
      this.#setGroups(others);
      return first;
    }
    const groups = this.#guess(clusters, reason) ?? [clusters];
    this.#setGroups(isTrial ? [...groups, ...others] : [...others, ...groups]);
    return undefined;
  }

  #blame(cluster: string, reason: string, now: number): void {
    const count = (this.#offences.get(cluster)?.count ?? 0) + 1;
    this.#offences.set(cluster, { count, at: now });
    this.#refusals.set(cluster, { reason, retryAt: now + backoff(count, RETRY_MS.first, RETRY_MS.most) });
    this.#mayGuess = true;
  }

  /** A group for each cluster that the host has named, or has refused before. */
  #guess(clusters: readonly string[], reason: string): string[][] | undefined {
    // GitHub, and most hooks, name the file.
    const folders = new Set(Array.from(reason.matchAll(/\/([\w.-]{1,63})\/status[/.]/g), ([, name]) => name));
    const likely = clusters.filter((cluster) => folders.has(cluster) || this.#offences.has(cluster));
    if (!this.#mayGuess || likely.length === 0) return undefined;
    this.#mayGuess = false;
    return likely.map((cluster) => [cluster]);
  }

  #setGroups(groups: (readonly string[])[]): void {
    this.#groups = groups.filter((group) => group.length > 0);
    this.#grouped = new Set(this.#groups.flat());
  }
}
