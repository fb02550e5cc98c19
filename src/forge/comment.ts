import { posix } from 'node:path';
import { digest } from '../base/json.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import type { Forge } from './api.js';
import { ForgeError } from './errors.js';
import { withRetries } from './retry.js';

/**
 * The longest Markdown that fits in a comment. GitHub's limit of 65,536 characters is the lowest, and includes our
 * marker.
 */
export const COMMENT_LIMIT = 65_400;
const MAX_WAIT_MS = 300_000;

export interface PlanCommentOptions {
  readonly forge: Forge;
  readonly pullRequest: number;
  /** The source's folder in the repository. Each folder gets a separate comment. */
  readonly path: string;
  readonly markdown: string;
  readonly clock?: Clock;
  /** Called before each retry, after a rate limit or a server error. */
  readonly onProgress?: (message: string) => void;
}

export type CommentOutcome = 'created' | 'updated' | 'unchanged';

/** Creates or updates the plan comment, so that the pull request ends up with exactly one for this path. */
export function upsertPlanComment(options: PlanCommentOptions): Promise<CommentOutcome> {
  const { clock = systemClock, onProgress } = options;
  return withRetries(() => upsert(options), {
    clock,
    maxWaitMs: MAX_WAIT_MS,
    onWait: (error, ms) => onProgress?.(`${error.message} Trying again in ${Math.ceil(ms / 1000)} s.`),
  });
}

async function upsert({ forge, pullRequest, path, markdown }: PlanCommentOptions): Promise<CommentOutcome> {
  const marker = `<!-- gitmada plan ${digest(posix.join('/', path, '/')).slice(0, 16)} -->`;
  const body = `${marker}\n\n${markdown.trimEnd()}`;
  // Match the author as well as the marker. Anyone can copy the marker into a comment, and with a maintainer's token we
  // would then overwrite that person's comment.
  const self = await forge.self();
  const [first, ...extras] = (await forge.comments(pullRequest))
    .filter((comment) => comment.author === self && comment.body.startsWith(marker))
    .sort((a, b) => a.id - b.id);
  if (!first) return forge.addComment(pullRequest, body).then(() => 'created');

  // Remove duplicates, which arise when two CI jobs run at the same time.
  for (const { id } of extras) if (id !== first.id) await unlessGone(forge.deleteComment(pullRequest, id));
  if (first.body === body) return 'unchanged';
  if (await unlessGone(forge.editComment(pullRequest, first.id, body))) return 'updated';
  return forge.addComment(pullRequest, body).then(() => 'created');
}

/** Returns false if the comment was deleted after we listed it. */
async function unlessGone(request: Promise<void>): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    if (error instanceof ForgeError && error.status === 404) return false;
    throw error;
  }
}
