import { posix } from 'node:path';
import { repositoryOf } from '../../admin/repository.js';
import { hasErrors, messageOf } from '../../api/diagnostics.js';
import { UsageError } from '../../base/usage-error.js';
import { remoteFrom } from '../../fleet/credentials/remotes.js';
import { FleetReader } from '../../fleet/fleet-reader.js';
import { COMMENT_LIMIT, upsertPlanComment } from '../../forge/comment.js';
import { type CommentFlags, commentTargetFrom } from '../../forge/from-flags.js';
import { SHORTEST_COMMENT, failureMarkdown, planMarkdown } from '../../review/plan/format/markdown.js';
import { planText } from '../../review/plan/format/text.js';
import { locateSource, readPlanInputs } from '../../review/plan/inputs/read-inputs.js';
import { makePlan } from '../../review/plan/plan.js';
import type { Plan } from '../../review/plan/types.js';
import { printData, say } from '../output.js';

export interface PlanFlags extends CommentFlags {
  readonly comment?: boolean;
  readonly ref?: string;
  readonly branch: string;
  readonly path?: string;
  readonly output: string;
  readonly color: string;
  readonly maxLength: number;
  readonly exitCode?: 'changes' | 'risk';
}

/** The exit code if `--exit-code changes` finds a change in the plan, or `--exit-code risk` finds a risk. */
const EXIT_CODE_GATED = 3;

export async function plan(dir: string, flags: PlanFlags): Promise<number> {
  checkFlags(flags);
  const repo = flags.repo ?? (await repositoryOf(dir));
  const reader = new FleetReader(remoteFrom({ ...flags, repo }));
  const request = { ...flags, dir };
  const { path, folder } = locateSource(request);
  const target = flags.comment ? await commentTargetFrom({ ...flags, repo }) : undefined;
  const comment = async (markdown: string): Promise<void> => {
    if (!target) return;
    const outcome = await upsertPlanComment({ ...target, path, markdown, onProgress: say });
    say(`The comment on pull request ${target.pullRequest} is ${outcome}.`);
  };

  let result: Plan;
  try {
    result = makePlan({ ...(await readPlanInputs(reader, request)), now: Date.now() });
  } catch (error) {
    // Replace the comment, or the plan of an earlier push would look like the plan of this one.
    await comment(failureMarkdown(messageOf(error), path)).catch((also: unknown) => say(`warning: ${messageOf(also)}`));
    throw error;
  }
  const markdown = (limit: number): string => planMarkdown(withPaths(result, path), { maxLength: limit, path });
  if (flags.output === 'json') printData(result, 'json');
  else if (flags.output === 'markdown') process.stdout.write(markdown(flags.maxLength));
  else process.stdout.write(planText(withPaths(result, folder), { color: wantsColor(flags.color) }));
  if (target) await comment(markdown(Math.min(flags.maxLength, COMMENT_LIMIT)));
  return exitCodeOf(result, flags);
}

function exitCodeOf(result: Plan, flags: PlanFlags): number {
  if (!result.accepted || hasErrors(result.diagnostics)) return 1;
  const gated = flags.exitCode === 'risk' ? result.risks.length > 0 : flags.exitCode === 'changes' && result.changed;
  return gated ? EXIT_CODE_GATED : 0;
}

function checkFlags({ ref, branch, path = '.', maxLength }: PlanFlags): void {
  const malformed = (name: string): boolean => /^$|^\/|\/$|\.\.|[\s\p{Cc}~^:?*[\\]/u.test(name);
  if (ref !== undefined && malformed(ref))
    throw new UsageError('--ref: give a branch, a ref such as refs/pull/7/head, or the id of a commit.');
  if (malformed(branch) || /^(refs|gitmada)\//.test(branch))
    throw new UsageError('--branch: give the plain name of the source branch, such as main.');
  if (path.split('/').includes('..') || path.includes('\\'))
    throw new UsageError('--path: give a folder from the top of the repository, such as fleets/prod.');
  if (maxLength < SHORTEST_COMMENT) throw new UsageError(`--max-length: give at least ${SHORTEST_COMMENT}.`);
}

/** Prefixes each diagnostic's file with the source's folder, so that an editor or a forge can open it. */
function withPaths(result: Plan, folder: string): Plan {
  const diagnostics = result.diagnostics.map((each) => ({ ...each, file: each.file && posix.join(folder, each.file) }));
  return { ...result, diagnostics };
}

function wantsColor(when: string): boolean {
  const { NO_COLOR, TERM } = process.env;
  return when === 'auto' ? process.stdout.isTTY === true && !NO_COLOR && TERM !== 'dumb' : when === 'always';
}
