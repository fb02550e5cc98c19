// Tests the features that only the model has. test/contract tests the behaviour that it shares with real git.
import { expect, test } from 'vitest';
import { ObjectStore } from '../../../src/git/object-store.js';
import { MemoryRepository } from './repository.js';

const MAIN = 'refs/heads/main';

test('tells who moved a ref and which objects arrived, and shows the refs as they were', () => {
  const repository = new MemoryRepository();
  const first = repository.commit(MAIN, { 'a.yaml': 'a' });
  const [moves, types] = [[], []];
  repository.onRef((move) => moves.push(move));
  repository.onObject(({ type }) => types.push(type));
  const { version } = repository;
  const second = repository.commit(MAIN, { 'a.yaml': 'a', 'b.yaml': 'b' }, { actor: 'ann' });
  expect(moves).toEqual([{ actor: 'ann', ref: MAIN, from: first, to: second }]);
  expect(types).toEqual(['commit', 'tree', 'blob']);
  expect(repository.files(MAIN)).toEqual({ 'a.yaml': 'a', 'b.yaml': 'b' });
  expect(repository.listRefs(['refs/heads/'], version)).toEqual(new Map([[MAIN, first]]));
});

test('loses later refs and objects when it is restored from a backup', async () => {
  const repository = new MemoryRepository();
  const first = repository.commit(MAIN, { 'a.yaml': 'a' });
  const backup = repository.snapshot();
  const second = repository.commit(MAIN, { 'a.yaml': 'b' });
  repository.restore(backup);
  expect(repository.refs.get(MAIN)).toBe(first);
  const fetched = repository.remote('agent').fetch(new ObjectStore(), { wants: [second], haves: [] });
  await expect(fetched).rejects.toThrow('not our ref');
});
