// Records what each source commit changed, so that views can judge a commit by that alone. A record is written by the
// first decision from its commit, which pushes a new ledger in any case.
import { ClusterSet } from '../../../api/ledger/cluster-set.js';
import { type CommitChanges, commitHistory } from '../../../api/ledger/commit-changes.js';
import type { Ledger } from '../../../api/ledger/ledger.js';
import { sum } from '../../../base/collections.js';
import { sameJson } from '../../../base/json.js';
import { rolloutRevisionOf } from '../rollouts/revisions.js';
import { blockingWaits, cannotSchedule } from './compare.js';
import { deletedResources } from './deleted.js';
import {
  type NewCommit,
  changedResources,
  mergeChanges,
  orNone,
  stayingMembers,
  withEverythingListed,
} from './extents.js';
import { clusterSetsOf } from './section.js';

/** The ledger keeps this many commits, or fewer if they list more than MAX_NAMES resources and clusters in all. */
export const MAX_COMMITS = 100;
const MAX_NAMES = 20_000;

/** The value of `Ledger.changes` after a decision. */
export function recordChanges(decided: NewCommit): Ledger['changes'] {
  const { inputs } = decided;
  const { ledger: before, pin } = inputs;
  if (!pin || pin.commit === before.source?.commit) return before.changes;
  const sequence = before.sequence + 1;
  const base = {
    commit: pin.commit,
    sequence,
    blocked: blockedResources(decided),
    deleted: orAbsent(deletedResources(before, decided.ledger)),
    // A recovered ledger has forgotten its rules, though the work branches may have the same ones.
    rulesSequence: !before.source || sameJson(before.rules, decided.ledger.rules) ? undefined : sequence,
  };
  const history = commitHistory(before);
  const at = history.findIndex(({ commit }) => commit === inputs.forkPoint);
  if (at < 0) return byCommit([{ ...base, everything: true, changed: [] }]);

  // After a force-push, the new commit also answers for the commits that it replaces. An amended commit may leave the
  // fleet as it is, and still be the one that broke it.
  const listed = history.map((record) => withEverythingListed(record, inputs));
  const kept = listed.slice(0, history[at]?.commit === pin.commit ? at : at + 1);
  const replaced = listed.slice(kept.length);
  const parts = [...replaced, compareWithLast(decided, history.at(-1)?.blocked, base.blocked)];
  const record = {
    ...base,
    joined: orNone(ClusterSet.union(parts.flatMap((part) => part.joined ?? []))),
    rollouts: orAbsent([...new Set(parts.flatMap((part) => part.rollouts ?? []))]),
    deleted: orAbsent([...replaced, base].flatMap((part) => part.deleted ?? [])),
    rulesSequence: [...replaced, base].flatMap((part) => part.rulesSequence ?? []).at(-1),
    changed: mergeChanges(parts.flatMap(({ changed }) => changed)),
  };
  return byCommit(withinLimits([...kept.map(withoutBlocked), record]));
}

const orAbsent = <Each>(list: readonly Each[]): readonly Each[] | undefined => (list.length > 0 ? list : undefined);

const byCommit = (records: readonly CommitChanges[]): Ledger['changes'] =>
  new Map(records.map((record) => [record.commit, record]));

const withoutBlocked = (record: CommitChanges): CommitChanges =>
  record.blocked ? { ...record, blocked: undefined } : record;

function compareWithLast(
  decided: NewCommit,
  wasBlocked: CommitChanges['blocked'] = [],
  isBlocked: CommitChanges['blocked'] = [],
): Pick<CommitChanges, 'joined' | 'rollouts' | 'changed'> {
  const { inputs, ledger } = decided;
  const before = inputs.ledger;
  // The source's files are the same, so whatever this decision changes has another cause, such as failover.
  if (inputs.pin?.tree === before.source?.tree) return { changed: [] };
  const digests = new Map(wasBlocked.map(({ resource, digest }) => [resource, digest]));
  const edited = isBlocked.filter(({ resource, digest }) => (digests.get(resource) ?? digest) !== digest);
  const rollouts = [...ledger.rollouts.values()].filter(
    ({ name, revision }) => before.rollouts.get(name)?.revision !== revision,
  );
  return {
    joined: stayingMembers(ledger).minus(stayingMembers(before)),
    rollouts: rollouts.map(({ name }) => name),
    changed: changedResources(decided, new Set(edited.map(({ resource }) => resource))),
  };
}

function blockedResources({ inputs: { source, interpreter }, ledger }: NewCommit): CommitChanges['blocked'] {
  const blocked = [...ledger.bindings].flatMap(([resource, binding]) => {
    const template = source.templates.get(resource);
    if (!template || !(cannotSchedule(binding) || blockingWaits(binding).length > 0)) return [];
    return { resource, digest: rolloutRevisionOf(source, [template], interpreter) };
  });
  return orAbsent(blocked);
}

/** The last two commits are kept whatever their size, so that a huge change survives one commit after it. */
function withinLimits(records: readonly CommitChanges[]): CommitChanges[] {
  const sets = new Set<ClusterSet>();
  let names = 0;
  const newestFirst = records.slice(-MAX_COMMITS).reverse();
  const kept = newestFirst.filter((record, age) => {
    // The ledger stores each set once, however many records refer to it.
    const added = clusterSetsOf(record).filter((set) => !sets.has(set));
    for (const set of added) sets.add(set);
    names += sum(added.map(({ size }) => size)) + sum(record.changed.map(({ resources }) => resources.length));
    return age < 2 || names <= MAX_NAMES;
  });
  return kept.reverse();
}
