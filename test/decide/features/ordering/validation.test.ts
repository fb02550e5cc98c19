import { expect, test } from 'vitest';
import { configMap, job, namespace, on, policy, widgetCrd, clusterPolicy } from '../../../support/manifests.js';
import { HookFleet, helmHook, inFile, release, task } from '../charts/rig.js';
import { CLI_UTILS, WAVE, after, app, findings, inWave, orderOf, placed } from './rig.js';

const ALL = policy('all');
const using = (name) => ({ volumes: [{ name, configMap: { name } }] });
const widget = (metadata) => ({ apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w', ...metadata } });
const dependingOn = (names, chart) => (Object.assign(chart.manifests[0].metadata, after(names)), chart);

async function pushed(...items) {
  const fleet = await HookFleet.start();
  fleet.push(...items);
  return fleet;
}

test.for(['Deployment/db', 'deploy/db', 'deployments.apps/db', 'default/deployment/db', ' deploy/db,\n deploy/db, '])(
  'a dependency may be written %j',
  async (names) => {
    const fleet = await pushed(ALL, app('db'), app('web', after(names)));
    expect([findings(fleet), orderOf(fleet, 'a').web]).toEqual([[], { needs: ['apps/Deployment/default/db'] }]);
  },
);

test.for([
  ['deploy/dbb', /is not in the source\. Did you mean "db"\?/],
  ['deploymnt/db', /has a kind that the source does not know\. Did you mean "deployment"\?/],
  ['other/deploy/db', /Did you mean "default\/Deployment\/db"\?/],
  ['sts/db', /Did you mean "default\/Deployment\/db"\?/],
  ['apps/Job/migrate', /is a hook, .* Depend on its Chart, apps\/Chart\/op/],
] as const)('%s is an error that holds only its object', async ([names, message]) => {
  const chart = release('op', [task('migrate', 'pre-install')]);
  const fleet = await pushed(ALL, app('db'), chart, inFile('web.yaml', configMap('first'), app('web', after(names))));
  expect(findings(fleet)).toEqual([
    expect.stringMatching(/^web.yaml:8: error: Deployment default\/web depends on .*\[UnknownDependency\]/),
  ]);
  expect(findings(fleet)[0]).toMatch(message);
  expect([fleet.waits('web'), fleet.placed('db')]).toEqual([['Ordering/InvalidDependency on a,b'], { a: 1, b: 1 }]);
});

test('a malformed entry is refused with the file', async () => {
  await expect(pushed(app('web', after('db')))).rejects.toThrow(/must list KIND\/NAME.*"db" is neither/);
});

test.for([
  ['itself', () => [app('x', after('deploy/x'))], 'Deployment default/x depends on Deployment default/x.'],
  [
    'other objects',
    () => [app('x', after('deploy/y')), app('y', after('deploy/x'))],
    'x depends on Deployment default/y, which depends on Deployment default/x.',
  ],
  [
    'a Chart',
    () => [app('x', after('apps/Chart/op')), dependingOn('default/deploy/x', release('op', [app('operator')]))],
    'x, which depends on Chart apps/op, which contains Deployment apps/operator.',
  ],
  [
    "a Chart's hooks",
    () => [
      app('unrelated'),
      release('op', [
        app('operator'),
        job('setup', { metadata: helmHook('pre-install', 0, after('deploy/operator').annotations) }),
      ]),
    ],
    "Deployment apps/operator, which comes, in Helm's order, after Job apps/setup-",
  ],
  [
    'a wave',
    () => [app('x', after('deploy/z')), app('y', inWave(1)), app('z', inWave(2))],
    'depends on Deployment default/z, which is in a later sync wave than Deployment default/y, which is in a later',
  ],
  [
    'a Namespace',
    () => [namespace('default', after('default/deploy/x')), app('x'), clusterPolicy('ns', [namespace('default')])],
    'Namespace default depends on Deployment default/x, which cannot do without Namespace default.',
  ],
  [
    'a ConfigMap',
    () => [configMap('c', {}, after('deploy/x')), app('x', {}, using('c'))],
    'which cannot do without ConfigMap default/c.',
  ],
  [
    'a CRD',
    () => {
      const crd = widgetCrd('example.com');
      return [
        { ...crd, metadata: { ...crd.metadata, ...after('default/widget/w') } },
        widget({}),
        clusterPolicy('crds', [crd]),
      ];
    },
    'which cannot do without CustomResourceDefinition widgets.example.com.',
  ],
] as const)('a cycle through %s is an error', async ([, objects, text]) => {
  const [finding, ...others] = findings(await pushed(ALL, ...objects()));
  expect([finding, others]).toEqual([expect.stringMatching(/^\S+:\d+: error: .*Remove one .*\[DependencyCycle\]/), []]);
  expect(finding).toContain(text);
});

test('opposite orders on different clusters are no cycle, and an override can set one', async () => {
  const override = (name, cluster, names) => ({
    apiVersion: 'policy.karmada.io/v1alpha1',
    kind: 'OverridePolicy',
    metadata: { name },
    spec: {
      resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment', name }],
      overrideRules: [
        {
          targetCluster: on(cluster).clusterAffinity,
          overriders: { annotationsOverrider: [{ operator: 'add', value: after(names).annotations }] },
        },
      ],
    },
  });
  const fleet = await pushed(ALL, app('x'), app('y'), override('x', 'a', 'deploy/y'), override('y', 'b', 'deploy/x'));
  expect(findings(fleet)).toEqual([]);
  expect(orderOf(fleet, 'a')).toEqual({ x: { needs: ['apps/Deployment/default/y'] }, y: {} });
  expect(orderOf(fleet, 'b')).toEqual({ x: {}, y: { needs: ['apps/Deployment/default/x'] } });
});

test('a dependency that no policy selects is warned of, and is not met', async () => {
  const fleet = await pushed(app('db'), placed(app('web', after('deploy/db')), 'a'));
  expect([fleet.codes, fleet.waits('web')]).toEqual([
    ['NotPlaced', 'DependencyNotPlaced'],
    ['Ordering/DependencyNotPlaced on a'],
  ]);
});

test("other tools' annotations give only warnings, and hold nothing", async () => {
  const needs = (value) => ({ annotations: { [CLI_UTILS]: value } });
  const fleet = await pushed(
    ALL,
    inFile(
      'x/all.yaml',
      configMap('c', {}, inWave(2)),
      app('early', inWave(1), using('c')),
      app('odd', { annotations: { [WAVE]: 'soon' } }),
    ),
    app('lost', needs('apps/namespaces/default/Deployment/gone, nonsense, /namespaces/default/ConfigMap/c')),
    app('one', needs('apps/namespaces/default/Deployment/two')),
    app('two', needs('apps/namespaces/default/Deployment/one')),
  );
  expect(findings(fleet)).toEqual([
    expect.stringMatching(/warning: .*lost does not wait for "apps.*gone".*is not in the source/),
    expect.stringMatching(/warning: .*lost does not wait for "nonsense"/),
    expect.stringMatching(/warning: .*one is applied without regard to an entry .* cycle/),
    expect.stringMatching(
      /warning: ConfigMap default\/c is applied in wave 1 and not in wave 2, because .*early needs it/,
    ),
  ]);
  expect(fleet.names('a')).toEqual(['c', 'early', 'lost', 'odd', 'one', 'two']);
  expect(orderOf(fleet, 'a')).toMatchObject({
    c: { wave: { unit: 'folder x', number: 1, isPassive: true } },
    odd: { wave: { number: 0 } },
    lost: { cliUtilsNeeds: ['/ConfigMap/default/c'] },
  });
});

test('waves stay within their folder or Chart, and leave out what Helm orders', async () => {
  const chart = release('op', [app('operator', inWave(1)), configMap('settings'), task('setup', 'pre-install')], {
    crds: [widgetCrd('example.com')],
  });
  const fleet = await pushed(
    ALL,
    chart,
    inFile('x/a.yaml', app('p')),
    inFile('x/b.yaml', app('q', inWave(-1))),
    app('r'),
  );
  const waves = Object.entries(orderOf(fleet, 'a')).map(([name, { wave }]) => `${name} ${wave?.unit} ${wave?.number}`);
  expect(waves.sort()).toEqual([
    'operator Chart apps/op 1',
    'p folder x 0',
    'q folder x -1',
    'settings Chart apps/op 0',
  ]);
});
