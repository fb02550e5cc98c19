// Hosts make the first branch that is pushed the default one, refuse to delete it, and often protect it.
import type { ObjectStore } from '../git/object-store.js';
import type { Remote } from '../git/remote.js';
import { writeFiles } from '../git/trees.js';
import { writeStateCommit } from './commits.js';
import { COMMITTER_NEXT_STEP, isCommitterRefusal } from './push-refusals.js';
import { LEDGER_REF, clusterOfRef } from './refs.js';

const BRANCHES = 'refs/heads/';
/** The second is for a credential that may write only under gitmada/. */
const PLACEHOLDERS = ['refs/heads/main', 'refs/heads/gitmada/readme'];
const FIRST_BRANCH_ADVICE = 'Create a first branch there, for instance with a README.';

const README = `# gitmada state

The hub and the agents write the branches under \`gitmada/\`. Do not edit them.

Keep this branch as the default one. A host does not let its default branch be deleted, and a cluster's branches are
deleted when it leaves the fleet.
`;

export const isStateRef = (ref: string): boolean => ref === LEDGER_REF || clusterOfRef(ref) !== undefined;

/**
 * Pushes a branch with a README to a repository that has no branch fit to be its default. Gives the reason if the
 * repository is left without any branch, in which case no other may be created.
 */
export async function ensureDefaultBranch(
  remote: Remote,
  store: ObjectStore,
  now: number,
  signal?: AbortSignal,
): Promise<string | undefined> {
  let branches: string[] = [];
  let refusal: string | undefined;
  for (const ref of PLACEHOLDERS) {
    // Listed each time, since another hub may have been first.
    branches = [...(await remote.listRefs([BRANCHES], signal)).keys()];
    if (/* mutant: has-other-branch */ !branches.every(isStateRef)) return undefined;
    const tree = writeFiles(store, new Map([['README.md', store.writeBlob(README)]]));
    const to = writeStateCommit(store, { role: 'hub', subject: 'Add a README', tree, previous: undefined, now });
    const result = (await remote.push(store, { updates: [{ ref, from: undefined, to }] }, signal)).get(ref);
    if (!result || result.ok) return undefined;
    const advice = isCommitterRefusal(result.reason) ? COMMITTER_NEXT_STEP : FIRST_BRANCH_ADVICE;
    refusal ??= `The repository has no branch yet, and refused ${ref}: ${result.reason}. ${advice}`;
  }
  return branches.length > 0 ? undefined : refusal;
}
