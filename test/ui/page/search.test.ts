import { beforeAll, expect, test } from 'vitest';
import { GridModel } from '../../../src/ui/page/model.js';
import { checkView } from '../../../src/ui/page/url-problems.js';
import { parseView } from '../../../src/ui/page/url-state.js';
import { snapshotOf } from '../../../src/ui/snapshot.js';
import { cluster, configMap, deployment, policy } from '../../support/manifests.js';
import { WrittenFleet, troubledShop } from '../fleets.js';

let shop;
beforeAll(async () => {
  shop = snapshotOf(await (await troubledShop()).observe());
});

const modelOf = (view, snapshot = shop) => new GridModel(snapshot, { ...parseView(''), ...view });
const found = (view, snapshot = shop) => {
  const { rows, columns } = modelOf({ sort: 'name', ...view }, snapshot);
  return `${rows.length === 7 ? 'all' : rows.map(({ name }) => name).join()} on ${columns.map(({ title }) => title).join()}`;
};

test.each([
  ['', 'all on austin,berlin,paris'],
  [' , ', 'all on austin,berlin,paris'],
  ['CHECK', 'checkout on austin,berlin,paris'],
  ['mailer, search', 'mailer,search on austin,berlin,paris'],
  ['berlin,paris', 'all on berlin,paris'],
  ['america', 'all on austin'],
  ['region=europe', 'all on berlin,paris'],
  ['canary', 'all on berlin'],
  ['ring=', 'all on austin,paris'],
  ['team=payments', 'checkout on austin,berlin,paris'],
  ['cluster/paris', 'all on paris'],
  ['search europe', 'search on berlin,paris'],
  ['deployment/search', 'search on austin,berlin,paris'],
  ['deploy/search', 'search on austin,berlin,paris'],
  ['deployments.apps/shop/search', 'search on austin,berlin,paris'],
  ['Deployment shop/search', 'search on austin,berlin,paris'],
  ['apps/Deployment/shop/search', 'search on austin,berlin,paris'],
  ['cm', 'prices on austin,berlin,paris'],
  ['ns/shop', 'shop on austin,berlin,paris'],
  ['servicemonitors', 'metrics on austin,berlin,paris'],
  ['shop/m', 'mailer,metrics,migrate on austin,berlin,paris'],
  ['crashloop', 'checkout on berlin,paris'],
  ['outage', 'checkout on berlin'],
  ['code 137', 'checkout on berlin,paris'],
  ['failed, rollingout', 'migrate,search on austin'],
  ['job/search', ' on '],
  ['constructor', ' on '],
  ['(', ' on '],
])('searching for "%s" finds %s', (q, expected) => {
  expect(found({ q })).toBe(expected);
});

test('a whole name finds that cluster alone, and its resource first', async () => {
  const clusters = ['a', 'b', 'edge-1', 'edge-10'].map((name) => cluster(name));
  const fleet = await WrittenFleet.of(clusters, policy('all'), configMap('a-web'), deployment('web', 1));
  const snapshot = snapshotOf(await (await fleet.publish()).observe());
  expect(found({ q: 'a, b' }, snapshot)).toBe('a-web,web on a,b');
  expect(found({ q: 'edge-1' }, snapshot)).toBe('a-web,web on edge-1');
  expect(found({ clusters: 'edge' }, snapshot)).toBe('a-web,web on edge-1,edge-10');
  expect(modelOf({ q: 'web' }, snapshot).rows.map(({ name }) => name)).toEqual(['web', 'a-web']);
});

test('the state Unhealthy covers outages and stuck updates, and Healthy leaves out what has no status', () => {
  expect(found({ state: 'Unhealthy' })).toBe('checkout on berlin,paris');
  expect(found({ state: 'Healthy' })).not.toContain('metrics');
  expect(Object.fromEntries(modelOf({}).totals)).toEqual({
    Failed: 1,
    Unhealthy: 2,
    Progressing: 1,
    NoStatus: 3,
    Healthy: 14,
  });
});

test.each([
  [{ q: 'checkout' }, { row: 0, column: -1 }],
  [{ q: 'checkout paris' }, { row: 0, column: 0 }],
  [{ q: 'paris' }, { row: -1, column: 0 }],
  [{ clusters: 'europe' }, { row: -1, column: 0 }],
  [
    { q: 'checkout', clusters: 'paris' },
    { row: 0, column: 0 },
  ],
  [{}, { row: 0, column: -1 }],
  [{ q: 'nonesuch' }, undefined],
])('the first result of %j is at %j', (view, place) => {
  expect(modelOf(view).firstResult()).toEqual(place);
});

test.each([
  ['?state=failed,Borken', { state: 'Failed' }, /state=Borken is ignored. The states are Failed, Unhealthy/],
  ['?sort=size', { sort: '' }, /sort=size is ignored/],
  ['?by=constructor', { by: '' }, /by=constructor is ignored, because no cluster has that label/],
  ['?namespace=shpo', { namespace: '' }, /no resource is in that namespace/],
  ['?search=web&q=%E0', { q: '\ufffd' }, /parameter "search" is ignored. The page takes q, /],
])('the link %s gets a message, and the rest of it works', (search, view, message) => {
  expect(checkView(search, shop)).toMatchObject({ view, problems: [expect.stringMatching(message)] });
});

test('a good link gets no message', () => {
  expect(checkView('?by=region&namespace=shop&sort=name&state=Failed,NoStatus&rollout=a', shop).problems).toEqual([]);
});
