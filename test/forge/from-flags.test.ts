import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { locateForge, webUrlOf } from '../../src/forge/address.js';
import { commentTargetFrom, statusForgeFrom } from '../../src/forge/from-flags.js';
import { TOKEN, startForge } from './servers.js';

const dir = mkdtempSync(join(tmpdir(), 'gitmada-forge-'));
afterAll(() => rmSync(dir, { recursive: true }));
const { signal } = new AbortController();

test.each([
  ['https://u:p@github.com/o/r.git', {}, 'github https://api.github.com o/r'],
  ['https://gitlab.com/g/sub/r.git/', {}, 'gitlab https://gitlab.com/api/v4 g/sub/r'],
  ['https://ghe.test/o/r', { kind: 'github' }, 'github https://ghe.test/api/v3 o/r'],
  ['http://h.test:3000/git/o/r.git', { kind: 'gitea' }, 'gitea http://h.test:3000/git/api/v1 o/r'],
  ['https://h.test/lab/g/r.git', { apiUrl: 'https://h.test/lab/api/v4/' }, 'gitlab https://h.test/lab/api/v4 g/r'],
  ['https://unknown.test/o/r.git', {}, ''],
])('%s with %j is at "%s"', (repo, given, expected) => {
  expect(Object.values(locateForge(given, webUrlOf(repo))).join(' ')).toBe(expected);
});

test("each CI system's variables lead to its pull request, and flags win over them", async () => {
  const [hub, lab] = [await startForge('github'), await startForge('gitlab')];
  const event = join(dir, 'event.json');
  writeFileSync(event, '{"pull_request":{"number":7}}');
  const actions = { GITHUB_ACTIONS: 'true', GITHUB_API_URL: hub.apiUrl, GITHUB_REPOSITORY: hub.project };
  const fork = { GITLAB_CI: 'true', CI_API_V4_URL: lab.apiUrl, CI_PROJECT_PATH: 'fork/fleet', GITLAB_TOKEN: TOKEN };
  for (const [flags, env] of [
    [{ repo: '.' }, { ...actions, GITHUB_REF: 'refs/pull/7/merge', GITHUB_TOKEN: TOKEN }],
    [
      { repo: `${hub.url}/ops/fleet.git`, token: TOKEN },
      { ...actions, GITHUB_EVENT_PATH: event },
    ],
    [
      { pullRequest: 7, forgeToken: TOKEN, token: 'git' },
      { ...actions, GITHUB_REF: 'refs/pull/8/merge' },
    ],
    [{}, { ...fork, CI_MERGE_REQUEST_PROJECT_PATH: lab.project, CI_MERGE_REQUEST_IID: '7' }],
    [
      { repo: `${lab.url.replace('//', `//u:${TOKEN}@`)}/ops/edge/fleet.git`, forge: 'gitlab', pullRequest: 7 },
      actions,
    ],
  ]) {
    const { forge, pullRequest } = await commentTargetFrom(flags, env);
    await forge.addComment(pullRequest, 'plan');
  }
  expect([hub.comments.length, lab.comments.length]).toEqual([3, 2]);
});

const known = { repo: 'https://git.test/o/r.git', forge: 'gitea', token: 't', pullRequest: 1 };
test.each([
  [{ pullRequest: undefined }, '--pull-request'],
  [{ forge: undefined }, '--forge github|gitlab|gitea'],
  [{ repo: './fleet' }, '--forge-url'],
  [{ forgeUrl: 'https://u:hunter2@git.test/api/v1' }, /^--forge-url(?!.*hunter2)/],
  [{ forgeProject: '../admin' }, '--forge-project'],
  [{ token: undefined }, 'GITMADA_FORGE_TOKEN'],
  [{ forgeUrl: 'https://other.test/api/v1' }, 'no token for https://other.test'],
])('%j is a usage error', async (flags, message) => {
  await expect(commentTargetFrom({ ...known, ...flags }, {})).rejects.toThrow(message);
});

test('the hub posts statuses only where it knows the forge and has a token', async () => {
  const posts = async (flags, env = {}) => (await statusForgeFrom(flags, signal, env)) !== undefined;
  const actions = { GITHUB_ACTIONS: '1', GITHUB_API_URL: 'https://api.github.com', GITHUB_TOKEN: 't' };
  expect(await posts({ repo: 'https://github.com/o/r', token: 't' })).toBe(true);
  expect(await posts({ repo: 'https://github.com/o/r', token: 't', forge: 'none' })).toBe(false);
  expect(await posts({ repo: 'https://github.com/o/r' })).toBe(false);
  expect(await posts({ repo: 'https://git.test/o/r', token: 't' }, actions)).toBe(false);
  expect(await posts({ repo: './fleet' }, { ...actions, GITHUB_REPOSITORY: 'o/r' })).toBe(false);
});
