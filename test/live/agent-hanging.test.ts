import { expect, it, onTestFinished } from 'vitest';
import { startWebhook } from '../support/admission-webhook.js';
import { configMapWebhook } from '../support/config-map-webhook.js';
import { until, useCluster } from './agent-rig.js';

const rig = useCluster();

it('goes on elsewhere, and takes the fix, before any write that hangs in a webhook has ended', async () => {
  const r = rig('hanging');
  const webhook = await startWebhook();
  onTestFinished(() => webhook.stop());
  const hook = configMapWebhook(r.ns, webhook.clientConfig, 30);
  const covered = (a: string) => Array.from({ length: 40 }, (_, index) => r.configMap(`item-${index}`, { a }));
  const settings = (a: string) => r.configMap('settings', { a }, { namespace: 'hanging-elsewhere' });
  const server = (tag: string) => r.deployment('server', { replicas: 0 }, {}, `app:${tag}`);
  const user = (tag: string) => {
    const deployment = r.deployment('user', { replicas: 0 }, {}, `app:${tag}`);
    deployment.spec.template.spec.containers[0].envFrom = [{ configMapRef: { name: 'item-39' } }];
    return deployment;
  };
  const imageOf = async (manifest) => (await r.get(manifest)).spec.template.spec.containers[0].image;
  const untilSettingsAre = (a: string) => until(async () => expect((await r.get(settings(a))).data).toEqual({ a }));

  await r.publish([...covered('1'), settings('1'), server('1'), user('1'), hook]);
  r.start();
  await until(async () => expect(await r.reportOn(hook)).toMatchObject({ applied: true }));
  webhook.mode = 'reset';
  const dryRun = () => r.member.request('PATCH', `${r.path(covered('1')[0])}?dryRun=All`, { data: { a: '0' } });
  await until(async () => expect((await dryRun()).status).toBe(500));
  webhook.mode = 'hang';
  const writes = await r.recordWrites();

  await r.publish([...covered('2'), settings('2'), server('1'), user('2'), hook]);
  await untilSettingsAre('2');
  await r.patch(settings('2'), { data: { a: 'drifted' } });
  await untilSettingsAre('2');
  await r.publish([...covered('2'), server('2'), user('2'), hook]);
  await until(async () =>
    expect([await imageOf(server('2')), await r.get(settings('2'))]).toEqual(['app:2', undefined]),
  );
  await r.reported();
  for (const each of covered('2')) expect(await r.reportOn(each)).toMatchObject({ applied: false, health: 'Unknown' });
  expect((await r.reportOn(user('2'))).message).toMatch(/waits until ConfigMap hanging\/item-39/);
  expect(await imageOf(user('2'))).toBe('app:1');

  await r.publish([...covered('2'), server('2'), user('2')]);
  const updated = async () => (await r.list('configmaps')).filter(({ data }) => data.a === '2').length;
  await until(async () => expect(await updated()).toBeGreaterThan(0));
  // The audit log has a request once it has ended, so none of the first writes had timed out by now.
  expect((await writes()).filter(({ responseStatus }) => responseStatus?.code === 500)).toEqual([]);

  webhook.stop();
  await until(async () => expect([await updated(), await imageOf(user('2'))]).toEqual([40, 'app:2']));
});
