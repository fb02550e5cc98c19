import { expect, test } from 'vitest';
import { startForge } from './servers.js';

const SLOT = { commit: 'c0ffee', branch: 'main', name: 'gitmada' };

async function setUp() {
  const server = await startForge('gitlab');
  const post = (pipeline, state) => {
    server.pipeline = pipeline;
    return server.forge.setStatus(SLOT, { state, description: `in run ${pipeline}` });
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
    expect(await server.forge.status(SLOT)).toEqual({ state, description: 'in run 3' });
  },
);

test('pipelines that were left running count as open, and are all closed', async () => {
  const { server, post, pipelines } = await setUp();
  for (const [index, state] of ['running', 'running', 'failed'].entries())
    server.addStatus({ ...SLOT, state, description: '', pipeline: index + 1 });
  expect((await server.forge.status(SLOT)).state).toBe('pending');
  await post(4, 'success');
  expect(pipelines()).toEqual({ 1: 'success', 2: 'success', 3: 'failed', 4: 'success' });
  expect((await server.forge.status(SLOT)).state).toBe('success');
});
