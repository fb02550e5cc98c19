import { expect, it } from 'vitest';
import { statusesOf } from '../../src/forge/commit-status-text.js';
import { GitError } from '../../src/git/errors.js';
import { statusRef, workRef } from '../../src/state/refs.js';
import { approval, cluster, configMap, policy } from '../support/manifests.js';
import { enforce, noDeletions, noPushes, onlyCommitter } from './publish/host-rules.js';
import { HubRig } from './rig.js';

async function withStateRepo(...rules) {
  const [main, state] = [await HubRig.create(), await HubRig.create()];
  const sizes = enforce(state, ...rules);
  const annotations = { 'gitmada.io/state-repo': state.path };
  const commit = (names, value, ...more) =>
    main.commit([
      [...names].map((name) => cluster(name, { annotations })),
      policy('all'),
      configMap('app', { value }),
      more,
    ]);
  await commit('ab', 'one');
  return { main, state, commit, sizes };
}

it.each([
  ['main', []],
  ['gitmada/readme', [noPushes('*/main')]],
])('makes %s the default branch of an empty state repository', async (branch, rules) => {
  const { main, state } = await withStateRepo(...rules);
  expect((await main.hub().step()).diagnostics).toEqual([]);
  expect(await state.git('symbolic-ref', '--short', 'HEAD')).toBe(branch);
  expect(await state.git('show', 'HEAD:README.md')).toContain('gitmada');
  expect(await state.value('a')).toBe('one');
});

it('adds no branch to a state repository that has one of its own', async () => {
  const { main, state } = await withStateRepo();
  await state.forceFiles('refs/heads/trunk', { file: 'text' });
  await main.hub().step();
  expect(await state.git('branch', '--format=%(refname:short)')).toBe('gitmada/work/a\ngitmada/work/b\ntrunk');
});

it('holds the work branches while no other branch can be made first, and names the repository', async () => {
  const { main, state } = await withStateRepo(noPushes('*/main|*/readme'));
  const [{ code, message }] = (await main.hub().step()).diagnostics;
  expect(code).toBe('PushRefused');
  expect(await state.refs()).toBe('');
  expect(message).toMatch(new RegExp(`^The hub did not push .* to ${state.path}\\. .*Create a first branch`));
});

it('asks for another committer, and not for a first branch, if that is why the README is refused', async () => {
  const { main } = await withStateRepo(onlyCommitter('bot@example.com'));
  const [{ message }] = (await main.hub().step()).diagnostics;
  expect(message).toContain('--committer-email');
  expect(message).not.toContain('Create a first branch');
});

it('unjoins a cluster whose work branch is the default, with a warning and no failure', async () => {
  const { main, state, commit, sizes } = await withStateRepo();
  const hub = main.hub();
  await hub.step();
  await state.report('a');
  await state.git('symbolic-ref', 'HEAD', workRef('a'));
  await state.git('update-ref', '-d', 'refs/heads/main');
  enforce(state, noDeletions('*/work/a'));

  const forget = approval('a', { clusters: ['a'], forget: true });
  const tip = await commit('b', 'two', forget);
  const { diagnostics } = await hub.step();
  expect(diagnostics).toMatchObject([
    { severity: 'warning', code: 'LeftoverRef', message: expect.stringMatching(`^${state.path} .*default branch`) },
  ]);
  expect(statusesOf(hub.view, diagnostics).get(tip).state).toBe('pending');
  expect(await state.value('b')).toBe('two');
  expect(await state.tip(statusRef('a'))).toBeUndefined();

  sizes();
  await commit('b', 'three', forget);
  expect((await hub.step()).diagnostics).toEqual(diagnostics);
  expect(sizes()).toEqual([1]);

  await state.git('symbolic-ref', 'HEAD', 'refs/heads/main');
  enforce(state);
  main.time += 3_600_000;
  expect((await hub.step()).diagnostics).toEqual([]);
  expect(await state.tip(workRef('a'))).toBeUndefined();
});

it('lets a cluster join again under a rule against deletions', async () => {
  const { main, state, commit } = await withStateRepo(noDeletions());
  await main.hub().step();
  await state.report('a');
  const { membershipId } = (await state.work('a')).stamp;
  await commit('b', 'one', approval('a', { clusters: ['a'], forget: true }));
  expect((await main.hub().step()).diagnostics.map(({ code }) => code)).toEqual(['LeftoverRef', 'LeftoverRef']);
  await commit('ab', 'two');
  expect((await main.hub().step()).diagnostics).toEqual([]);
  expect((await state.work('a')).stamp.membershipId).not.toBe(membershipId);
  expect((await main.ledger()).members.get('a').liveness).toBe('NeverReported');
});

it('fails no run where a deletion is refused with an HTTP error', async () => {
  const rig = await HubRig.published();
  await rig.commit([cluster('b'), policy('all'), configMap('app'), approval('a', { clusters: ['a'], forget: true })]);
  const push = (proceed, _, { updates }) =>
    updates.some(({ to }) => !to) ? Promise.reject(new GitError('Unauthorized', 'HTTP 403.')) : proceed();
  const { diagnostics } = await rig.hub({ around: { push } }).step();
  expect(diagnostics).toMatchObject([{ code: 'LeftoverRef', message: expect.stringContaining('403') }]);
});
