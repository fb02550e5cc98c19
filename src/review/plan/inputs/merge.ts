import git, { Errors } from 'isomorphic-git';
import { shortList } from '../../../base/words.js';
import type { FleetReader } from '../../../fleet/fleet-reader.js';
import type { Oid } from '../../../git/objects/codec.js';
import type { LocalClone } from './local-clone.js';

/** How many commits back to fetch from the host before giving up. Each step costs a request. */
const MAX_STEPS_BACK = 100;
const SHALLOW =
  'The clone is shallow. Run "git fetch --unshallow", or in CI set fetch-depth: 0 (GitHub, Gitea) or GIT_DEPTH: 0 (GitLab).';

export interface MergeRequest {
  readonly clone: LocalClone;
  readonly reader: Pick<FleetReader, 'remote' | 'store'>;
  readonly ref: string;
  readonly branch: string;
  /** The branch's newest commit, which the reader has fetched. */
  readonly tip: Oid;
}

/**
 * Makes the commit that merging `ref` would put on the source branch. The merge happens in memory, so no file of the
 * ref is checked out or run.
 */
export async function mergeOnto(request: MergeRequest): Promise<Oid> {
  const { clone, ref, branch, tip } = request;
  const theirs = (await clone.resolve(ref)) ?? (await remoteTip(request));
  await fetchMissing([tip, theirs], request);
  try {
    const { oid: commit } = await git.readCommit({ ...clone.access, oid: theirs });
    const bases = await git.findMergeBase({ ...clone.access, oids: [tip, commit] });
    if (bases.length === 0)
      throw new Error(
        `${ref} and ${branch} have no commit in common. ${clone.shallow ? SHALLOW : 'Check --repo and --branch.'}`,
      );
    const author = { name: 'gitmada', email: 'plan@gitmada.invalid' };
    const { oid } = await git.merge({ ...clone.access, ours: tip, theirs: commit, author, noUpdateBranch: true });
    return oid ?? tip;
  } catch (error) {
    throw withNextStep(error, request);
  }
}

async function remoteTip({ reader: { remote }, ref }: MergeRequest): Promise<Oid> {
  const names = ref.startsWith('refs/') ? [ref] : [`refs/heads/${ref}`, `refs/${ref}`];
  const refs = await remote.listRefs(names);
  const [tip] = names.flatMap((name) => refs.get(name) ?? []);
  if (tip === undefined) throw new Error(`Neither this clone nor ${remote.url} has the ref "${ref}".`);
  return tip;
}

/** Fetches into memory every commit between `tips` and the history that the clone already has. */
async function fetchMissing(
  tips: readonly Oid[],
  { clone, reader: { remote, store }, tip }: MergeRequest,
): Promise<void> {
  const seen = new Set<Oid>();
  let front = tips;
  for (let step = 0; front.length > 0; step++) {
    if (step > MAX_STEPS_BACK)
      throw new Error(clone.shallow ? SHALLOW : `The clone is over ${MAX_STEPS_BACK} commits behind. Run "git fetch".`);
    const missing: Oid[] = [];
    for (const oid of front) {
      if (!seen.has(oid) && !(await clone.has(oid))) missing.push(oid);
      seen.add(oid);
    }
    const wants = missing.filter((oid) => !store.has(oid));
    if (wants.length > 0) await remote.fetch(store, { wants, haves: [tip] });
    front = missing.flatMap((oid) => store.readCommit(oid).parents);
  }
}

/** Turns isomorphic-git's merge errors into messages that say what to do next. */
function withNextStep(error: unknown, { clone, ref, branch }: MergeRequest): unknown {
  const failure = (message: string): Error => new Error(message, { cause: error });
  const nextStep = `Merge ${branch} into ${ref}, or rebase ${ref}, and plan again.`;
  if (error instanceof Errors.MergeConflictError) {
    const files = error.data.filepaths.toSorted().map((file) => JSON.stringify(file));
    return failure(`${ref} conflicts with ${branch} in ${shortList(files, 10)}. ${nextStep}`);
  }
  if (error instanceof Errors.MergeNotSupportedError)
    return failure(
      `${ref} and ${branch} have several merge bases, or changed a path in ways that cannot be merged. ${nextStep}`,
    );
  if (error instanceof Errors.NotFoundError)
    return failure(
      `The merge needs an object that the clone lacks. ${clone.shallow ? SHALLOW : 'Clone without --filter or --reference.'}`,
    );
  return error;
}
