import { join } from 'node:path';
import { expect, test } from 'vitest';
import { statusesOf } from '../../../src/forge/commit-status-text.js';
import { GitError } from '../../../src/git/errors.js';
import { waitForCommit } from '../../../src/status/wait/wait.js';
import { run, runInProcess } from '../../cli/run.js';
import { commitFiles } from '../../git/fixtures.js';
import { HubRig, basics } from '../../hub/rig.js';
import { rollout } from '../../review/plan-rig.js';
import { JobFleet } from '../../support/job-fleet.js';
import { cluster, configMap, job, policy, yamlOf } from '../../support/manifests.js';
import { keyed, useKeys } from '../../secrets/keys.js';
import { secret } from '../../support/secrets.js';
import { memoryRig, publish, watcherOf } from '../status-rig.js';

const { key, encrypt } = useKeys();
const MAIN = 'refs/heads/main';
const push = async (rig, text) => rig.force(MAIN, commitFiles(rig.store, { 'all.yaml': text }, [await rig.tip(MAIN)]));
const reportAll = async (rig) => void (await rig.report('a'), await rig.report('b'));

/** Each pause runs the next step. After the last, the wait times out. */
async function wait(rig, { remote = undefined, ...options }, ...steps) {
  const stop = new AbortController();
  const said = [];
  const clock = { random: () => 0.5, sleep: async () => (steps.shift() ?? (() => stop.abort()))() };
  const result = await waitForCommit(watcherOf(rig, remote), {
    goal: 'healthy',
    intervalMs: 1,
    clock,
    signal: stop.signal,
    say: (line) => said.push(line),
    ...options,
  });
  return { ...result, said, stepsLeft: steps.length };
}

test('it waits for the hub, then the clusters, and a later commit counts', async () => {
  const rig = await HubRig.published();
  await reportAll(rig);
  const commit = await push(rig, yamlOf(basics('two')));
  const later = async () => void (await push(rig, yamlOf(basics('three'))), await rig.hub().step());
  const result = await wait(
    rig,
    { commit: commit.slice(0, 7) },
    later,
    () => undefined,
    () => reportAll(rig),
  );
  expect(result).toMatchObject({
    outcome: 'Done',
    stepsLeft: 0,
    message: expect.stringContaining('is healthy as part of'),
  });
  expect(result.said).toEqual([expect.stringContaining('has not decided'), expect.stringContaining('0/2 applied')]);
});

test('a refused commit fails at once, and does not fail the one before it', async () => {
  const rig = await HubRig.published();
  await reportAll(rig);
  const good = await rig.tip(MAIN);
  await push(rig, 'apiVersion: v1\nkind: [');
  await rig.hub().step();
  expect(await wait(rig, {})).toMatchObject({
    outcome: 'Failed',
    said: [],
    message: expect.stringContaining('all.yaml:2'),
  });
  expect(await wait(rig, { commit: good })).toMatchObject({ outcome: 'Done' });
});

test('a commit that is not on the branch, or is pushed off it, fails', async () => {
  const rig = await HubRig.published();
  expect((await wait(rig, { commit: 'abcdef0' })).message).toContain('Has it been pushed?');
  expect((await wait(rig, {}, () => rig.commit(basics('other')))).message).toContain('is no longer on main');
});

test('it outlasts a repository that is down', async () => {
  const rig = await HubRig.published();
  await reportAll(rig);
  let down = true;
  const listRefs = (...args) =>
    down ? Promise.reject(new GitError('Unreachable', 'No answer')) : rig.remote.listRefs(...args);
  const remote = { url: 'here', listRefs, fetch: (...args) => rig.remote.fetch(...args) };
  expect(await wait(rig, { remote }, () => (down = false))).toMatchObject({ outcome: 'Done', said: ['No answer'] });
});

test('clusters can be chosen or ignored, but never all of them', async () => {
  const rig = await HubRig.published();
  expect((await wait(rig, { ignoreSilent: true })).message).toBe('No cluster is reporting: a, b');
  await rig.report('a');
  expect((await wait(rig, {})).outcome).toBe('Waiting');
  expect((await wait(rig, { clusters: ['a'] })).outcome).toBe('Done');
  expect((await wait(rig, { clusters: ['c'] })).outcome).toBe('Failed');
  expect((await wait(rig, { ignoreSilent: true })).message).toMatch(/is healthy.*ignoring silent b$/);
});

test('the command tells applied from healthy, and times out', async () => {
  const rig = await HubRig.published();
  const { works } = await rig.work('a');
  await rig.report('a', {
    works: new Map([...works].map(([key, { id }]) => [key, { work: id, applied: true, health: 'Unhealthy' }])),
  });
  await rig.report('b');
  expect((await run('wait', '--repo', rig.path, '--for', 'applied')).stdout).toContain(
    'is applied: 2/2 applied, 1/2 healthy',
  );
  expect(await run('wait', '--repo', rig.path, '--timeout', '1s')).toMatchObject({
    stdout: '',
    code: 1,
    stderr: expect.stringContaining('Timed out after 1s'),
  });
});

test("it takes HEAD, a tag and a branch, and the clone's origin for the repository", async () => {
  const rig = await HubRig.published();
  await reportAll(rig);
  const live = (await rig.tip(MAIN)).slice(0, 10);
  const clone = join(rig.path, 'clone');
  await rig.git('clone', '--quiet', rig.path, clone);
  const git = (...args) => rig.git('-C', clone, '-c', 'user.name=t', '-c', 'user.email=t@t.test', ...args);
  await git('tag', '-am', 'One', 'v1');
  await rig.git('branch', 'not-fetched', 'main');
  const run = (...args) => runInProcess(args, { cwd: clone });
  for (const name of ['HEAD', 'main', 'origin/main', 'v1', 'not-fetched'])
    expect((await run('wait', name)).stdout, name).toContain(`${live} is healthy`);
  await git('commit', '--allow-empty', '-m', 'Not pushed');
  expect((await run('wait', 'HEAD')).stderr).toContain('Has it been pushed?');
  expect((await run('wait', 'mian')).stderr).toContain('has "mian"');
  expect((await run('wait', 'HEAD~1')).stderr).toContain('git rev-parse');
});

test.each([['a'], ['b']])('a Rollout that halts on %s fails the commit at once', async (unhealthy) => {
  const rig = memoryRig();
  const hub = rig.hub();
  const commit = (value) => rig.commit([basics(value), rollout('a')]).then(() => hub.step());
  await commit('one');
  for (const name of 'abab') await rig.report(name).then(() => hub.step());
  await commit('two');
  if (unhealthy === 'b') await rig.report('a').then(() => hub.step());
  const { works } = await rig.work(unhealthy);
  await rig.report(unhealthy, {
    works: new Map([...works].map(([key, { id }]) => [key, { work: id, applied: true, health: 'Unhealthy' }])),
  });
  const status = async () => {
    const { diagnostics } = await hub.step();
    return [...statusesOf(hub.view, diagnostics).values()][0];
  };
  expect((await status()).state).toBe('pending');
  expect((await wait(rig, {})).outcome).toBe('Waiting');

  rig.time += 601_000;
  for (const name of 'ab') await rig.heartbeat(name);
  const why = expect.stringMatching(`^Rollout waves is halted at stage .* On ${unhealthy}, `);
  expect(await status()).toEqual({ state: 'failure', description: why });
  expect(await wait(rig, {})).toMatchObject({ outcome: 'Failed', message: why });
  expect((await wait(rig, { goal: 'applied' })).outcome).toBe(unhealthy === 'a' ? 'Failed' : 'Done');
  expect((await wait(rig, { clusters: [unhealthy === 'a' ? 'b' : 'a'] })).outcome).toBe(
    unhealthy === 'a' ? 'Failed' : 'Done',
  );
  await rig.report(unhealthy);
  expect((await status()).state).toBe(unhealthy === 'a' ? 'pending' : 'success');
});

test('a failed Job ends a wait for health at once, and a failed apply does not', async () => {
  const rig = memoryRig();
  const paper = await JobFleet.of([cluster('a')]);
  const source = [basics(), job('migrate')];
  await paper.commit(source);
  paper.report('a', { about: () => ({ applied: false, reason: 'ApplyFailed' }) });
  await publish(rig, paper, source);
  expect((await wait(rig, {})).outcome).toBe('Waiting');
  paper.reportShares('a', 'migrate', 'Failed');
  await publish(rig, paper, source);
  expect(await wait(rig, {})).toMatchObject({
    outcome: 'Failed',
    message: expect.stringMatching(/migrate on a.*gitmada.io\/run$/),
  });
  expect((await wait(rig, { goal: 'applied' })).outcome).toBe('Waiting');
});

test('a commit that the hub skipped is judged with the one that contains it, and an amended one as a whole', async () => {
  const rig = await HubRig.published({ usesGit: 'whenNeeded' });
  const hub = rig.hub();
  const source = (value, ...more) => yamlOf(basics(value), ...more.map((name) => configMap(name)));
  const report = async (broken) => {
    const entry = (key, id) => [key, { work: id, applied: !key.endsWith(broken), health: 'Healthy' }];
    for (const name of 'ab')
      await rig.report(name, {
        works: new Map([...(await rig.work(name)).works].map(([key, { id }]) => entry(key, id))),
      });
  };
  const skipped = await push(rig, source('one', 'x'));
  await push(rig, source('one', 'x', 'y'));
  const parent = await push(rig, source('one', 'x', 'y', 'z'));
  await hub.step();
  await push(rig, source('two', 'x', 'y', 'z'));
  await hub.step();
  await report('app');
  expect((await wait(rig, { commit: skipped })).message).toContain(`as part of ${parent.slice(0, 10)}: 6/6 applied`);

  await rig.force(MAIN, commitFiles(rig.store, { 'all.yaml': source('two', 'x', 'y', 'z') }, [parent], 'Amended\n'));
  await hub.step();
  expect(await wait(rig, {})).toMatchObject({ outcome: 'Waiting', message: expect.stringMatching(/^0\/2 applied/) });
});

test('the first argument is a commit if a branch has that name, and otherwise a resource', async () => {
  const rig = await HubRig.published({ usesGit: 'whenNeeded' });
  await reportAll(rig);
  await rig.git('branch', 'feature/x', 'main');
  const ask = (...args) => runInProcess(['wait', ...args, '--repo', rig.path], { cwd: rig.path });
  expect((await ask('feature/x')).stdout).toMatch(/^\w{10} is healthy/);
  for (const args of [['cm/app'], ['feature/x', 'cm/app'], ['cm/app', 'ConfigMap/app', '-n', 'default']])
    expect((await ask(...args)).stdout).toMatch(/^At commit .*cm\/app.* is healthy/);
  expect(await ask('feature/y')).toMatchObject({ code: 1, stderr: expect.stringContaining('No branch or tag') });

  await push(rig, yamlOf(basics(), configMap('new')));
  const steps = [() => rig.hub().step(), () => reportAll(rig)];
  expect(await wait(rig, { names: [{ word: 'cm', name: 'new' }] }, ...steps)).toMatchObject({
    outcome: 'Done',
    stepsLeft: 0,
  });
});

/** A fleet whose first commit is live, and whose second has been decided on. */
async function releasing() {
  const rig = memoryRig();
  const hub = rig.hub();
  const commit = async (text) => [await push(rig, text), await hub.step()][0];
  await rig.commit(basics());
  await hub.step();
  await reportAll(rig);
  const release = await commit(yamlOf(basics('two')));
  const fail = async (reason) => {
    const { works } = await rig.work('a');
    const entry = { applied: true, health: 'Unhealthy', reason, message: 'No good' };
    await rig.report('a', { works: new Map([...works].map(([key, { id }]) => [key, { ...entry, work: id }])) });
    await rig.report('b');
  };
  return { rig, commit, release, fail };
}

test('without a commit, it covers the earlier changes that were under way, even if they then fail', async () => {
  const { rig, commit, fail } = await releasing();
  const readme = await commit(`# A comment\n${yamlOf(basics('two'))}`);
  expect((await wait(rig, { commit: readme })).outcome).toBe('Done');
  expect(await wait(rig, {}, () => fail('NotReady'))).toMatchObject({
    outcome: 'Waiting',
    message: expect.stringContaining('app on a: No good'),
  });
  expect(await wait(rig, {})).toMatchObject({ outcome: 'Done', message: expect.stringContaining('1 standing') });
});

test('it fails once a controller has given up for half a minute', async () => {
  const { rig, fail } = await releasing();
  const later = () => (rig.time += 20_000);
  await fail('Degraded');
  const steps = [later, () => fail('NotReady'), later, () => fail('Degraded'), later, later];
  expect(await wait(rig, {}, ...steps)).toMatchObject({
    outcome: 'Failed',
    message: 'ConfigMap default/app on a: No good',
    stepsLeft: 0,
  });
});

test('a slow search for skipped commits delays the decision only briefly, and the tip answers for everything', async () => {
  const { rig } = await releasing();
  await reportAll(rig);
  const skipped = await push(rig, `# One\n${yamlOf(basics('two'))}`);
  const commit = await push(rig, `# Two\n${yamlOf(basics('two'))}`);
  let waited = 0;
  let onStall = () => undefined;
  const stalled = new Promise((resolve) => (onStall = () => resolve(undefined)));
  const fetch = (proceed, _, { wants }, signal) =>
    wants.includes(skipped)
      ? new Promise((_, reject) => (signal.addEventListener('abort', () => reject(signal.reason)), onStall()))
      : proceed();
  await rig.hub({ around: { fetch }, sleep: (ms) => stalled.then(() => void (waited += ms)) }).step();
  expect(waited).toBe(2000);
  expect((await wait(rig, { commit })).message).toContain('2/2 healthy');
});

test("it waits for a SOPS Secret's new value, a cluster's new key, and its new state repository", async () => {
  const rig = await HubRig.create({ usesGit: 'whenNeeded' });
  const hub = rig.hub({ ageKeyFile: key('hub').file });
  const [a, b] = [keyed('a', key('a')), keyed('b', key('b'))];
  let files = { fleet: yamlOf(a, b, policy('all'), configMap('app')), db: encrypt(secret('db', { password: 'one' })) };
  const change = async (changes) => {
    files = { ...files, ...changes };
    const parents = [await rig.tip(MAIN)].filter(Boolean);
    await rig.force(MAIN, commitFiles(rig.store, { 'fleet.yaml': files.fleet, 'db.yaml': files.db }, parents));
    await hub.step();
    const { said, outcome } = await wait(rig, { commit: await rig.tip(MAIN) }, () => reportAll(rig));
    return `${said[0]?.split(',')[0]}, then ${outcome}`;
  };
  const withB = (other) => ({ fleet: yamlOf(a, other, policy('all'), configMap('app')) });
  await change({});
  expect(await change({ db: encrypt(secret('db', { password: 'two' })) })).toBe('0/2 applied, then Done');
  const rekeyed = keyed('b', key('new'));
  expect(await change(withB(rekeyed))).toBe('0/1 applied, then Done');
  const other = await HubRig.create();
  const moved = {
    ...rekeyed,
    metadata: {
      ...rekeyed.metadata,
      annotations: { ...rekeyed.metadata.annotations, 'gitmada.io/state-repo': other.path },
    },
  };
  expect(await change(withB(moved))).toBe('0/2 applied, then Waiting');
});
