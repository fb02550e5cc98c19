import { expect, test } from 'vitest';
import { overviewOf } from '../../src/status/overview/overview.js';
import { formatOverview } from '../../src/status/overview/text.js';
import { cluster, configMap, deployment, namespace, policy } from '../support/manifests.js';
import { WrittenFleet, misspeltSelector } from '../ui/fleets.js';

test('status names a resource that a misspelt selector misses, and the selector', async () => {
  const text = formatOverview(overviewOf(await (await misspeltSelector()).observe()), false);
  expect(text).toMatch(/^Commit \w+ is live, but no policy places 1 resource/);
  expect(text).toMatch(
    /Deployment default\/checkout: No policy selects .* default\/web \(shop\/all.yaml:\d+\) nearly selects it. The selector asks for the name chekout/,
  );
});

test('resources with no near miss share a line, and those that need no policy get none', async () => {
  const web = deployment('web', 1, { volumes: [{ name: 'settings', configMap: { name: 'settings' } }] });
  const priority = { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name: 'high' }, value: 1 };
  const fleet = await WrittenFleet.of(
    [cluster('a'), namespace('shop'), priority, web, policy('web', [web], {}, { propagateDeps: true })],
    ['settings', 'one', 'two'].map((name) => configMap(name)),
  );
  fleet.report('a');
  expect(overviewOf(await (await fleet.publish()).observe()).concerns).toMatchObject([
    {
      reason: 'NotPlaced',
      message: expect.stringContaining('Add a PropagationPolicy'),
      resources: ['/ConfigMap/default/one', '/ConfigMap/default/two'],
    },
  ]);
});
