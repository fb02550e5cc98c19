import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import type { CiJob } from './address.js';

const PULL_REQUEST_EVENT = z.object({ pull_request: z.object({ number: z.number().int().positive() }) });

export async function readCiJob(env: NodeJS.ProcessEnv): Promise<CiJob | undefined> {
  if (env.GITLAB_CI) {
    return {
      kind: 'gitlab',
      apiUrl: urlIn(env.CI_API_V4_URL),
      project: env.CI_MERGE_REQUEST_PROJECT_PATH || env.CI_PROJECT_PATH,
      pullRequest: Number(env.CI_MERGE_REQUEST_IID) || undefined,
      // CI_JOB_TOKEN is no use here: GitLab does not let it post comments or commit statuses.
      token: env.GITLAB_TOKEN,
    };
  }
  // Check for Gitea first, because its runner also sets all of GitHub's variables.
  const isGitea = Boolean(env.GITEA_ACTIONS || env.FORGEJO_ACTIONS);
  if (!isGitea && !env.GITHUB_ACTIONS) return undefined;
  const fromRef = Number(/^refs\/pull\/(\d+)\//.exec(env.GITHUB_REF ?? '')?.[1]) || undefined;
  return {
    kind: isGitea ? 'gitea' : 'github',
    apiUrl: urlIn(env.GITHUB_API_URL),
    project: env.GITHUB_REPOSITORY,
    pullRequest: fromRef ?? (await pullRequestOfEvent(env.GITHUB_EVENT_PATH)),
    token: (isGitea && env.GITEA_TOKEN) || env.GITHUB_TOKEN,
  };
}

function urlIn(text: string | undefined): string | undefined {
  return text && URL.canParse(text) ? text : undefined;
}

/** On a `pull_request_target` event GITHUB_REF is the base branch, so the number must come from the event's payload. */
async function pullRequestOfEvent(file: string | undefined): Promise<number | undefined> {
  if (!file) return undefined;
  const event = await readFile(file, 'utf8')
    .then((text): unknown => JSON.parse(text))
    .catch(() => undefined);
  return PULL_REQUEST_EVENT.safeParse(event).data?.pull_request.number;
}
