import { expect, it } from 'vitest';
import { StoredValues } from '../../src/source/build/stored-values.js';

const reread = ({ files }) => new StoredValues().read({ files: new Map(files) });

it('stores a shared value once, and reads back big integers and keys that look like its own marks', () => {
  const values = new StoredValues();
  const odd = { size: 2n ** 63n - 1n, data: { $file: 'a', inner: { $entries: [['k', 1]], $bigint: '1' } } };
  const shared = values.intern(odd);
  const builds = values.write([1, 2].map((site) => values.intern({ site, shared })));
  expect(builds.files.size).toBe(4);
  expect(reread(builds)).toEqual([1, 2].map((site) => ({ site, shared: odd })));
});

it.each(['{"site":2}\n', undefined])('counts builds as absent if a file reads %j', (text) => {
  const values = new StoredValues();
  const files = new Map(values.write([values.intern({ site: 1 })]).files);
  const [, name] = files.keys();
  expect(reread({ files: files.set(name, text && Buffer.from(text)) })).toBeUndefined();
});
