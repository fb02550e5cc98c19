import { pino } from 'pino';
import { expect, it } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { mixKinds } from '../../../src/agent/apply/stages.js';
import { ExistenceCheck } from '../../../src/agent/live/existence-check.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { HubRig } from '../../hub/rig.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { cluster, configMap, policy } from '../../support/manifests.js';

const upTo = (count) => Array.from({ length: count }, (_, index) => index);
const type = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true };

it('spreads each kind over its stage', () => {
  const keys = [...upTo(2).map((n) => `/Service/a/s${n}`), ...upTo(4).map((n) => `apps/Deployment/a/d${n}`)];
  expect(mixKinds(keys, (key) => key).map((key) => key.slice(-2))).toEqual(['s0', 'd0', 'd1', 's1', 'd2', 'd3']);
});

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
  const vacancies = new ExistenceCheck({ list }, addresses);
  const vacant = await Promise.all(addresses.map((address) => vacancies.isKnownAbsent(address)));
  expect(addresses.filter((_, index) => !vacant[index])).toMatchObject([present[0]]);
  expect(listed).toEqual(lists);
});

it('watches a kind with many new objects once they are made, and then repairs them', async () => {
  const rig = await HubRig.create();
  await rig.commit([cluster('a'), policy('all'), ...upTo(60).map((n) => configMap(`c${n}`))]);
  await rig.hub().step();
  let ids = 0;
  const model = new ModelCluster({ clock: systemClock, newId: () => `uid-${++ids}` });
  const api = model.api('agent');
  const made = () => model.objects('ConfigMap').filter(({ metadata }) => metadata.namespace === 'default').length;
  const madeAtWatch = [];
  const watch = (query, ...rest) => {
    if (query.type.kind === 'ConfigMap') madeAtWatch.push(made());
    return api.watch(query, ...rest);
  };
  const stop = new AbortController();
  const running = new Agent({
    kube: { ...api, watch },
    remote: rig.remote,
    clock: systemClock,
    logger: pino({ level: 'silent' }),
    cluster: 'a',
    namespace: 'gitmada-system',
    intervalMs: 60_000,
  }).run(stop.signal);
  try {
    await expect.poll(() => madeAtWatch, { timeout: 30_000 }).toEqual([60]);
    model.patch('stranger', '/ConfigMap/default/c7', { data: { key: 'drifted' } });
    await expect.poll(() => model.get('/ConfigMap/default/c7').data.key, { timeout: 30_000 }).toBe('value');
  } finally {
    stop.abort();
    await running;
  }
});
