import type { ResourceKey } from '../../api/kubernetes/identity.js';
import { ClusterSet } from '../../api/ledger/cluster-set.js';
import type { Binding, Ledger, Member } from '../../api/ledger/ledger.js';
import { groupBy } from '../../base/collections.js';
import { type WorkChange, changesBetween } from '../../decide/model/pending-changes.js';
import { GitError } from '../../git/errors.js';
import { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { StateError } from '../../state/format.js';
import { readLedger } from '../../state/ledger-branch.js';
import { shortCommit } from '../overview/overview.js';

/** What one commit of the ledger changed. */
export interface PastDecision {
  readonly sequence: number;
  readonly time: number;
  readonly commit?: string;
  /** About the source and the clusters. */
  readonly notes: readonly string[];
  readonly changes: ReadonlyMap<ResourceKey, readonly string[]>;
}

const KEPT = 20;

/** The ledger's last decisions. Each is fetched once, as the difference from its neighbour. */
export class DecisionLog {
  readonly #store = new ObjectStore();
  #known = new Map<Oid, { readonly decision: PastDecision; readonly parent?: Oid }>();
  #tip?: Oid;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(readonly remote: Remote) {}

  /** Newest first. */
  recent(tip: Oid, signal?: AbortSignal): Promise<PastDecision[]> {
    const result = this.#queue.then(() => this.#walk(tip, signal));
    this.#queue = result.catch(() => undefined);
    return result;
  }

  async #walk(tip: Oid, signal?: AbortSignal): Promise<PastDecision[]> {
    const walked = new Map<Oid, { decision: PastDecision; parent?: Oid }>();
    let last: { commit: Oid; ledger: Ledger } | undefined;
    const read = async (commit: Oid): Promise<Ledger> => {
      if (last?.commit === commit) return last.ledger;
      await this.remote.fetch(
        this.#store,
        { wants: [commit], haves: [last?.commit ?? this.#tip ?? []].flat() },
        signal,
      );
      last = { commit, ledger: readLedger(this.#store, commit) };
      return last.ledger;
    };
    try {
      for (let commit: Oid | undefined = tip; commit !== undefined && walked.size < KEPT;) {
        let entry = this.#known.get(commit);
        if (!entry) {
          const after = await read(commit);
          const { parents, time } = this.#store.readCommit(commit);
          const [parent] = parents;
          entry = {
            parent,
            decision: describeDecision(parent === undefined ? undefined : await read(parent), after, time),
          };
        }
        walked.set(commit, entry);
        commit = entry.parent;
      }
    } catch (error) {
      // History ends at a commit that cannot be read, or that the host will not send.
      const ended = error instanceof StateError || (error instanceof GitError && error.reason !== 'Unreachable');
      if (!ended || walked.size === 0) throw error;
    }
    this.#known = walked;
    if (this.#store.has(tip)) this.#store.retain([(this.#tip = tip)]);
    return [...walked.values()].map(({ decision }) => decision);
  }
}

function describeDecision(before: Ledger | undefined, after: Ledger, time: number): PastDecision {
  const { sequence, source, refused } = after;
  const about = { sequence, time, commit: source?.commit };
  if (!before && sequence > 1)
    return { ...about, notes: ['The history of the ledger starts again here'], changes: new Map() };
  const notes = [
    ...(source?.commit === before?.source?.commit ? [] : [`New source commit ${shortCommit(source?.commit)}`]),
    ...(refused && (!before?.refused || refused.commit !== before.refused.commit)
      ? [`Refused ${shortCommit(refused.commit)}`]
      : []),
  ];
  const names = new Set([...(before?.members.keys() ?? []), ...after.members.keys()]);
  for (const [event, list] of groupBy(names, (name) => memberEvent(before?.members.get(name), after.members.get(name))))
    if (event) notes.push(`${event}: ${ClusterSet.of(list).toString()}`);

  const changes = new Map<ResourceKey, string[]>();
  for (const key of new Set([...after.bindings.keys(), ...(before?.bindings.keys() ?? [])])) {
    const [was, is] = [before?.bindings.get(key), after.bindings.get(key)];
    const { outcome } = after.runs.get(is?.run ?? '') ?? {};
    const ended = outcome && !before?.runs.get(is?.run ?? '')?.outcome;
    const lines = ended ? [`Its run ended: ${outcome}`] : describeChanges(was, is);
    if (lines.length > 0) changes.set(key, lines);
  }
  return { ...about, notes, changes };
}

function memberEvent(before: Member | undefined, after: Member | undefined): string | undefined {
  if (!before) return 'Joined';
  if (!after) return 'Left';
  if (after.leaving && !before.leaving) return 'Leaving';
  if (after.liveness === before.liveness) return undefined;
  return after.liveness === 'Silent' ? 'Fell silent' : 'Reporting';
}

function describeChanges(before: Binding | undefined, after: Binding | undefined): string[] {
  const changes = groupBy(changesBetween(before?.released ?? [], after?.released ?? []), verbOf);
  const waited = new Set(before?.waits.map(({ message }) => message));
  return [
    ...[...changes].map(
      ([verb, list]) => `${verb} on ${ClusterSet.union(list.map(({ clusters }) => clusters)).toString()}`,
    ),
    ...new Set(after?.waits.map(({ message }) => message).filter((message) => !waited.has(message))),
  ];
}

function verbOf({ from, to }: WorkChange): string {
  if (!to) return 'Removed';
  const { share } = to.work.work;
  if (share)
    return share.phase === 'Closed'
      ? 'Share ended'
      : share.withdraw
        ? 'Share withdrawn'
        : share.phase === 'Open'
          ? 'Share given'
          : 'Share started';
  if (!from) return to.replicas === undefined ? 'Placed' : `Placed ×${to.replicas}`;
  return from.replicas === to.replicas ? 'Updated' : `Scaled ${from.replicas ?? 0}→${to.replicas ?? 0}`;
}
