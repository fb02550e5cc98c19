import { posix } from 'node:path';
import { digest } from '../base/json.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import type { Forge } from './api.js';
import { ForgeError } from './errors.js';
import { withRetries } from './retry.js';

/** The longest Markdown to pass. GitHub takes the least, 65,536 characters, and the marker needs some of them. */
export const COMMENT_LIMIT = 65_400;
const PATIENCE_MS = 300_000;

export interface PlanCommentOptions {
  readonly forge: Forge;
  readonly pullRequest: number;
  /** The source's folder in the repository. Each has a comment of its own. */
  readonly path: string;
  readonly markdown: string;
  readonly clock?: Clock;
  /** Told of each wait for a rate limit or a failing server. */
  readonly onProgress?: (message: string) => void;
}

export type CommentOutcome = 'created' | 'updated' | 'unchanged';

/** Leaves the pull request with one comment of ours for this path, which holds the Markdown. */
export function upsertPlanComment(options: PlanCommentOptions): Promise<CommentOutcome> {
  const { clock = systemClock, onProgress } = options;
  return withRetries(() => upsert(options), {
    clock,
    maxWaitMs: PATIENCE_MS,
    onWait: (error, ms) => onProgress?.(`${error.message} Trying again in ${Math.ceil(ms / 1000)} s.`),
  });
}

async function upsert({ forge, pullRequest, path, markdown }: PlanCommentOptions): Promise<CommentOutcome> {
  const marker = `<!-- gitmada plan ${digest(posix.join('/', path, '/')).slice(0, 16)} -->`;
  const body = `${marker}\n\n${markdown.trimEnd()}`;
  // Anyone can write the marker, and a maintainer's token could edit their comment.
  const self = await forge.self();
  const [first, ...extras] = (await forge.comments(pullRequest))
    .filter((comment) => comment.author === self && comment.body.startsWith(marker))
    .sort((a, b) => a.id - b.id);
  if (!first) return forge.addComment(pullRequest, body).then(() => 'created');

  // Two jobs that ran at once have each made one.
  for (const { id } of extras) if (id !== first.id) await unlessGone(forge.deleteComment(pullRequest, id));
  if (first.body === body) return 'unchanged';
  if (await unlessGone(forge.editComment(pullRequest, first.id, body))) return 'updated';
  return forge.addComment(pullRequest, body).then(() => 'created');
}

/** False if the comment has been deleted since it was listed. */
async function unlessGone(request: Promise<void>): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    if (error instanceof ForgeError && error.status === 404) return false;
    throw error;
  }
}
