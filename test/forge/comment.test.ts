import { describe, expect, test } from 'vitest';
import { COMMENT_LIMIT, upsertPlanComment } from '../../src/forge/comment.js';
import { TOKEN, instantClock, startForge, startServer } from './servers.js';

const upsert = ({ forge }, markdown, more = {}) =>
  upsertPlanComment({ forge, pullRequest: 7, path: '.', markdown, clock: instantClock(), ...more });
const texts = ({ comments }) => comments.map(({ body }) => body.replace(/^<!--.*-->\n\n/, ''));
const NOON = 'Wed, 01 Jan 2031 12:00:00 GMT';
const afterNoon = (seconds) => String(Date.parse(NOON) / 1000 + seconds);

describe.each(['github', 'gitlab'])('on %s', (kind) => {
  test('each path has one comment, which is created, updated, and left alone if it is right', async () => {
    const server = await startForge(kind);
    expect(await upsert(server, 'one')).toBe('created');
    expect(await upsert(server, 'edge', { path: 'fleets/--> edge' })).toBe('created');
    expect(await upsert(server, 'two', { path: './' })).toBe('updated');
    expect(await upsert(server, 'edge\n', { path: './fleets/--> edge/' })).toBe('unchanged');
    expect(texts(server)).toEqual(['two', 'edge']);
    expect(server.writes()).toHaveLength(3);
  });

  test("it is found on a later page, past others' copies of the marker and a deleted user's comment", async () => {
    const server = await startForge(kind);
    await upsert(server, 'old');
    const [{ body }] = server.comments.splice(0);
    for (let count = 0; count < 230; count++) server.comment('visitor', body);
    server.comment(null, body);
    server.comment('bot', `> ${body}`);
    server.comment('bot', body);
    expect(await upsert(server, 'new')).toBe('updated');
    expect(texts(server).indexOf('new')).toBe(232);
    expect(server.writes()).toHaveLength(2);
  });

  test('duplicates from two jobs are removed, and a comment deleted meanwhile is made again', async () => {
    const server = await startForge(kind);
    await upsert(server, 'old');
    server.comment('bot', server.comments[0].body);
    await upsert(server, 'new');
    expect(texts(server)).toEqual(['new']);
    server.faults.push(({ method }, handle) => method !== 'GET' && server.comments.splice(0) && handle());
    expect(await upsert(server, 'newer')).toBe('created');
    expect(texts(server)).toEqual(['newer']);
  });

  test('a create whose response is lost is not repeated', async () => {
    const server = await startForge(kind);
    server.faults.push(({ method }, handle) => method === 'POST' && handle() && 'drop');
    await upsert(server, 'plan');
    expect(texts(server)).toEqual(['plan']);
  });

  test('the token follows no redirect and no paging link to another origin', async () => {
    const [server, other] = [await startForge(kind), await startServer(() => [200, []])];
    server.linkOrigin = other.url;
    for (let count = 0; count < 120; count++) server.comment('visitor', 'Nice');
    await upsert(server, 'old');
    expect(await upsert(server, 'new')).toBe('updated');
    server.faults.push(() => [307, {}, { location: `${other.url}/user` }]);
    await expect(upsert(server, 'newer')).rejects.toThrow(`redirected to ${other.url}, where the token is not sent`);
    expect(other.requests).toEqual([]);
  });

  test('a redirect within the forge, as after a rename, keeps the method and the body', async () => {
    const server = await startForge(kind);
    server.faults.push(({ method, url }) => method === 'POST' && [307, {}, { location: `${url.pathname}?moved` }]);
    await upsert(server, 'plan');
    expect(texts(server)).toEqual(['plan']);
  });

  test('errors say what to fix, are not retried, and never hold the token', async () => {
    await expect(upsert(await startForge(kind, 'stale'), 'x')).rejects.toThrow(/gave 401 .* wrong or has expired/);
    await expect(upsert(await startForge(kind, 'a\nb'), 'x')).rejects.toThrow(
      'The forge token is empty, or has a space',
    );
    const server = await startForge(kind);
    await expect(upsert(server, 'x', { pullRequest: 8 })).rejects.toThrow(/gave 404 .* Check the API URL/);
    expect(server.requests).toHaveLength(2);
    server.faults.push(() => [400, { message: `Cannot use ${TOKEN}` }]);
    await expect(upsert(server, 'x')).rejects.toThrow('(Cannot use ***)');
    server.faults.push(() => [200, 'a sign-in page']);
    await expect(upsert(server, 'x')).rejects.toThrow("does not respond as this forge's API does");
  });
});

test.each([
  ['github', 403, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': afterNoon(90) }, 'API rate limit', 90],
  ['github', 403, { 'retry-after': '7', 'x-ratelimit-remaining': '9', 'x-ratelimit-reset': afterNoon(900) }, '', 7],
  ['github', 403, {}, 'You have exceeded a secondary rate limit', 60],
  ['gitlab', 429, { 'ratelimit-remaining': '0', 'ratelimit-reset': afterNoon(40) }, 'Retry later', 40],
  ['gitlab', 429, { 'retry-after': 'Wed, 01 Jan 2031 12:00:25 GMT' }, '', 25],
  ['gitlab', 502, {}, '', 1],
])('%s: after %i with %j it waits, by the clock of the server', async (kind, status, headers, message, seconds) => {
  const [server, clock] = [await startForge(kind), instantClock()];
  server.faults.push(() => [status, { message }, { date: NOON, ...headers }]);
  expect(await upsert(server, 'plan', { clock })).toBe('created');
  expect(clock.slept).toEqual([seconds * 1000]);
});

test('a long limit, or a forge that keeps failing, ends the job instead of holding it', async () => {
  const server = await startForge('github');
  server.faults.push(() => [429, {}, { 'retry-after': '1800' }]);
  await expect(upsert(server, 'plan')).rejects.toThrow('asks for a wait of 1800 s');
  server.faults.push(...Array(9).fill(() => [500, {}]));
  await expect(upsert(server, 'plan')).rejects.toThrow('gave 500');
  expect(server.requests).toHaveLength(6);
});

test("GitHub: the token of an app finds its own comment and not another app's, at the longest length", async () => {
  const server = await startForge('github');
  server.login = 'other[bot]';
  await upsert(server, 'theirs');
  server.login = 'github-actions[bot]';
  expect(await upsert(server, 'ours')).toBe('created');
  expect(await upsert(server, 'x'.repeat(COMMENT_LIMIT))).toBe('updated');
  expect(texts(server)[0]).toBe('theirs');
});

test('GitLab: no line of a plan can be a quick action', async () => {
  const server = await startForge('gitlab');
  for (const text of ['a\n/merge', 'b\r/approve']) {
    await upsert(server, text);
    expect(server.comments[0].body).not.toMatch(/^\//m);
  }
});
