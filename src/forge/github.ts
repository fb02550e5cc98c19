import { z } from 'zod';
import { type Forge, type StateNames, latestStatus } from './api.js';
import type { ForgeClient } from './client.js';
import { ForgeError } from './errors.js';

const USER = z.object({ login: z.string() });
const VIEWER = z.object({ data: z.object({ viewer: USER }) });
const COMMENTS = z.array(z.object({ id: z.number(), body: z.string().nullish(), user: USER.nullish() }));
/** GitHub puts a status's state in `state`, and Gitea in `status`. */
const STATUSES = z.array(
  z.object({
    id: z.number(),
    context: z.string(),
    state: z.string().optional(),
    status: z.string().optional(),
    description: z.string().nullish(),
  }),
);

export function github(client: ForgeClient, project: string): Forge {
  const forge = githubLike(client, project, 'per_page=100', 'error');
  return {
    ...forge,
    // GitHub refuses /user to App tokens, including the token in Actions. GraphQL does return their login name.
    self: () =>
      forge.self().catch(async (error: unknown) => {
        if (!(error instanceof ForgeError) || error.status !== 403 || error.retryInMs !== undefined) throw error;
        // The relative path gives /api/graphql on GitHub Enterprise Server, and /graphql on api.github.com.
        return (await client.read('/../graphql', VIEWER, { query: '{ viewer { login } }' })).data.viewer.login;
      }),
  };
}

/** Gitea's API is modelled on GitHub's. */
export function gitea(client: ForgeClient, project: string): Forge {
  return githubLike(client, project, 'limit=50', 'warning');
}

function githubLike(client: ForgeClient, project: string, pageSize: string, superseded: string): Forge {
  const repo = `/repos/${project}`;
  const states: StateNames = { pending: 'pending', success: 'success', failure: 'failure', superseded };
  return {
    self: async () => (await client.read('/user', USER)).login,
    async comments(pullRequest) {
      const comments = await client.list(`${repo}/issues/${pullRequest}/comments?${pageSize}`, COMMENTS);
      return comments.map(({ id, user, body }) => ({ id, author: user?.login, body: body ?? '' }));
    },
    addComment: (pullRequest, body) => client.write('POST', `${repo}/issues/${pullRequest}/comments`, { body }),
    editComment: (_, id, body) => client.write('PATCH', `${repo}/issues/comments/${id}`, { body }),
    deleteComment: (_, id) => client.write('DELETE', `${repo}/issues/comments/${id}`),
    async status({ commit, name }) {
      const all = await client.list(`${repo}/commits/${commit}/statuses?${pageSize}`, STATUSES);
      const ours = all.filter(({ context }) => context === name);
      return latestStatus(
        ours.map((each) => ({ ...each, state: each.state ?? each.status })),
        states,
      );
    },
    setStatus: ({ commit, name }, { state, description }) =>
      client.write('POST', `${repo}/statuses/${commit}`, { context: name, state: states[state], description }),
  };
}
