import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { ObjectStore } from '../../src/git/object-store.js';
import { LedgerTree, inListFile, inRecordFolder } from '../../src/state/ledger-storage.js';
import { writeFolders } from '../../src/state/paths.js';

const schema = z.object({ name: z.string(), limit: z.number() });
const keyOf = ({ name }) => name;

function treeOf(store, files) {
  return new LedgerTree(store, writeFolders(store, files));
}

describe.each([
  ['one file', inListFile('quotas.json', schema, { keyOf })],
  ['a folder', inRecordFolder('quotas', schema, { keyOf, pathOf: ({ name }) => [`${name}.json`] })],
])('a new ledger section in %s', (_, storage: any) => {
  it('is read back as it was written', () => {
    const store = new ObjectStore();
    const quotas = new Map(['shop', 'web'].map((name, limit) => [name, { name, limit }]));
    expect(storage.read(treeOf(store, storage.write(quotas, store).files))).toEqual(quotas);
  });

  it('is empty in a ledger from before the section existed', () => {
    expect(storage.read(treeOf(new ObjectStore(), []))).toEqual(new Map());
  });
});

it('refuses a ledger that lacks a required file', () => {
  const storage: any = inListFile('quotas.json', schema, { keyOf, isRequired: true });
  expect(() => storage.read(treeOf(new ObjectStore(), []))).toThrow('quotas.json is missing');
});
