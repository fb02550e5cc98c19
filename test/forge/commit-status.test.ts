import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { CommitStatusPoster } from '../../src/forge/commit-status.js';
import { HubRig, basics } from '../hub/rig.js';
import { cluster, configMap, policy } from '../support/manifests.js';
import { instantClock, startForge } from './servers.js';

/** A hub on a real repository, with its statuses going to a forge. `restart` is a new process. */
async function setUp(kind) {
  const [rig, server, clock, logs] = [await HubRig.create(), await startForge(kind), instantClock(), []];
  const logger = pino({ level: 'warn' }, { write: (line) => logs.push(JSON.parse(line)) });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  let hub, statuses;
  const restart = (options = {}) => {
    const source = { branch: 'main', path: '.' };
    hub = rig.hub();
    statuses = new CommitStatusPoster({
      forge: server.forge,
      ...source,
      clock,
      logger,
      signal: stop.signal,
      ...options,
    });
    return statuses;
  };
  const decide = async () => {
    const { diagnostics } = await hub.step();
    statuses.observe(hub.view, diagnostics);
  };
  const step = () => decide().then(() => statuses.flush());
  const history = (commit) =>
    server.statuses.filter((each) => each.commit === commit).map((each) => `${each.state}: ${each.description}`);
  restart();
  return { rig, server, clock, logs, restart, decide, step, history };
}

describe.each([
  ['github', { pending: 'pending', failure: 'failure', superseded: 'error' }],
  ['gitlab', { pending: 'running', failure: 'failed', superseded: 'canceled' }],
])('on %s', (kind, names) => {
  test('a commit is pending with counts, then a success, and nothing is said twice, even after a restart', async () => {
    const { rig, server, logs, clock, restart, step, history } = await setUp(kind);
    const commit = await rig.commit(basics());
    await step();
    const asked = server.requests.length;
    await step();
    expect(server.requests).toHaveLength(asked);
    restart();
    await step();
    expect(history(commit)).toEqual([
      expect.stringMatching(`^${names.pending}: 0/2 applied, 0 healthy, 0/2 clusters done. ConfigMap`),
    ]);
    await rig.report('a');
    clock.time += 60_000;
    await step();
    await rig.report('b');
    await step();
    expect(history(commit).at(-1)).toBe('success: 2/2 healthy, 2/2 clusters done');
    expect(server.statuses[0].name).toBe('gitmada');
    expect(logs).toEqual([]);
  });

  test('a superseded commit is closed, by the same hub or the next run, and one that was live is left so', async () => {
    const { rig, restart, step, history } = await setUp(kind);
    const commits = [];
    for (const value of ['one', 'two', 'three', 'four']) {
      commits.push(await rig.commit(basics(value)));
      if (value === 'three' || value === 'four') restart();
      await step();
      if (value === 'three') for (const name of ['a', 'b']) await rig.report(name).then(step);
    }
    const closedBy = (commit) => `${names.superseded}: Superseded by ${commit.slice(0, 10)} before it was live`;
    expect(commits.map((commit) => history(commit).at(-1))).toEqual([
      closedBy(commits[1]),
      closedBy(commits[2]),
      expect.stringMatching(/^success/),
      expect.stringMatching(`^${names.pending}`),
    ]);
  });

  test('a refused commit fails with file and line, while the last good one goes on to succeed', async () => {
    const { rig, step, history } = await setUp(kind);
    const first = await rig.commit('apiVersion: v1\nkind: [');
    await step();
    const good = await rig.commit(basics());
    await step();
    const bad = await rig.commit('apiVersion: v1\nkind: {');
    for (const name of ['a', 'b']) await rig.report(name).then(step);
    for (const commit of [first, bad])
      expect(history(commit)).toEqual([expect.stringMatching(`^${names.failure}: .*all.yaml:2`)]);
    expect(history(good).at(-1)).toMatch(/^success/);
  });
});

test("a cluster's error is the reason, cut to what GitHub takes", async () => {
  const { rig, step, history } = await setUp('github');
  const commit = await rig.commit(basics());
  await step();
  const [[key, { id }]] = (await rig.work('a')).works;
  const entry = { work: id, applied: false, reason: 'Invalid', message: 'No 🚀\n'.repeat(90), health: 'Unknown' };
  await rig.report('a', { works: new Map([[key, entry]]) });
  await step();
  expect(history(commit).at(-1)).toMatch(/^failure: ConfigMap default\/app: No \uFFFD No.*…$/);
});

test('a work branch that the host refuses is a failure', async () => {
  const { rig, step, history } = await setUp('github');
  const commit = await rig.commit(basics());
  rig.protect('*/work/b');
  await step();
  expect(history(commit)).toEqual([expect.stringMatching(/^failure: .*work\/b/)]);
});

test('new counts wait a little, and are not lost', async () => {
  const { rig, clock, step, history } = await setUp('github');
  const commit = await rig.commit(basics());
  await step();
  await rig.report('a').then(step);
  expect(history(commit)).toHaveLength(1);
  clock.time += 5000;
  await step();
  expect(history(commit)[1]).toMatch(/^pending: 1\/2 applied, 1 healthy, 1\/2 clusters done/);
});

test('a run from CI ends well though the forge is down, and says so', async () => {
  const { rig, server, logs, step } = await setUp('github');
  server.faults.push(...Array(9).fill(() => [503, {}]));
  await rig.commit(basics());
  await step();
  expect(await rig.value('a')).toBe('one');
  expect(logs).toMatchObject([
    { msg: 'Could not post a commit status', err: { message: expect.stringContaining('gave 503') } },
  ]);
});

test('a daemon decides while the forge hangs, waits out its rate limit, and then catches up', async () => {
  const { rig, server, clock, restart, decide, history } = await setUp('github');
  const idle = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));
  const sleep = (ms, signal) => (ms === Infinity ? idle(signal) : clock.sleep(ms));
  let answer;
  server.faults.push(() => new Promise((resolve) => (answer = resolve)));
  void restart({ clock: { ...clock, sleep } }).run();
  const first = await rig.commit(basics('one'));
  await decide();
  await vi.waitUntil(() => answer, { timeout: 30_000 });
  const second = await rig.commit(basics('two'));
  await decide();
  expect(await rig.value('a')).toBe('two');

  answer([429, {}, { 'retry-after': '777' }]);
  await vi.waitUntil(() => server.statuses.length === 2, { timeout: 30_000 });
  expect(clock.slept).toContain(777_000);
  expect([...history(first), ...history(second)].map((each) => each.split(':')[0])).toEqual(['error', 'pending']);
});

test.each([false, true])('a commit gets its own result after an unrelated one (restarts: %s)', async (restarts) => {
  const { rig, restart, clock, step, history } = await setUp('github');
  const next = async () => {
    if (restarts) restart();
    clock.time += 60_000;
    await step();
  };
  const report = async (broken = undefined) => {
    const entry = (key, id) => ({ work: id, applied: !key.endsWith(broken), health: 'Healthy' });
    const works = new Map([...(await rig.work('a')).works].map(([key, { id }]) => [key, entry(key, id)]));
    await rig.report('a', { works });
    await next();
  };
  const source = (one, two) => [cluster('a'), policy('all'), configMap('one', { one }), configMap('two', { two })];
  const states = (commit) => [...new Set(history(commit).map((each) => each.split(':')[0]))].join(' ');
  await rig.commit(source('1', '1'));
  await next();
  const first = await rig.commitOnTop(source('2', '1'));
  await next();
  const second = await rig.commitOnTop(source('2', '2'));
  await next();
  await report('one');
  expect([first, second].map(states)).toEqual(['pending failure', 'pending success']);
  await report();
  expect(states(first)).toBe('pending failure success');
  const posts = history(first).length;
  await report('one');
  expect(history(first)).toHaveLength(posts);
});
