import { type ResourceKey, identityOf } from '../../api/kubernetes/identity.js';
import { ensure } from '../../base/collections.js';
import type { ServerFault } from './server-fault.js';

export type Verb = 'read' | 'write' | 'delete';

/** A group that has had no request for this long is no longer assumed to be slow. Longer than any retry's backoff. */
const REMEMBERED_MS = 300_000;

/**
 * The requests with one verb for one kind in one namespace. Webhooks select requests by these three, so if one request
 * of a group hangs, the others most likely will.
 */
export interface RequestGroup<Job> {
  readonly id: string;
  /** The verb with the kind, and the verb with the namespace. Groups that have one of these in common are related. */
  readonly scopes: readonly string[];
  /** The jobs that have not started, in the order in which they will. */
  readonly queue: Job[];
  running: number;
  /** The newest batch from which a job has started. */
  triedBatch: number;
  /** A request has been answered promptly since the group was last slow. */
  isProven: boolean;
  /** A dry run has been tried. */
  isProbed?: boolean;
  /** Why the last slow request failed. */
  fault: ServerFault | undefined;
  usedAt: number;
}

/** Remembers which groups of requests are slow. */
export class RequestGroups<Job> {
  readonly #groups = new Map<string, RequestGroup<Job>>();
  readonly #slow = new Set<RequestGroup<Job>>();
  readonly #slowByScope = new Map<string, Set<RequestGroup<Job>>>();

  get hasSlow(): boolean {
    return this.#slow.size > 0;
  }

  of(verb: Verb, key: ResourceKey): RequestGroup<Job> {
    const id = groupIdOf(verb, key);
    return ensure(this.#groups, id, () => {
      const { group, kind, namespace } = identityOf(key);
      const scopes = [`${verb} ${group}/${kind}`, ...(namespace ? [`${verb} ${namespace}`] : [])];
      return { id, scopes, queue: [], running: 0, triedBatch: 0, isProven: false, fault: undefined, usedAt: 0 };
    });
  }

  find(verb: Verb, key: ResourceKey): RequestGroup<Job> | undefined {
    return this.#groups.get(groupIdOf(verb, key));
  }

  isSlow(group: RequestGroup<Job>): boolean {
    return this.#slow.has(group);
  }

  /** Whether a related group is slow, and this one has not shown that it is any faster. */
  isSuspect(group: RequestGroup<Job>): boolean {
    return !group.isProven && group.scopes.some((scope) => this.#slowByScope.has(scope));
  }

  /** Why the requests of this group fail, or else those of a related group. */
  faultOf(group: RequestGroup<Job>): ServerFault | undefined {
    if (group.fault || group.isProven) return group.fault;
    for (const scope of group.scopes)
      for (const { fault } of this.#slowByScope.get(scope) ?? []) if (fault) return fault;
    return undefined;
  }

  markSlow(group: RequestGroup<Job>): void {
    group.isProven = false;
    this.#slow.add(group);
    for (const scope of group.scopes) ensure(this.#slowByScope, scope, () => new Set<RequestGroup<Job>>()).add(group);
  }

  clearSlow(group: RequestGroup<Job>): void {
    group.fault = group.isProbed = undefined;
    if (!this.#slow.delete(group)) return;
    for (const scope of group.scopes) {
      const related = this.#slowByScope.get(scope);
      if (related?.delete(group) && related.size === 0) this.#slowByScope.delete(scope);
    }
  }

  clearAllSlow(): void {
    for (const group of this.#slow) this.clearSlow(group);
  }

  /** Drops the groups that have no jobs, unless they were slow a short while ago. */
  sweep(now: number): void {
    for (const group of this.#groups.values()) {
      if (group.running > 0 || group.queue.length > 0) continue;
      if (this.isSlow(group) && now < group.usedAt + REMEMBERED_MS) continue;
      this.clearSlow(group);
      this.#groups.delete(group.id);
    }
  }
}

export function groupIdOf(verb: Verb, key: ResourceKey): string {
  return `${verb} ${key.slice(0, key.lastIndexOf('/'))}`;
}
