import { randomBytes } from 'node:crypto';
import { messageOf } from '../../api/diagnostics.js';
import { GitError, type GitErrorReason } from '../../git/errors.js';
import type { ObjectStore } from '../../git/object-store.js';
import type { Oid } from '../../git/objects/codec.js';
import type { Remote } from '../../git/remote.js';
import { asFastForward, writeStateCommit } from '../../state/commits.js';
import { ensureDefaultBranch } from '../../state/default-branch.js';
import { COMMITTER_NEXT_STEP, isCommitterRefusal } from '../../state/push-refusals.js';
import { checkDefaultBranch, checkProtection } from './branches.js';
import { type Finding, failure, ok, skipped, warning } from './finding.js';
import { checkListed } from './host-checks.js';

const FIXES: Partial<Record<GitErrorReason, string>> = {
  Unreachable: 'Check the host name, the network and any proxy. A private CA needs --ca-file.',
  Unauthorized: 'Pass a credential that may read and write this repository: see "gitmada doctor --help".',
  NotFound: 'Check the URL, create the repository, or give a credential that can see it.',
  InvalidUrl: 'Correct the repository URL, in --repo or in the source.',
};

export function gitFailure(check: string, error: unknown): Finding {
  const reason = error instanceof GitError ? error.reason : undefined;
  if (reason === 'Protocol' || reason === 'Unsupported') {
    const fix =
      'Check that the URL is that of a git repository with SHA-1 object ids, and that no login page or proxy is in the way.';
    return failure('git.protocol', messageOf(error), fix);
  }
  return failure(check, messageOf(error), (reason && FIXES[reason]) ?? 'Check the repository and its credential.');
}

interface ScratchRef {
  readonly prefix: string;
  /** How messages refer to refs with this prefix. */
  readonly name: string;
  readonly checks: { readonly create: string; readonly replace: string };
  readonly fix: string;
}

const CUSTOM_REF: ScratchRef = {
  prefix: 'refs/gitmada/doctor/',
  name: 'refs/gitmada/',
  checks: { create: 'git.custom-refs', replace: 'git.force-push' },
  fix: 'Give the credential write access, and have the host allow refs/gitmada/*, which holds the heartbeats.',
};

const ONLY_FOR_CUSTOM_REFS = [CUSTOM_REF.checks.create, 'git.hidden-refs', 'git.delete'];

const BRANCH: ScratchRef = {
  prefix: 'refs/heads/gitmada/doctor/',
  name: 'branches under gitmada/',
  checks: { create: 'git.branches', replace: 'git.branches' },
  fix: 'Exempt gitmada/** from the rules that protect branches.',
};

interface Writer {
  readonly remote: Remote;
  readonly store: ObjectStore;
  /** The cluster whose agent is checked. Without it, the hub is checked. */
  readonly cluster?: string;
  readonly probeBranch?: boolean;
  /**
   * Whether `remote` is a separate state repository. If a state repository is empty, doctor may create its default
   * branch, as the hub would. Doctor never creates the first branch of the source repository.
   */
  readonly isStateRepo: boolean;
  /** False for a repository that gets only branches, as from a gateway. */
  readonly needsCustomRefs: boolean;
}

/** Checks write access by creating, force-pushing and deleting a scratch ref. No existing ref is changed. */
export async function checkWriting(writer: Writer): Promise<Finding[]> {
  const { remote, store, cluster } = writer;
  const findings: Finding[] = [];
  try {
    const refs = await remote.listRefs(['HEAD', 'refs/heads/']);
    findings.push(...checkDefaultBranch(remote.url, refs));
    const custom = await probe(writer, CUSTOM_REF);
    // This probe is worth making even where those refs are not needed, since it finds other rules and starts no CI job.
    const isNeedless = !writer.needsCustomRefs && custom.takesSameCommit === undefined;
    const matters = ({ check }: Finding): boolean => writer.needsCustomRefs || !ONLY_FOR_CUSTOM_REFS.includes(check);
    findings.push(...custom.findings.filter(matters), ...(await checkBranchRules(writer, refs.size === 0)));
    // The protection check pushes branches to the commits that they already have. A host that refuses every such push
    // would fail it for the wrong reason.
    if (custom.takesSameCommit || isNeedless) findings.push(...(await checkProtection(remote, store, refs, cluster)));
  } catch (error) {
    findings.push(gitFailure('git.write', error));
  }
  return findings;
}

async function checkBranchRules(writer: Writer, isEmpty: boolean): Promise<Finding[]> {
  const { remote, store, probeBranch, isStateRepo } = writer;
  const untested = `The rules for new branches on ${remote.url} were not tested.`;
  if (!probeBranch) return [skipped('git.branches', untested, 'Add --probe-branch. Its pushes may start CI jobs.')];
  // In an empty repository, the scratch branch would become the default branch.
  if (isEmpty && !isStateRepo)
    return [skipped('git.branches', untested, 'Run doctor again once the repository has a branch.')];
  const obstacle = isEmpty ? await ensureDefaultBranch(remote, store, Date.now()) : undefined;
  if (obstacle === undefined) return (await probe(writer, BRANCH)).findings;
  const message = `${remote.url} cannot be given a default branch. ${obstacle}`;
  if (isCommitterRefusal(obstacle)) return [failure('git.committer', message, COMMITTER_NEXT_STEP)];
  return [failure('git.default-branch', message, 'Create the first branch by hand. On GitLab, only a Maintainer may.')];
}

async function probe(
  { remote, store, cluster }: Writer,
  { prefix, name, checks, fix }: ScratchRef,
): Promise<{ findings: Finding[]; takesSameCommit?: boolean }> {
  const { url } = remote;
  const ref = prefix + randomBytes(6).toString('hex');
  let tip: Oid | undefined;
  /** Pushes the scratch ref to `to`, or deletes it. Returns the host's reason if it refuses. */
  const move = async (to: Oid | undefined): Promise<string | undefined> => {
    const result = (await remote.push(store, { updates: [{ ref, from: tip, to }] })).get(ref);
    if (!result?.ok) return result?.reason ?? 'no answer';
    tip = to;
    return undefined;
  };
  const role = cluster === undefined ? 'hub' : 'agent';
  const commit = (subject: string): Oid =>
    writeStateCommit(store, { role, subject, tree: store.writeTree([]), previous: undefined, now: Date.now() });
  const refused = (check: string, reason: string): Finding => {
    const message = `${url} refused a push to ${ref}: ${reason}`;
    return isCommitterRefusal(reason)
      ? failure('git.committer', message, COMMITTER_NEXT_STEP)
      : failure(check, message, fix);
  };
  const replace = async (): Promise<Finding> => {
    const to = commit('Check that the host takes force-pushes');
    if ((await move(to)) === undefined) return ok(checks.replace, `${url} allows force-pushes to ${name}.`);
    const reason = await move(asFastForward(store, { ref, from: tip, to })?.to ?? to);
    if (reason !== undefined) return refused(checks.replace, reason);
    return ok(checks.replace, `${url} refuses force-pushes to ${name}, so their history is kept and grows.`);
  };

  const reason = await move(commit('Check that the host takes pushes'));
  if (reason !== undefined) return { findings: [refused(checks.create, reason)] };
  const findings = [ok(checks.create, `${url} takes pushes to ${name}.`), ...(await checkListed(remote, ref))];
  findings.push(await replace());
  const takesSameCommit = (await move(tip).catch(messageOf)) === undefined;
  const deleteRefusal = await move(undefined);
  if (deleteRefusal !== undefined) {
    const advice =
      'Delete the ref by hand, and allow deletions there. Otherwise the refs of a cluster that has left stay.';
    findings.push(warning('git.delete', `${url} refused to delete ${ref}: ${deleteRefusal}`, advice));
  }
  return { findings, takesSameCommit };
}
