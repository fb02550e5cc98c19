import { describe, expect, it } from 'vitest';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import {
  approval,
  cluster,
  clusterPolicy,
  configMap,
  deployment,
  divided,
  namespace,
  on,
  policy,
} from '../../support/manifests.js';

const [a, b] = [cluster('a'), cluster('b')];
const all = clusterPolicy('all');
const maps = (count, prefix = 'c') => Array.from({ length: count }, (_, index) => configMap(`${prefix}${index}`));

async function fleetOf(...objects) {
  const fleet = new InMemoryFleet();
  await fleet.commit(...objects);
  return fleet;
}

describe('the deletion budget', () => {
  it.each([
    [12, 9, false],
    [12, 10, true],
    [40, 10, false],
    [39, 10, true],
  ])('of %i resources, deleting %i is held: %s', async (total, deleted, held) => {
    const fleet = await fleetOf(a, all, maps(total));
    await fleet.commit(a, all, maps(total - deleted));
    expect(fleet.works('a')).toHaveLength(held ? total : total - deleted);
  });

  it('lets the other changes of the commit out, and the deletions once they are approved', async () => {
    const fleet = await fleetOf(a, all, maps(20));
    const rest = [a, all, configMap('c0', { key: 'new' }), configMap('added')];
    await fleet.commit(rest);
    expect(fleet.works('a')).toHaveLength(21);
    expect(fleet.manifest('a', 'c0').data).toEqual({ key: 'new' });
    expect(fleet.waits('c7')).toEqual(['HeldDeletion/OverBudget on a']);

    await fleet.commit(rest, approval('yes', { resources: maps(19) }));
    expect(fleet.works('a').map(({ manifest }) => manifest.metadata.name)).toEqual(['added', 'c0', 'c19']);
  });

  it('is counted for each cluster', async () => {
    const few = maps(10, 'both');
    const rest = [a, b, policy('rest', undefined, on('b')), maps(40)];
    const fleet = await fleetOf(rest, few, policy('few', few));
    await fleet.commit(rest);
    expect(fleet.placed('both3')).toEqual({ a: true });
  });

  it('keeps holding when later commits dilute or shrink the deletion', async () => {
    const fleet = await fleetOf(a, all, maps(12));
    await fleet.commit(a, all);
    await fleet.commit(a, all, maps(9), maps(100, 'more'));
    expect(fleet.waits('c11')).toEqual(['HeldDeletion/OverBudget on a']);
    expect(fleet.waits('c3')).toEqual([]);
  });

  it('counts deletions whose earlier reason to wait has gone', async () => {
    const fleet = await fleetOf(a, b, all, maps(12));
    await fleet.commit(b, all, maps(12));
    await fleet.commit(a, b, all);
    expect(fleet.works('a')).toHaveLength(12);
  });

  it('does not count generated ConfigMaps that were renamed', async () => {
    const generated = (suffix) => maps(12).map(({ metadata }) => configMap(`${metadata.name}-${suffix}`));
    const fleet = await fleetOf(a, all, generated('2b4c5d6f7g'));
    await fleet.commit(a, all, generated('h8k9m2t4b5'));
    expect(fleet.works('a')).toHaveLength(12);
    await fleet.commit(a, all);
    expect(fleet.works('a')).toHaveLength(12);
  });
});

describe('deletions that always wait', () => {
  const named = (apiVersion, kind, spec = {}) => ({ apiVersion, kind, metadata: { name: 'x' }, spec });
  const crd = named('apiextensions.k8s.io/v1', 'CustomResourceDefinition', {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Widget' },
  });
  const stateful = (whenDeleted) =>
    named('apps/v1', 'StatefulSet', { persistentVolumeClaimRetentionPolicy: { whenDeleted } });
  const guarded = configMap('x', {}, { labels: { 'resourcetemplate.karmada.io/deletion-protected': 'Always' } });

  it.each([
    namespace('x'),
    crd,
    named('v1', 'PersistentVolumeClaim'),
    named('v1', 'PersistentVolume'),
    stateful('Delete'),
    guarded,
  ])('a $kind goes only when approved', async (object) => {
    const fleet = await fleetOf(a, all, object);
    await fleet.commit(a, all);
    expect(fleet.placed('x')).toHaveProperty('a');
    await fleet.commit(a, all, approval('yes', { resources: [object] }));
    expect(fleet.binding('x')).toBeUndefined();
  });

  it('a StatefulSet that keeps its claims needs no approval', async () => {
    const fleet = await fleetOf(a, all, stateful('Retain'));
    await fleet.commit(a, all);
    expect(fleet.binding('x')).toBeUndefined();
  });

  it('a resource still in the source is not taken from its last cluster', async () => {
    const web = deployment('web', 2);
    const fleet = await fleetOf(a, b, web, policy('p', [web], on('a')));
    await fleet.commit(a, b, web, policy('p', [web], on('typo')));
    expect(fleet.waits('web')).toEqual(['HeldDeletion/LastCopy on a']);
    await fleet.commit(a, b, web, policy('p', [web], on('b')));
    fleet.reportHealthy('b');
    expect(fleet.placed('web')).toEqual({ b: 2 });
  });

  it('a resource whose policy is deleted stays as it is, with a warning', async () => {
    const fleet = await fleetOf(a, b, deployment('web', 3), policy('p', undefined, divided({ a: 2, b: 1 })));
    await fleet.commit(a, b, deployment('web', 9));
    expect(fleet.placed('web')).toEqual({ a: 2, b: 1 });
    expect(fleet.codes).toEqual(['NoPolicy']);
  });

  it('nothing goes while a Work lives in it, is of its kind or refers to it, and the approval lasts until then', async () => {
    const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w', namespace: 'shop' } };
    const web = deployment('web', 1, { volumes: [{ name: 'v', configMap: { name: 'conf' } }] });
    const used = [namespace('shop'), crd, configMap('conf')];
    const fleet = await fleetOf(a, all, used, widget, web);
    const yes = approval('yes', { resources: used });
    await fleet.commit(a, all, widget, web, yes);
    expect(['shop', 'x', 'conf'].flatMap((name) => fleet.waits(name))).toEqual([
      'InUse/Inhabited on a',
      'InUse/Instantiated on a',
      'InUse/Referenced on a',
    ]);
    await fleet.commit(a, all, yes);
    expect(fleet.works('a')).toEqual([]);
  });

  it('a Namespace waits for the claim in it that is itself held', async () => {
    const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data', namespace: 'shop' } };
    const fleet = await fleetOf(a, all, namespace('shop'), claim);
    await fleet.commit(a, all, approval('yes', { resources: [namespace('shop')] }));
    expect(fleet.waits('shop')).toEqual(['InUse/Inhabited on a']);
  });
});

describe('an approval', () => {
  const [x, y] = [namespace('x'), namespace('y')];

  it('grants nothing later: not when it stays, is edited, or is brought back', async () => {
    const yes = approval('yes', { resources: [x] });
    const fleet = await fleetOf(a, x, y);
    await fleet.commit(a, y, yes);
    await fleet.commit(a, x, y, yes);
    await fleet.commit(a, y, yes);
    await fleet.commit(a, y);
    await fleet.commit(a, approval('yes', { resources: [x, y] }));
    expect(fleet.placed('x')).toEqual({ a: true });
    expect(fleet.binding('y')).toBeUndefined();
  });

  it('that comes before the deletion grants nothing', async () => {
    const yes = approval('yes', { clusters: ['a'], resources: [x] });
    const fleet = await fleetOf(a, x, yes);
    await fleet.commit(a, yes);
    expect(fleet.placed('x')).toEqual({ a: true });
  });
});

describe('a cluster that leaves', () => {
  it('waits for its agent again, if it came back before that had confirmed its first leaving', async () => {
    const fleet = new InMemoryFleet();
    const [a, b] = [cluster('a'), cluster('b')];
    await fleet.commit(a, b, policy('all'), configMap('c'));
    fleet.reportHealthy('a', 'b');
    const rest = [a, policy('all', undefined, on('a')), configMap('c'), approval('x', { clusters: ['b'] })];
    await fleet.commit(rest);
    await fleet.commit(rest, b);
    fleet.reports.delete('b');
    await fleet.commit(rest);
    expect(fleet.ledger.members.get('b')?.leaving).toEqual({ emptied: true });
  });

  const rest = [deployment('web', 4), clusterPolicy('all', undefined, divided())];

  async function afterLeaving(...more) {
    const fleet = await fleetOf(a, b, rest);
    for (const name of ['a', 'b']) fleet.report(name);
    await fleet.commit(b, rest, more);
    return fleet;
  }

  it('is out of scheduling and status at once, and keeps what it runs', async () => {
    const fleet = await afterLeaving();
    expect(fleet.placed('web')).toEqual({ a: 2, b: 4 });
    expect(fleet.status.items(fleet.binding('web')).map(({ clusterName }) => clusterName)).toEqual(['b']);
    expect(fleet.waits('web')).toEqual(['HeldDeletion/ClusterLeft on a']);
  });

  it('is drained when approved, and dropped once its agent has nothing left', async () => {
    const fleet = await afterLeaving(approval('bye', { clusters: ['a'] }));
    expect(fleet.waits('web')).toEqual(['MakeBeforeBreak/AwaitingReplacement on a']);
    const warning = fleet.decide().diagnostics.find(({ code }) => code === 'ClusterLeaving');
    expect(warning.message).toContain('Its remaining objects are deleted');
    fleet.reportHealthy('b');
    expect(fleet.works('a')).toEqual([]);
    fleet.report('a', { deletions: [{ key: 'apps/Deployment/default/web', reason: 'Terminating' }] });
    expect(fleet.decide().ledger.members.has('a')).toBe(true);
    fleet.report('a');
    expect(fleet.decide().ledger.members.has('a')).toBe(false);
  });

  it('can keep its workloads, or be forgotten without its agent', async () => {
    const kept = await afterLeaving(approval('bye', { clusters: ['a'], keepWorkloads: true }));
    expect(kept.ledger.members.get('a').leaving).toEqual({ approved: true, keepWorkloads: true, emptied: true });
    const forgotten = await afterLeaving(approval('bye', { clusters: ['a'], forget: true }));
    expect(forgotten.ledger.members.has('a')).toBe(false);
    expect(forgotten.placed('web')).toEqual({ b: 4 });
  });

  it('joins anew after it kept its workloads, so that an agent that missed that deletes none of them', async () => {
    const fleet = await afterLeaving(approval('bye', { clusters: ['a'], keepWorkloads: true }));
    const { membershipId } = fleet.ledger.members.get('a');
    await fleet.commit(a, b, rest);
    expect(fleet.ledger.members.get('a').membershipId).not.toBe(membershipId);
  });

  it.each([[[]], [[approval('bye', { clusters: ['a'], forget: true })]]])(
    'inherits no status when it joins again',
    async (more) => {
      const fleet = await afterLeaving(more);
      await fleet.commit(a, b, rest);
      expect(fleet.status.items(fleet.binding('web'))[0]).toMatchObject({
        clusterName: 'a',
        applied: false,
        health: 'Unknown',
      });
    },
  );
});

describe('a Work that preserves its object', () => {
  const keep = clusterPolicy('all', undefined, {}, { preserveResourcesOnDeletion: true });

  it('stays until the agent has seen that, even if the policy came with the deletion', async () => {
    const fleet = await fleetOf(a, all, configMap('x'));
    fleet.report('a');
    await fleet.commit(a, keep);
    expect(fleet.works('a')).toMatchObject([{ preserveOnDeletion: true }]);
    fleet.report('a');
    fleet.decide();
    expect(fleet.works('a')).toEqual([]);
  });
});
