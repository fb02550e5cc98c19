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
/** GitLab's own `pending` means that nothing has started. */
const STATES: StateNames = { pending: 'running', success: 'success', failure: 'failed', superseded: 'canceled' };

type Status = z.infer<typeof STATUSES>[number] & { readonly state: string };

export function gitlab(client: ForgeClient, project: string): Forge {
  const root = `/projects/${encodeURIComponent(project)}`;
  const notes = (mergeRequest: number): string => `${root}/merge_requests/${mergeRequest}/notes`;
  /** A commit has a status in each pipeline that was its newest at the time of a post. */
  const statuses = async ({ commit, branch, name }: StatusKey): Promise<Record<'all' | 'open', Status[]>> => {
    const query = new URLSearchParams({ name, ref: branch, per_page: '100' }).toString();
    const listed = await client.list(`${root}/repository/commits/${commit}/statuses?${query}`, STATUSES);
    const all = listed.map((each) => ({ ...each, state: each.status })).sort((a, b) => b.id - a.id);
    return { all, open: all.filter(({ state }) => state === STATES.pending) };
  };
  return {
    self: async () => (await client.read('/user', USER)).username,
    async comments(mergeRequest) {
      // Oldest first, so that a note added meanwhile moves no other to the next page.
      const all = await client.list(`${notes(mergeRequest)}?per_page=100&order_by=created_at&sort=asc`, NOTES);
      return all.map(({ id, author, body }) => ({ id, author: author?.username, body: body ?? '' }));
    },
    addComment: (mergeRequest, body) => client.write('POST', notes(mergeRequest), { body: inert(body) }),
    editComment: (mergeRequest, id, body) => client.write('PUT', `${notes(mergeRequest)}/${id}`, { body: inert(body) }),
    deleteComment: (mergeRequest, id) => client.write('DELETE', `${notes(mergeRequest)}/${id}`),
    async status(slot) {
      const { all, open } = await statuses(slot);
      return latestStatus(open.length > 0 ? open : all, STATES);
    },
    // Without `pipeline_id` a status goes to the newest pipeline, and one that is open in an older one runs for ever.
    async setStatus(slot, { state, description }) {
      const { all, open } = await statuses(slot);
      const targets = state === 'pending' ? open.slice(0, 1) : open;
      const pipelines = new Set(targets.map(({ pipeline_id }) => pipeline_id ?? undefined));
      // A closed status cannot be changed, so where that is the latest, a new one has to follow it.
      if (targets.length === 0 || (['success', 'failure'].includes(state) && all[0] !== open[0]))
        pipelines.add(undefined);
      for (const pipeline of pipelines) {
        const body = { name: slot.name, ref: slot.branch, state: STATES[state], description, pipeline_id: pipeline };
        await client.write('POST', `${root}/statuses/${slot.commit}`, body).catch((error: unknown) => {
          // GitLab may refuse to go from running to running. The state is right, though the counts may lag.
          const isRepeat = error instanceof ForgeError && error.status === 400 && /from :running/.test(error.message);
          if (!isRepeat || state !== 'pending') throw error;
        });
      }
    },
  };
}

/** GitLab runs a line such as "/merge" as a command of the note's author. */
function inert(body: string): string {
  return body.replace(/^\//gm, '\u200B/');
}
