import { describe, expect, it } from 'vitest';
import { ReportingFleet, room, spreadBy } from '../../scheduler/fixtures.js';
import {
  clusterPolicy,
  configMap,
  deployment,
  divided,
  dynamic,
  namespace,
  on,
  policy,
} from '../../support/manifests.js';

const three = () => ReportingFleet.of({ a: {}, b: {}, c: {} });
const web = deployment('web', 2);
const newWeb = deployment('web', 2, { image: 'nginx:1.28' });
const imageIn = (fleet, cluster) => fleet.manifest(cluster, 'web').spec.template.spec.containers[0].image;
const serving = (groupVersion, kind) => ({
  ...room(10),
  apiEnablements: [{ groupVersion, resources: [{ name: 'x', kind }] }],
});
const cordon = { taints: [{ key: 'cluster.karmada.io/unschedulable', effect: 'NoSchedule' }] };

describe('claims', () => {
  it('go to a namespaced policy, then by priority, precision and name, whichever came first', async () => {
    const fleet = await three();
    const policies = [];
    for (const next of [
      clusterPolicy('fleet-wide', [web], on('a'), { priority: 100 }),
      policy('z', undefined, on('b')),
      policy('y', undefined, on('c')),
      policy('zz-by-name', [web], on('a')),
      policy('zzz-urgent', undefined, on('b'), { priority: 1 }),
    ]) {
      policies.push(next);
      await fleet.setResources(web, policies);
      fleet.reportHealthy('a', 'b', 'c');
      expect(fleet.binding('web').claim.policy.name).toBe(next.metadata.name);
      expect(Object.keys(fleet.placed('web'))).toEqual(next.spec.placement.clusterAffinity.clusterNames);
    }
  });

  it('leave a resource as it is once no policy selects it', async () => {
    const fleet = await three();
    await fleet.setResources(web, policy('p', [web], on('a')));
    await fleet.setResources(newWeb);
    expect([imageIn(fleet, 'a'), fleet.codes]).toEqual(['nginx:1.27', ['NoPolicy']]);
  });

  it('wait for a change of the resource under a lazy policy', async () => {
    const fleet = await three();
    const lazy = (cluster) => policy('p', [web], on(cluster), { activationPreference: 'Lazy' });
    await fleet.setResources(web, lazy('a'));
    await fleet.setResources(web, lazy('b'));
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ a: 2 }, ['Policy/LazyActivation on a']]);
    await fleet.setResources(deployment('web', 2, { metadata: { labels: { 'x.karmada.io/y': 'z' } } }), lazy('b'));
    expect(fleet.placed('web')).toEqual({ a: 2 });
    await fleet.setResources(newWeb, lazy('b'));
    fleet.reportHealthy('b');
    expect([fleet.placed('web'), fleet.waits('web')]).toEqual([{ b: 2 }, []]);
  });

  it('do not place an older resource under a new lazy policy', async () => {
    const fleet = await three();
    const lazy = policy('p', [web], on('a'), { activationPreference: 'Lazy' });
    await fleet.setResources(web);
    await fleet.setResources(web, lazy);
    expect([fleet.placed('web'), fleet.codes]).toEqual([{}, ['LazyActivation']]);
    await fleet.setResources(newWeb, lazy);
    expect(fleet.placed('web')).toEqual({ a: 2 });
  });

  it('give scarce room to the higher schedulePriority, and wait for a missing class', async () => {
    const fleet = await ReportingFleet.of({ a: { status: room(2) } });
    const batch = deployment('batch', 2);
    const schedulePriority = { priorityClassSource: 'KubePriorityClass', priorityClassName: 'high' };
    const urgent = [web, policy('web', [web], dynamic, { schedulePriority })];
    await fleet.setResources(urgent);
    expect([fleet.placed('web'), fleet.codes]).toEqual([{}, ['MissingPriorityClass']]);

    const high = { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name: 'high' }, value: 9 };
    await fleet.setResources(urgent, high, batch, policy('batch', [batch], dynamic));
    expect([fleet.placed('web'), fleet.placed('batch')]).toEqual([{ a: 2 }, {}]);
  });
});

describe('filters', () => {
  it('keep the reason for each cluster', async () => {
    const region = 'east';
    const fleet = await ReportingFleet.of({
      fit: { region },
      excluded: { region },
      tainted: { region, ...cordon },
      old: { region, status: serving('apps/v1beta1', 'Deployment') },
      silent: { region },
      nowhere: {},
    });
    fleet.heartbeatStates.set('silent', { commit: 'last', silent: true });
    const spreadConstraints = [spreadBy('region', 1), spreadBy('cluster', 1)];
    await fleet.setResources(
      web,
      policy('p', [web], { ...dynamic, clusterAffinity: { exclude: ['excluded'] }, spreadConstraints }),
    );
    expect(fleet.placed('web')).toEqual({ fit: 2 });
    expect(fleet.rejected('web')).toEqual({
      excluded: 'ClusterAffinity',
      tainted: 'TaintToleration',
      old: 'APIEnablement',
      silent: 'Unreachable',
      nowhere: 'SpreadConstraint',
    });
  });

  it('let a taint keep out what is new, and not what is there', async () => {
    const fleet = await three();
    await fleet.setResources(web, policy('p'));
    fleet.clusters.c = cordon;
    await fleet.setResources(web, configMap('new'), policy('p'));
    expect([fleet.placed('web'), fleet.placed('new')]).toEqual([
      { a: 2, b: 2, c: 2 },
      { a: true, b: true },
    ]);
  });

  it.each([
    ['affinity', 1],
    ['antiAffinity', 3],
  ])('apply workload %s', async (side, distinct) => {
    const fleet = await three();
    const names = ['x', 'y', 'z'];
    const placement = {
      spreadConstraints: [spreadBy('cluster', 1)],
      workloadAffinity: { [side]: { groupByLabelKey: 'group' } },
    };
    await fleet.setResources(
      names.map((name) => deployment(name, 1, { metadata: { labels: { group: 'g' } } })),
      policy('p', undefined, placement),
    );
    expect(new Set(names.flatMap((name) => Object.keys(fleet.placed(name)))).size).toBe(distinct);
    expect(fleet.codes).toEqual([]);
  });

  it('let a custom resource follow its definition into a cluster that does not serve it yet', async () => {
    const status = serving('apiextensions.k8s.io/v1', 'CustomResourceDefinition');
    const fleet = await ReportingFleet.of({ a: { status }, b: { status } });
    const definition = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'apples.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { kind: 'Apple', plural: 'apples' },
        versions: [{ name: 'v1', served: true, storage: true }],
      },
    };
    const apple = { apiVersion: 'example.com/v1', kind: 'Apple', metadata: { name: 'gala' } };
    await fleet.setResources(apple, policy('p'), definition, clusterPolicy('crd', [definition], on('a')));
    expect([fleet.placed('gala'), fleet.rejected('gala')]).toEqual([{ a: true }, { b: 'APIEnablement' }]);
  });
});

describe('static weights', () => {
  it('follow a join, and break ties for where the replicas are', async () => {
    const fleet = await ReportingFleet.of({ a: {}, b: {} });
    const objects = [
      deployment('web', 6),
      ['w', 'x', 'y', 'z'].map((name) => deployment(name, 1)),
      policy('p', undefined, divided()),
    ];
    await fleet.setResources(objects);
    fleet.clusters.c = {};
    const { changes } = await fleet.setResources(objects);
    const later = fleet.reportHealthy('c').changes;
    expect(fleet.placed('web')).toEqual({ a: 2, b: 2, c: 2 });
    expect(new Set([...changes, ...later].map(({ resource }) => resource.name))).toEqual(new Set(['web']));
  });
});

describe('spread', () => {
  it('meets two groupings at once within the limit on clusters', async () => {
    const fleet = await ReportingFleet.of({
      a: { region: 'east', provider: 'p', status: room(100) },
      b: { region: 'west', provider: 'p', status: room(50) },
      c: { region: 'east', provider: 'q', status: room(10) },
    });
    const spreadConstraints = [spreadBy('region', 2), spreadBy('provider', 2), spreadBy('cluster', 2)];
    await fleet.setResources(web, policy('p', [web], { spreadConstraints }));
    expect(fleet.placed('web')).toEqual({ b: 2, c: 2 });
  });

  it('groups by a label, and by the set of zones', async () => {
    const fleet = await ReportingFleet.of({
      a: { labels: { rack: 'r1' }, zones: ['z1', 'z2'], status: room(100) },
      b: { labels: { rack: 'r1' }, zones: ['z2', 'z1'], status: room(50) },
      c: { labels: { rack: 'r2' }, zones: ['z3'], status: room(10) },
    });
    for (const grouping of [{ spreadByLabel: 'rack', minGroups: 2 }, spreadBy('zone', 2)]) {
      await fleet.setResources(web, policy('p', [web], { spreadConstraints: [grouping, spreadBy('cluster', 2)] }));
      expect(fleet.placed('web')).toEqual({ a: 2, c: 2 });
    }
  });
});

describe('suspension', () => {
  it('holds changes on the named clusters until it is lifted', async () => {
    const fleet = await three();
    await fleet.setResources(web, policy('p', [web], on('a', 'b')));
    const suspension = { dispatchingOnClusters: { clusterNames: ['b', 'c'] } };
    await fleet.setResources(newWeb, policy('p', [web], {}, { suspension }));
    expect([imageIn(fleet, 'a'), imageIn(fleet, 'b'), fleet.works('c')]).toEqual(['nginx:1.28', 'nginx:1.27', []]);
    expect([fleet.works('a')[0].suspended, fleet.works('b')[0].suspended]).toEqual([false, true]);
    expect(fleet.waits('web')).toEqual(['Suspension/SuspendDispatching on b,c']);

    await fleet.setResources(newWeb, policy('p', [web]));
    expect(['a', 'b', 'c'].map((name) => imageIn(fleet, name))).toEqual(Array(3).fill('nginx:1.28'));
    expect(fleet.works('b')[0].suspended).toBe(false);
  });

  it('holds a deletion', async () => {
    const fleet = await three();
    await fleet.setResources(web, policy('p', [web], on('a')));
    await fleet.setResources(policy('p', [web], on('a'), { suspension: { dispatching: true } }));
    expect(fleet.placed('web')).toEqual({ a: 2 });
    await fleet.setResources(policy('p', [web], on('a')));
    expect(fleet.placed('web')).toEqual({});
  });
});

describe('Namespaces', () => {
  const skip = { labels: { 'namespace.karmada.io/skip-auto-propagation': 'True' } };

  it('go to every cluster, whatever its taints, unless they are reserved or opt out', async () => {
    const fleet = await ReportingFleet.of({ a: {}, b: cordon });
    const names = ['shop', 'default', 'kube-extra', 'karmada-system'];
    await fleet.setResources(
      names.map((name) => namespace(name)),
      namespace('own', skip),
    );
    expect([...names, 'own'].map((name) => fleet.placed(name))).toEqual([{ a: true, b: true }, {}, {}, {}, {}]);
  });

  it('stay when they opt out later, and can be placed by a policy', async () => {
    const fleet = await ReportingFleet.of({ a: {}, b: {} });
    await fleet.setResources(namespace('shop'));
    await fleet.setResources(
      namespace('shop', skip),
      namespace('own', skip),
      clusterPolicy('p', [namespace('own')], on('b')),
    );
    expect([fleet.placed('shop'), fleet.placed('own')]).toEqual([{ a: true, b: true }, { b: true }]);
  });
});
