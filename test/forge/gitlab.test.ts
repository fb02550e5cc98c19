import { expect, test } from 'vitest';
import { agentWebhook } from '../../src/agent/webhook.js';
import { forgeKindFrom } from '../../src/forge/from-flags.js';
import { withGitLabWebhooks } from '../../src/forge/gitlab-webhooks.js';
import { HubRig } from '../hub/rig.js';
import { cluster, configMap, policy } from '../support/manifests.js';
import { startForge } from './servers.js';

const STATUS_KEY = { commit: 'c0ffee', branch: 'main', name: 'gitmada' };

async function setUp() {
  const server = await startForge('gitlab');
  const post = (pipeline, state) => {
    server.pipeline = pipeline;
    return server.forge.setStatus(STATUS_KEY, { state, description: `in run ${pipeline}` });
  };
  const pipelines = () => Object.fromEntries(server.statuses.map(({ pipeline, state }) => [pipeline, state]));
  return { server, post, pipelines };
}

test.each([
  ['success', 'success'],
  ['failure', 'failed'],
  ['superseded', 'canceled'],
])(
  '%s closes the pipeline that holds the open status, though scheduled runs have made newer ones',
  async (state, name) => {
    const { server, post, pipelines } = await setUp();
    await post(1, 'pending');
    await post(2, 'pending');
    await post(3, state);
    expect(pipelines()).toEqual({ 1: name });
    expect(await server.forge.status(STATUS_KEY)).toEqual({ state, description: 'in run 3' });
  },
);

test('pipelines that were left running count as open, and are all closed', async () => {
  const { server, post, pipelines } = await setUp();
  for (const [index, state] of ['running', 'running', 'failed'].entries())
    server.addStatus({ ...STATUS_KEY, state, description: '', pipeline: index + 1 });
  expect((await server.forge.status(STATUS_KEY)).state).toBe('pending');
  await post(4, 'success');
  expect(pipelines()).toEqual({ 1: 'success', 2: 'success', 3: 'failed', 4: 'success' });
  expect((await server.forge.status(STATUS_KEY)).state).toBe('success');
});

test.each([
  [3, 2],
  [8, 3],
])('a change to %i clusters wakes each agent after its branch has moved, in %i pushes', async (count, expected) => {
  const rig = await HubRig.create();
  const names = Array.from({ length: count }, (_, index) => `c${index}`);
  const commit = (value) =>
    rig.commit([...names.map((name) => cluster(name)), policy('all'), configMap('app', { value })]);
  await commit('one');
  await rig.hub().step();
  await commit('two');

  const [moved, woken] = [new Set(), new Set()];
  const routes = names.map((name) => {
    const fire = () => moved.has(`refs/heads/gitmada/work/${name}`) && woken.add(name);
    return agentWebhook({ secret: async () => 's' }, name, { fire });
  });
  let pushes = 0;
  /** As GitLab does: a webhook for each branch, or none at all for more than three. */
  async function push(store, request) {
    const results = await rig.remote.push(store, request);
    pushes++;
    for (const { ref } of request.updates) moved.add(ref);
    const headers = { 'x-gitlab-event': 'Push Hook', 'x-gitlab-token': 's' };
    for (const { ref } of request.updates.length > 3 ? [] : request.updates)
      for (const route of routes) await route.handle({ headers, body: Buffer.from(JSON.stringify({ ref })) });
    return results;
  }
  const [listRefs, fetch] = ['listRefs', 'fetch'].map((name) => rig.remote[name].bind(rig.remote));
  await rig.hub({ remote: withGitLabWebhooks({ url: rig.path, listRefs, fetch, push }) }).step();
  expect([...woken].sort()).toEqual(names);
  expect(pushes).toBe(expected);
});

test('a large push that GitLab refuses whole is refused whole', async () => {
  const push = async (_, { updates }) => new Map(updates.map(({ ref }) => [ref, { ok: updates.length < 3 }]));
  const updates = [...'abcde'].map((name) => ({ ref: `refs/heads/gitmada/work/${name}` }));
  const results = await withGitLabWebhooks({ url: 'https://gitlab.test/r', push }).push(undefined, { updates });
  expect([...results.values()]).toEqual(Array(5).fill({ ok: false }));
});

test.each([
  [{ repo: 'git@gitlab.com:ops/fleet.git' }, 'gitlab'],
  [{ repo: 'https://gitlab.com/ops/fleet.git', forge: 'none' }, 'gitlab'],
  [{ repo: 'ssh://git@[::1]:2222/ops/fleet.git', forge: 'gitlab' }, 'gitlab'],
  [{ repo: 'https://git.test/ops/fleet.git' }, undefined],
])('the forge of %j is %s', async (flags, kind) => {
  expect(await forgeKindFrom(flags, {})).toBe(kind);
});
