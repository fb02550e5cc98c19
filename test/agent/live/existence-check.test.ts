import { expect, it } from 'vitest';
import { ExistenceCheck } from '../../../src/agent/live/existence-check.js';

const upTo = (count) => Array.from({ length: count }, (_, index) => index);
const type = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true };

it.each([
  { others: 0, lists: [undefined] },
  { others: 300, lists: [undefined, 'n0', 'n1', 'n2', 'n3'] },
])('tells new objects from one of the same name, beside $others others', async ({ others, lists }) => {
  const present = [{ namespace: 'n1', name: 'c0' }, ...upTo(others).map((n) => ({ namespace: 'else', name: `o${n}` }))];
  const listed = [];
  async function* list({ namespace }) {
    listed.push(namespace);
    yield {
      items: present.filter((each) => !namespace || each.namespace === namespace).map((metadata) => ({ metadata })),
    };
  }
  const addresses = upTo(32).map((n) => ({ type, namespace: `n${n % 4}`, name: `c${n >> 2}` }));
  const check = new ExistenceCheck({ list }, addresses);
  const absent = await Promise.all(addresses.map((address) => check.isKnownAbsent(address)));
  expect(addresses.filter((_, index) => !absent[index])).toMatchObject([present[0]]);
  expect(listed).toEqual(lists);
});
