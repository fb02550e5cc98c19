import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { ObjectStore } from '../../src/git/object-store.js';
import { readReport } from '../../src/state/status-branch.js';
import { commitFiles } from '../git/fixtures.js';

const HEADER = { formatVersion: 1, cluster: 'a', agentVersion: 'test', deletions: [] };
const record = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`k${n}`, 0]));
const deletions = [{ key: 'k', reason: 'r', finalizers: Object.values(record) }];

// Describing every invalid entry of one small push would take the hub over a second, and most of a gigabyte.
test.each([
  ['agent.json', 'deletions.0.finalizers.0', { ...HEADER, deletions }],
  ['cluster.json', 'resourceSummary.allocatable.k0', { resourceSummary: { allocatable: record } }],
  ['works/00.json', 'k0', record],
])("a report's %s is read only up to its first invalid entry", (file, path, content) => {
  let described = 0;
  z.config({ customError: () => void described++ });
  onTestFinished(() => void z.config({ customError: undefined }));
  const store = new ObjectStore();
  const files = { 'agent.json': JSON.stringify(HEADER), 'cluster.json': '{}', [file]: JSON.stringify(content) };
  expect(() => readReport(store, commitFiles(store, files))).toThrow(`${file} is malformed at "${path}"`);
  expect(described).toBe(1);
});
