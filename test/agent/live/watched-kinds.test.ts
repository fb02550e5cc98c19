import { pino } from 'pino';
import { expect, it } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { HubRig } from '../../hub/rig.js';
import { ModelCluster } from '../../simulation/model/cluster.js';
import { cluster, configMap, policy } from '../../support/manifests.js';

const upTo = (count) => Array.from({ length: count }, (_, index) => index);

it('watches a kind with many new objects once they are created, and then repairs them', async () => {
  const rig = await HubRig.create();
  await rig.commit([cluster('a'), policy('all'), ...upTo(60).map((n) => configMap(`c${n}`))]);
  await rig.hub().step();
  let ids = 0;
  const model = new ModelCluster({ clock: systemClock, newId: () => `uid-${++ids}` });
  const api = model.api('agent');
  const created = () => model.objects('ConfigMap').filter(({ metadata }) => metadata.namespace === 'default').length;
  const createdAtWatch = [];
  const watch = (query, ...rest) => {
    if (query.type.kind === 'ConfigMap') createdAtWatch.push(created());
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
    await expect.poll(() => createdAtWatch, { timeout: 30_000 }).toEqual([60]);
    model.patch('stranger', '/ConfigMap/default/c7', { data: { key: 'drifted' } });
    await expect.poll(() => model.get('/ConfigMap/default/c7').data.key, { timeout: 30_000 }).toBe('value');
  } finally {
    stop.abort();
    await running;
  }
});
