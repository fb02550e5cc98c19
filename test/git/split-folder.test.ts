import { expect, test } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { planPack } from '../../src/git/pack/plan.js';
import { writeFolder } from '../../src/state/paths.js';

test('a push that splits a folder does not send its files again', () => {
  const store = new ObjectStore();
  const files = Array.from({ length: 257 }, (_, at) => ({
    name: `${at}.yaml`,
    mode: '100644' as const,
    oid: store.writeBlob(`file ${at}`),
  }));
  const author = { name: 'hub', email: 'hub@gitmada.invalid' };
  const [from, to] = [files.slice(1), files].map((entries) =>
    store.writeCommit({ tree: writeFolder(store, entries), parents: [], message: 'Edit', author, time: 0 }),
  );
  const { objects } = planPack(store, { updates: [{ ref: 'refs/heads/main', from, to }] });
  const blobs = [...objects].filter(([, { type }]) => type === 'blob');
  expect(blobs.map(([oid]) => oid)).toEqual([files[0].oid]);
});
