// Git hosts make the first branch that is pushed the default branch, refuse to delete it, and often protect it. That
// must not happen to a work branch, so the hub first gives an empty state repository a placeholder branch.
import type { ObjectStore } from '../git/object-store.js';
import type { Remote } from '../git/remote.js';
import { writeFiles } from '../git/trees.js';
import { writeStateCommit } from './commits.js';
import { COMMITTER_NEXT_STEP, isCommitterRefusal } from './push-refusals.js';
import { LEDGER_REF, clusterOfRef } from './refs.js';

const BRANCHES = 'refs/heads/';
/** Branch names to try in order. The second is for a credential that may write only under gitmada/. */
const PLACEHOLDERS = ['refs/heads/main', 'refs/heads/gitmada/readme'];
const FIRST_BRANCH_NEXT_STEP = 'Create a first branch there, for instance with a README.';

const README = `# gitmada state

The hub and the agents write the branches under \`gitmada/\`. Do not edit them.

Keep this branch as the default one. A host does not let its default branch be deleted, and a cluster's branches are
deleted when it leaves the fleet.
`;

export const isStateRef = (ref: string): boolean => ref === LEDGER_REF || clusterOfRef(ref) !== undefined;

/**
 * Pushes a branch with a README, unless the repository has a branch that is not one of gitmada's. Returns the host's
 * refusal if the repository is still without any branch. The caller must then not create a work branch.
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
    // List again for each name, since another hub may have created a branch meanwhile.
    branches = [...(await remote.listRefs([BRANCHES], signal)).keys()];
    if (/* mutant: has-other-branch */ !branches.every(isStateRef)) return undefined;
    const tree = writeFiles(store, new Map([['README.md', store.writeBlob(README)]]));
    const to = writeStateCommit(store, { role: 'hub', subject: 'Add a README', tree, previous: undefined, now });
    const result = (await remote.push(store, { updates: [{ ref, from: undefined, to }] }, signal)).get(ref);
    if (!result || result.ok) return undefined;
    const nextStep = isCommitterRefusal(result.reason) ? COMMITTER_NEXT_STEP : FIRST_BRANCH_NEXT_STEP;
    refusal ??= `The repository has no branch yet, and refused ${ref}: ${result.reason}. ${nextStep}`;
  }
  return branches.length > 0 ? undefined : refusal;
}
