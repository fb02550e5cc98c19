// A webhook that hangs, on a model cluster and a virtual clock.
import { describe, expect, it } from 'vitest';
import { Agent } from '../../../src/agent/agent.js';
import { dryRun } from '../../../src/agent/dry-run/dry-run.js';
import { collect } from '../../../src/agent/live/lookups.js';
import { keyOfManifest } from '../../../src/api/kubernetes/identity.js';
import { CONFIG_MAPS } from '../../../src/kube/builtin-types.js';
import { configMap, deployment, job, namespace } from '../../support/manifests.js';
import { clock } from '../timer-clock.js';
import { advance, hangingRig, isWrite } from './hanging-rig.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const settings = (space, value, name = 'settings') => configMap(name, { value }, { namespace: space });
/** ConfigMaps in the namespace `hang-0`, or spread over several such namespaces. */
const many = (value, { count = 100, spaces = 1 } = {}) =>
  times(count, (index) => settings(`hang-${index % spaces}`, value, `c${index}`));
const web = (space, image, uses = undefined) =>
  deployment('web', 1, { metadata: { namespace: space }, image, volumes: uses && [{ configMap: { name: uses } }] });
const hook = (webhooks = []) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name: 'check' },
  webhooks,
});

const inHanging = (request) => isWrite(request) && request.namespace.startsWith('hang');
const configInHanging = (request) => inHanging(request) && request.kind === 'ConfigMap';
const imageOf = (object) => object?.spec.template.spec.containers[0].image;
const hasError = (report) => [...report.works].some(([, { reason }]) => /Failed|Unanswered/.test(reason));

describe.each([
  { name: 'one namespace', spaces: 1, timeoutMs: 10_000, count: 300 },
  { name: 'one namespace, for 30 s', spaces: 1, timeoutMs: 30_000, count: 100 },
  { name: 'fifty namespaces', spaces: 50, timeoutMs: 10_000, count: 100 },
])('writes that hang in $name', ({ spaces, timeoutMs, count }) => {
  it('hold up no change, repair, deletion or Job elsewhere, and cost few pushes', async () => {
    const rig = hangingRig();
    const others = (version) => [settings('other', version), web('other', version, 'settings')];
    const old = [settings('other', '1', 'old'), settings('other', '1', 'older')];
    await rig.begin([...many('1', { count, spaces }), ...others('1'), ...old]);
    rig.webhook = { covers: inHanging, timeoutMs };
    const hanging = many('2', { count, spaces });

    const since = clock.elapsed();
    rig.release([...hanging, ...others('2'), old[0]]);
    const isChanged = (version) => imageOf(rig.live(web('other'))) === version;
    expect(await rig.timeUntil(() => isChanged('2') && !rig.live(old[1]))).toBeLessThan(2300);
    expect(rig.live(settings('other')).data.value).toBe('2');

    rig.cluster.patch('someone', keyOfManifest(settings('other')), { data: { value: 'drifted' } });
    expect(await rig.timeUntil(() => rig.live(settings('other')).data.value === '2')).toBeLessThan(1000);

    await advance(105_000);
    expect(rig.reports.find(hasError).at - since).toBeLessThan(15_000);
    expect(rig.reports.length).toBeLessThanOrEqual(3);
    for (const each of hanging)
      expect(rig.reportOn(each)).toMatchObject({ applied: false, message: expect.stringContaining('check.example') });
    expect(rig.reportOn(settings('other'))).toMatchObject({ applied: true, health: 'Healthy' });

    const task = job('j', { metadata: { namespace: 'other' } });
    rig.release([...hanging, ...others('3'), task]);
    expect(await rig.timeUntil(() => isChanged('3') && !rig.live(old[0]))).toBeLessThan(1000);
    expect(await rig.timeUntil(() => rig.live(task)?.spec.suspend === false)).toBeLessThan(2000);
    expect(rig.mostWrites).toBeLessThanOrEqual(44);
    expect(rig.overlaps).toEqual([]);
  });
});

it('does not read every edited object before it goes on elsewhere', async () => {
  const rig = hangingRig();
  await rig.begin([...many('1'), web('other', '1')]);
  rig.webhook = { covers: inHanging };
  rig.release([...many('2'), web('other', '2')]);
  await rig.timeUntil(() => imageOf(rig.live(web('other'))) === '2');
  expect(rig.requests.filter(({ verb, key }) => verb === 'read' && key.includes('ConfigMap/hang'))).toHaveLength(16);
});

it('lets the commit that removes the webhook through, and then the objects that it held up', async () => {
  const rig = hangingRig();
  await rig.begin([...many('1'), hook()]);
  rig.webhook = { covers: (request) => inHanging(request) && rig.live(hook()), timeoutMs: 30_000 };
  rig.release([...many('2'), hook()]);
  await advance(305_000);
  rig.release(many('2'));
  expect(await rig.timeUntil(() => !rig.live(hook()))).toBeLessThan(500);
  const left = () => many('2').filter((each) => rig.live(each).data.value !== '2').length;
  // Only the requests that were already hanging have to time out first.
  expect(await rig.timeUntil(() => left() <= 16)).toBeLessThan(2500);
  expect(await rig.timeUntil(() => left() === 0)).toBeLessThan(31_000);
});

it('ends the backoff of the objects that a webhook failed, once it lets one of them through', async () => {
  const rig = hangingRig();
  const objects = (value) => [settings('hang-0', value), settings('hang-1', value)];
  await rig.begin(objects('1'));
  rig.webhook = { covers: inHanging };
  rig.release(objects('2'));
  await advance(400_000);
  await rig.timeUntil(() => rig.requests.slice(-3).every(({ key }) => key?.includes('Lease')));
  rig.webhook = undefined;
  rig.cluster.delete('someone', keyOfManifest(objects()[0]));
  expect(await rig.timeUntil(() => rig.live(objects()[1]).data.value === '2')).toBeLessThan(1000);
});

describe('a workload in a namespace whose ConfigMaps hang', () => {
  async function change(uses, url = undefined) {
    const rig = hangingRig();
    await rig.begin([...many('1'), web('hang-0', '1', uses)]);
    rig.webhook = { covers: configInHanging, url };
    rig.release([...many('2'), web('hang-0', '2', uses)]);
    return { rig, tookMs: await rig.timeUntil(() => imageOf(rig.live(web('hang-0'))) === '2') };
  }

  it('is updated at once if it uses none of them', async () => {
    expect((await change(undefined)).tookMs).toBeLessThan(1000);
  });

  it('waits for the one that it uses, and says so', async () => {
    const { rig, tookMs } = await change('c0');
    expect(tookMs).toBe(Infinity);
    expect(rig.reportOn(web('hang-0'))).toMatchObject({
      applied: false,
      reason: 'Blocked',
      message: 'Applying Deployment hang-0/web waits until ConfigMap hang-0/c0, which it needs, is applied.',
    });
    rig.webhook = undefined;
    expect(await rig.timeUntil(() => imageOf(rig.live(web('hang-0'))) === '2')).toBeLessThan(11_000);
    expect(rig.live(many('2')[0]).data.value).toBe('2');
  });

  it('stops waiting after the first timeout if it may be the webhook itself', async () => {
    expect((await change('c99', 'https://check.hang-0.svc:443/')).tookMs).toBeLessThan(12_000);
  });
});

it('keeps an old ConfigMap until the workload that used it has been updated', async () => {
  const rig = hangingRig();
  const app = (version) => [settings('hang-0', '', `v${version}`), web('hang-0', version, `v${version}`)];
  await rig.begin(app('1'));
  rig.webhook = { covers: (request) => inHanging(request) && request.kind === 'Deployment' };
  rig.release(app('2'));
  await advance(30_000);
  expect(rig.live(app('1')[0])).toBeDefined();
  expect(rig.reports.at(-1).deletions).toEqual([
    expect.objectContaining({ reason: 'Waiting', message: expect.stringContaining('until Deployment hang-0/web') }),
  ]);
  rig.webhook = undefined;
  expect(await rig.timeUntil(() => !rig.live(app('1')[0]))).toBeLessThan(30_000);
  expect(imageOf(rig.live(web('hang-0')))).toBe('2');
});

it('creates a webhook only after its backend, but updates one at once', async () => {
  const rig = hangingRig();
  const calling = (name) => hook([{ name, clientConfig: { service: { namespace: 'hang-0', name: 'web' } } }]);
  await rig.begin([]);
  rig.webhook = { covers: inHanging, failsOpen: true };
  rig.release([web('hang-0', '1'), calling('first')]);
  expect(await rig.timeUntil(() => rig.live(hook()))).toBeGreaterThan(10_000);
  expect(rig.live(web('hang-0'))).toBeDefined();
  rig.release([web('hang-0', '2'), calling('second')]);
  expect(await rig.timeUntil(() => rig.live(hook()).webhooks[0].name === 'second')).toBeLessThan(1000);
});

it('reports every deletion that hangs, and goes on elsewhere', async () => {
  const rig = hangingRig();
  await rig.begin([...many('1'), settings('other', '1'), namespace('spare')]);
  rig.webhook = { covers: inHanging };
  rig.release([]);
  const isGone = () => !rig.live(settings('other')) && rig.live(namespace('spare')).metadata.deletionTimestamp;
  expect(await rig.timeUntil(isGone)).toBeLessThan(2000);
  await advance(120_000);
  expect(rig.reports.length).toBeLessThanOrEqual(3);
  for (const { deletions } of rig.reports) expect(deletions.filter(({ key }) => /hang/.test(key))).toHaveLength(100);
  const failed = rig.reports.at(-1).deletions.filter(({ message }) => message?.includes('check.example.com'));
  expect(failed).toHaveLength(100);
});

it.each([
  ['listed', times(20, (index) => namespace(`hang-${index}`))],
  ['implicit', []],
])('goes on elsewhere while creating %s Namespaces hangs', async (_, namespaces) => {
  const rig = hangingRig();
  await rig.begin([settings('other', '1')]);
  rig.webhook = { covers: (request) => isWrite(request) && request.kind === 'Namespace' };
  const contents = many('1', { spaces: 20 });
  rig.release([...namespaces, ...contents, settings('other', '2')]);
  expect(await rig.timeUntil(() => rig.live(settings('other')).data.value === '2')).toBeLessThan(2000);
  await advance(30_000);
  expect(rig.reports.length).toBeLessThanOrEqual(3);
  rig.webhook = undefined;
  expect(await rig.timeUntil(() => contents.every(rig.live))).toBeLessThan(20_000);
});

it('goes on with other kinds while reads and lists of one kind hang, even after a restart', async () => {
  const rig = hangingRig();
  (await rig.begin([...many('1'), web('other', '1')])).abort();
  await advance(1000);
  rig.webhook = { covers: ({ kind, namespace }) => kind === 'ConfigMap' && namespace !== 'default', timeoutMs: 30_000 };
  rig.release([...many('1'), web('other', '2')]);
  const [since, stop] = [clock.elapsed(), new AbortController()];
  void new Agent(rig.options).run(stop.signal);
  expect(await rig.timeUntil(() => imageOf(rig.live(web('other'))) === '2')).toBeLessThan(1000);
  await advance(14_000);
  expect(rig.reports[0].at - since).toBeLessThan(15_000);
  expect(rig.reportOn(many()[99])).toMatchObject({ applied: false, health: 'Unknown' });
  rig.cluster.delete('someone', keyOfManifest(web('other')));
  rig.cluster.settle();
  expect(await rig.timeUntil(() => rig.live(web('other')))).toBeLessThan(1000);
  stop.abort();
});

it('goes on while discovery hangs', async () => {
  const rig = hangingRig();
  const { discover } = rig.options.kube;
  let isHanging = false;
  rig.options.kube.discover = (signal) => clock.sleep(isHanging ? 40_000 : 0, signal).then(() => discover());
  await rig.begin([]);
  isHanging = true;
  rig.release([settings('other', '1')]);
  expect(await rig.timeUntil(() => rig.live(settings('other')))).toBeLessThan(1500);
});

describe('a write that hangs and then lands', () => {
  const object = (value) => settings('hang-0', value);
  async function supersede(before, during, after) {
    const rig = hangingRig();
    await rig.begin(before);
    rig.webhook = { covers: inHanging, timeoutMs: 30_000, failsOpen: true };
    rig.release(during);
    await advance(500);
    rig.webhook = undefined;
    rig.release(after);
    await advance(25_000);
    const pending = rig.reports.at(-1);
    await advance(25_000);
    expect(rig.overlaps).toEqual([]);
    return { rig, pending };
  }

  it('is undone if its commit was reverted, and until then the object is not reported as applied', async () => {
    const { rig, pending } = await supersede([object('1')], [object('2')], [object('1')]);
    expect(pending.works.get(keyOfManifest(object()))).toMatchObject({ applied: false, health: 'Unknown' });
    expect(rig.live(object()).data.value).toBe('1');
    expect(rig.reportOn(object())).toMatchObject({ applied: true });
  });

  it('leaves no object behind if its Work was removed', async () => {
    const { rig, pending } = await supersede([], [object('1')], []);
    expect(pending.deletions.map(({ key }) => key)).toEqual([keyOfManifest(object())]);
    expect(rig.live(object())).toBeUndefined();
    expect(rig.reports.at(-1).deletions).toEqual([]);
  });

  it('is followed by a create if it was a deletion and the Work came back', async () => {
    const { rig, pending } = await supersede([object('1')], [], [object('1')]);
    expect(pending.works.get(keyOfManifest(object())).applied).toBe(false);
    expect(rig.live(object())).toBeDefined();
  });

  it('is followed by a new inventory entry, before the create, if it ends while the pass reads other objects', async () => {
    const rig = hangingRig();
    const inventoryAtCreate = [];
    for (const verb of ['create', 'apply']) {
      const send = rig.options.kube[verb];
      rig.options.kube[verb] = async (address, ...rest) => {
        if (address.namespace === 'hang-0') {
          const stored = await collect(rig.cluster.api('test'), { type: CONFIG_MAPS, namespace: 'default' }, (each) => [
            each,
          ]);
          inventoryAtCreate.push(JSON.stringify(stored).includes(keyOfManifest(object())));
        }
        return send(address, ...rest);
      };
    }
    await rig.begin([object('1')]);
    rig.webhook = { covers: inHanging, timeoutMs: 3000, failsOpen: true };
    rig.release([]);
    await rig.timeUntil(() => rig.requests.some(({ verb }) => verb === 'delete'));
    await advance(2750);
    rig.webhook = { covers: ({ verb, namespace }) => verb === 'read' && namespace === 'other', failsOpen: true };
    rig.release([object('2'), settings('other', '1')]);
    await advance(5000);
    expect(rig.live(object()).data.value).toBe('2');
    expect(new Set(inventoryAtCreate)).toEqual(new Set([true]));
  });
});

it('does not call an object healthy while the repair of its drift hangs', async () => {
  const rig = hangingRig();
  await rig.begin([settings('hang-0', '1')]);
  rig.webhook = { covers: inHanging };
  rig.cluster.patch('someone', keyOfManifest(settings('hang-0')), { data: { value: 'drifted' } });
  await advance(2000);
  expect(rig.reportOn(settings('hang-0'))).toMatchObject({ applied: false, health: 'Unknown' });
});

it('pushes once for a write that is only a little slow', async () => {
  const rig = hangingRig();
  await rig.begin([settings('hang-0', '1'), settings('other', '1')]);
  rig.webhook = { covers: inHanging, timeoutMs: 1000, failsOpen: true };
  rig.release([settings('hang-0', '2'), settings('other', '2')]);
  await advance(30_000);
  expect(rig.reports.map(({ works }) => [...works].every(([, { applied }]) => applied))).toEqual([true]);
});

describe('--once', () => {
  async function runOnce(webhook, manifests) {
    const rig = hangingRig();
    rig.webhook = webhook;
    rig.release(manifests);
    let failures;
    void new Agent(rig.options).runOnce(new AbortController().signal).then((result) => (failures = result));
    return { rig, tookMs: await rig.timeUntil(() => failures), failures };
  }

  it.each([
    { timeoutMs: 10_000, spaces: 1 },
    { timeoutMs: 30_000, spaces: 1 },
    { timeoutMs: 10_000, spaces: 100 },
  ])('gives up on writes that hang for $timeoutMs ms in $spaces namespaces', async ({ timeoutMs, spaces }) => {
    const task = job('j', { metadata: { namespace: 'other' } });
    const namespaces = ['other', ...times(spaces, (index) => `hang-${index}`)].map((name) => namespace(name));
    const manifests = [...namespaces, ...many('1', { spaces }), settings('other', '1'), task];
    const { rig, tookMs, failures } = await runOnce({ covers: inHanging, timeoutMs }, manifests);
    expect(tookMs).toBeLessThan(35_000);
    expect(failures).toEqual(times(100, () => expect.stringMatching(/hang-.*check\.example\.com/)));
    expect(rig.live(settings('other'))).toBeDefined();
    expect(rig.live(task).spec.suspend).toBe(false);
  });

  it('waits for writes that are slow but succeed', async () => {
    const { failures } = await runOnce({ covers: inHanging, failsOpen: true }, many('1', { count: 50 }));
    expect(failures).toEqual([]);
  });

  it('has no time limit while slow writes keep succeeding', async () => {
    const rig = hangingRig();
    rig.options.settleTimeoutMs = 500;
    rig.webhook = { covers: inHanging, timeoutMs: 6000, failsOpen: true };
    rig.release([...many('1', { count: 70 }), web('hang-0', '1', 'c9')]);
    let failures;
    void new Agent(rig.options).runOnce(new AbortController().signal).then((result) => (failures = result));
    await rig.timeUntil(() => failures);
    expect(failures).toEqual([]);
  });
});

describe('--dry-run', () => {
  async function preview(timeoutMs, covers) {
    const rig = hangingRig();
    const others = (version) => [settings('other', version), web('hang-0', version)];
    (await rig.begin([...many('1'), ...others('1')])).abort();
    await advance(1000);
    rig.webhook = { covers, timeoutMs };
    rig.release([...many('2'), ...others('2')]);
    let changes;
    void dryRun(rig.options, new AbortController().signal).then((result) => (changes = result));
    const tookMs = await rig.timeUntil(() => changes);
    return { tookMs, withAction: (action) => changes.filter((change) => change.action === action) };
  }

  it('waits for one timeout, and names the webhook for every object of that kind and namespace', async () => {
    const { tookMs, withAction } = await preview(10_000, configInHanging);
    expect(tookMs).toBeLessThan(12_000);
    const details = withAction('fail').map(({ details }) => details);
    expect(details).toEqual(times(100, () => [expect.stringContaining('check.example.com')]));
    expect(withAction('change')).toHaveLength(2);
  });

  it('tries every object if the webhook fails at once', async () => {
    const { withAction } = await preview(0, (request) => configInHanging(request) && request.name === 'c0');
    expect([withAction('fail').length, withAction('change').length]).toEqual([1, 101]);
  });
});
