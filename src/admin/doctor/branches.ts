// The checks on the branches that a repository already has.
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { Pusher } from '../../hub/publish/pusher.js';
import { systemClock } from '../../runtime/clock.js';
import { isStateRef } from '../../state/default-branch.js';
import { isStaleRefusal } from '../../state/push-refusals.js';
import { LEDGER_REF, STATE_REF, WORK_REFS, statusRef } from '../../state/refs.js';
import { type Finding, failure, listNames, ok, warning } from './finding.js';

/** The most branches to test. A forge runs its hooks for each pushed branch, so testing thousands would be slow. */
const MOST_BRANCHES = 50;

const nameOf = (ref: string): string => ref.replace('refs/heads/', '');

/**
 * The gitmada branch that is the repository's default branch, if any. It is found by comparing commits with HEAD, which
 * works because no two gitmada branches point to the same commit.
 */
function defaultStateBranch(refs: ReadonlyMap<string, Oid>): string | undefined {
  return [...refs].find(([ref, tip]) => isStateRef(ref) && tip === refs.get('HEAD'))?.[0];
}

export function checkDefaultBranch(url: string, refs: ReadonlyMap<string, Oid>): Finding[] {
  const ref = defaultStateBranch(refs);
  if (ref === undefined) return [];
  const message = `The default branch of ${url} is ${nameOf(ref)}. The host may protect it, and will not let it be deleted when its cluster leaves.`;
  const fix = `Make another branch the default, such as main with a README. Then lift any protection from ${nameOf(ref)}.`;
  return [warning('git.default-branch', message, fix)];
}

/**
 * Checks that the hub, or the given cluster's agent, may push to its existing branches. Each is pushed to the commit
 * that it already has, so nothing changes.
 */
export async function checkProtection(
  remote: Remote,
  store: ObjectStore,
  refs: ReadonlyMap<string, Oid>,
  cluster: string | undefined,
): Promise<Finding[]> {
  const isOurs = (ref: string): boolean =>
    cluster === undefined
      ? ref === LEDGER_REF || ref === STATE_REF || ref.startsWith(WORK_REFS)
      : ref === statusRef(cluster);
  const likeliestFirst = new Set([defaultStateBranch(refs) ?? LEDGER_REF, LEDGER_REF, STATE_REF, ...refs.keys()]);
  const ours = [...likeliestFirst].filter((ref) => refs.has(ref) && isOurs(ref));
  const updates = ours.slice(0, MOST_BRANCHES).map((ref) => ({ ref, from: refs.get(ref), to: refs.get(ref) }));
  if (updates.length === 0) return [];
  const outcome = await new Pusher(remote, systemClock).push({ store, updates });
  if (outcome.failure) throw outcome.failure.error;
  const refused = [...outcome.refused].filter(([, reason]) => !isStaleRefusal(reason));
  const [first] = refused;
  if (!first)
    return [ok('git.protection', `${remote.url} takes pushes to ${listNames(updates.map(({ ref }) => nameOf(ref)))}.`)];
  const message = `${remote.url} refuses pushes to ${listNames(refused.map(([ref]) => nameOf(ref)))}: ${first[1]}`;
  const fix = 'Let this credential push there, or exempt gitmada/** from the rules that protect branches.';
  return [failure('git.protection', message, fix)];
}
