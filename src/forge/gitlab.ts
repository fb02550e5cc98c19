import { z } from 'zod';
import { type Forge, type StateNames, type StatusKey, latestStatus } from './api.js';
import type { ForgeClient } from './client.js';
import { ForgeError } from './errors.js';

const USER = z.object({ username: z.string() });
const NOTES = z.array(z.object({ id: z.number(), body: z.string().nullish(), author: USER.nullish() }));
const STATUSES = z.array(
  z.object({
    id: z.number(),
    status: z.string(),
    description: z.string().nullish(),
    pipeline_id: z.number().nullish(),
  }),
);
/** Our `pending` maps to `running`, because GitLab's `pending` means that nothing has started yet. */
const STATES: StateNames = { pending: 'running', success: 'success', failure: 'failed', superseded: 'canceled' };

type Status = z.infer<typeof STATUSES>[number] & { readonly state: string };

export function gitlab(client: ForgeClient, project: string): Forge {
  const root = `/projects/${encodeURIComponent(project)}`;
  const notes = (mergeRequest: number): string => `${root}/merge_requests/${mergeRequest}/notes`;
  /**
   * GitLab attaches a posted status to the commit's newest pipeline, so one commit can have the status in several
   * pipelines.
   */
  const statuses = async ({ commit, branch, name }: StatusKey): Promise<Record<'all' | 'open', Status[]>> => {
    const query = new URLSearchParams({ name, ref: branch, per_page: '100' }).toString();
    const listed = await client.list(`${root}/repository/commits/${commit}/statuses?${query}`, STATUSES);
    const all = listed.map((each) => ({ ...each, state: each.status })).sort((a, b) => b.id - a.id);
    return { all, open: all.filter(({ state }) => state === STATES.pending) };
  };
  return {
    self: async () => (await client.read('/user', USER)).username,
    async comments(mergeRequest) {
      // List oldest first, so that a comment added during paging does not shift the others between pages.
      const all = await client.list(`${notes(mergeRequest)}?per_page=100&order_by=created_at&sort=asc`, NOTES);
      return all.map(({ id, author, body }) => ({ id, author: author?.username, body: body ?? '' }));
    },
    addComment: (mergeRequest, body) => client.write('POST', notes(mergeRequest), { body: withoutQuickActions(body) }),
    editComment: (mergeRequest, id, body) =>
      client.write('PUT', `${notes(mergeRequest)}/${id}`, { body: withoutQuickActions(body) }),
    deleteComment: (mergeRequest, id) => client.write('DELETE', `${notes(mergeRequest)}/${id}`),
    async status(key) {
      const { all, open } = await statuses(key);
      return latestStatus(open.length > 0 ? open : all, STATES);
    },
    // Post to each pipeline whose status is still running. Without `pipeline_id` only the newest pipeline would be
    // updated, and the older ones would show as running forever.
    async setStatus(key, { state, description }) {
      const { all, open } = await statuses(key);
      const targets = state === 'pending' ? open.slice(0, 1) : open;
      const pipelines = new Set(targets.map(({ pipeline_id }) => pipeline_id ?? undefined));
      // A finished status cannot be edited. If the newest status is finished, add a new one, which goes to the newest
      // pipeline.
      if (targets.length === 0 || (['success', 'failure'].includes(state) && all[0] !== open[0]))
        pipelines.add(undefined);
      for (const pipeline of pipelines) {
        const body = { name: key.name, ref: key.branch, state: STATES[state], description, pipeline_id: pipeline };
        await client.write('POST', `${root}/statuses/${key.commit}`, body).catch((error: unknown) => {
          // GitLab may reject a change from running to running. Ignore that: the state is right, and only the
          // description is stale.
          const isRepeat = error instanceof ForgeError && error.status === 400 && /from :running/.test(error.message);
          if (!isRepeat || state !== 'pending') throw error;
        });
      }
    },
  };
}

/**
 * GitLab executes a line such as "/merge" as a quick action by the comment's author. A zero-width space prevents that.
 */
function withoutQuickActions(body: string): string {
  return body.replace(/^\//gm, '\u200B/');
}
