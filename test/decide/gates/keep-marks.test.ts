import { describe, expect, it } from 'vitest';
import {
  approval,
  clusterPolicy,
  configMap,
  deployment,
  namespace,
  on,
  policy,
  widgetCrd,
} from '../../support/manifests.js';
import { OutageFleet, orderedAffinities } from '../../support/outage-fleet.js';

const SYNC = 'argocd.argoproj.io/sync-options';
const KEEP = { annotations: { [SYNC]: 'Prune=false' } };
const all = clusterPolicy('all');
const marked = (metadata: object = KEEP) => configMap('kept', undefined, metadata);
const preserved = (fleet: OutageFleet, cluster: string): string[] =>
  fleet
    .works(cluster)
    .flatMap(({ manifest, preserveOnDeletion }) => (preserveOnDeletion ? manifest.metadata.name : []));

/** Whether the last Work that the agent confirms, before the resource leaves the cluster, says to keep the object. */
function leavesPreserved(fleet: OutageFleet, name: string, cluster = 'a'): boolean {
  const isPreserved = preserved(fleet, cluster).includes(name);
  fleet.reportHealthy(...fleet.ledger.members.keys());
  expect(fleet.placed(name)).not.toHaveProperty(cluster);
  return isPreserved;
}

describe("another tool's mark", () => {
  it.each([
    ['annotations', SYNC, 'Prune=false'],
    ['annotations', SYNC, 'Replace=true, Prune=false'],
    ['annotations', SYNC, 'Delete=false,Prune=confirm'],
    ['annotations', 'kustomize.toolkit.fluxcd.io/prune', 'Disabled'],
    ['labels', 'kustomize.toolkit.fluxcd.io/prune', 'disabled'],
    ['annotations', 'kustomize.toolkit.fluxcd.io/reconcile', 'disabled'],
    ['annotations', 'kustomize.toolkit.fluxcd.io/ssa', 'Ignore'],
    ['annotations', 'helm.sh/resource-policy', 'keep'],
    ['annotations', 'cli-utils.sigs.k8s.io/on-remove', 'keep'],
    ['annotations', 'client.lifecycle.config.k8s.io/deletion', 'detach'],
    ['annotations', 'kapp.k14s.io/delete-strategy', 'orphan'],
  ])('keeps an object with the %s %s: %s, also for an agent that skips commits', async (field, key, value) => {
    const fleet = await OutageFleet.running('a', all, marked({}));
    await fleet.setResources(all, marked({ [field]: { [key]: value } }));
    await fleet.setResources(all);
    expect(fleet.waits('kept')).toEqual(['Preservation/AwaitingReport on a']);
    expect(leavesPreserved(fleet, 'kept')).toBe(true);
  });

  it.each([
    [SYNC, 'Prune=true,PruneLast=false'],
    ['kustomize.toolkit.fluxcd.io/prune', 'enabled'],
    ['kapp.k14s.io/delete-strategy', ''],
  ])('is not %s: %s', async (key, value) => {
    const fleet = await OutageFleet.running('a', all, marked({ annotations: { [key]: value } }));
    expect(preserved(fleet, 'a')).toEqual([]);
    await fleet.setResources(all);
    expect(fleet.works('a')).toEqual([]);
  });

  it('counts on the clusters where an override adds it', async () => {
    const overriders = { annotationsOverrider: [{ operator: 'add', value: KEEP.annotations }] };
    const overrideRules = [{ targetCluster: { clusterNames: ['a'] }, overriders }];
    const override = { ...policy('x'), kind: 'OverridePolicy', spec: { overrideRules } };
    const fleet = await OutageFleet.running('ab', all, marked({}));
    await fleet.setResources(all, override, marked({}));
    await fleet.setResources(all);
    expect(fleet.placed('kept')).toEqual({ a: true });
    expect(leavesPreserved(fleet, 'kept')).toBe(true);
  });

  it('keeps the old copy of what moves in the very commit that adds it', async () => {
    const fleet = await OutageFleet.running('ab', marked({}), policy('p', undefined, on('a')));
    await fleet.setResources(marked(), policy('p', undefined, on('b')));
    expect(leavesPreserved(fleet, 'kept')).toBe(true);
  });

  it('orphans nothing without approval when its cluster or its last place goes', async () => {
    const fleet = await OutageFleet.running('ab', marked(), policy('p', undefined, on('a')));
    await fleet.setResources(marked(), policy('p', undefined, on('typo')));
    expect(fleet.waits('kept')).toEqual(['HeldDeletion/LastCopy on a']);
    delete fleet.clusters['a'];
    await fleet.setResources(marked(), all);
    expect(fleet.waits('kept')).toEqual(['HeldDeletion/ClusterLeft on a']);
  });

  const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'kept', ...KEEP } };
  it.each([
    [namespace('shop'), marked({ namespace: 'shop', ...KEEP })],
    [widgetCrd('example.com'), widget],
  ])('keeps the $kind that would take the object along', async (container, inside) => {
    const fleet = await OutageFleet.running('a', all, container, inside);
    await fleet.setResources(all);
    expect(leavesPreserved(fleet, container.metadata.name)).toBe(true);
  });

  it.each(['Prune=confirm', 'Replace=true,Delete=confirm'])('%s holds the deletion for an approval', async (value) => {
    const object = marked({ annotations: { [SYNC]: value } });
    const fleet = await OutageFleet.running('a', all, object);
    await fleet.setResources(all);
    expect([fleet.waits('kept'), preserved(fleet, 'a')]).toEqual([['HeldDeletion/Protected on a'], []]);
    expect(fleet.binding('kept').waits[0].message).toContain(`${SYNC}: ${value.split(',').at(-1)}`);
    await fleet.setResources(all, approval('yes', { resources: [object] }));
    expect(fleet.works('a')).toEqual([]);
  });
});

describe("a policy's preserveResourcesOnDeletion", () => {
  const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'kept' } };

  it.each([
    [namespace('shop'), marked({ namespace: 'shop' })],
    [widgetCrd('example.com'), widget],
  ])('keeps the $kind that would take the object along', async (container, inside) => {
    const policies = [all, clusterPolicy('keep', [inside], {}, { preserveResourcesOnDeletion: true, priority: 1 })];
    const fleet = await OutageFleet.running('a', policies, container, inside);
    await fleet.setResources(policies);
    expect(leavesPreserved(fleet, container.metadata.name)).toBe(true);
  });
});

describe('a kept copy that must not run beside its successor', () => {
  const template = deployment('x', 1).spec.template;
  const cronJob = (annotations = {}) => ({
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name: 'it', annotations: { ...KEEP.annotations, ...annotations } },
    spec: { schedule: '0 3 * * *', jobTemplate: { spec: { template } } },
  });
  const workload = deployment('it', 1, { metadata: KEEP });
  const failover = { cluster: { purgeMode: 'Directly' } };

  async function expectHeldUntilApproved(fleet: OutageFleet, object: object, after: object) {
    expect(fleet.waits('it')).toContain('HeldDeletion/WouldRunTwice on a');
    fleet.reportHealthy('a', 'b');
    expect(Object.keys(fleet.placed('it'))).toEqual(['a']);

    await fleet.setResources(...fleet.objects, approval('yes', { resources: [object] }));
    fleet.advanceSeconds(60);
    expect(fleet.waits('it')).toContain('Preservation/AwaitingUnmark on a');
    expect([fleet.manifest('a', 'it').metadata.annotations?.[SYNC], preserved(fleet, 'a')]).toEqual([undefined, []]);
    fleet.reportHealthy('a');
    expect(fleet.placed('it')).toEqual({});
    fleet.reportHealthy('a');
    expect(fleet.placed('it')).toEqual(after);
  }

  it('waits for an approval when it is a CronJob that moves', async () => {
    const fleet = await OutageFleet.running('ab', cronJob(), policy('p', undefined, on('a')));
    await fleet.setResources(cronJob(), policy('p', undefined, on('b')));
    await expectHeldUntilApproved(fleet, cronJob(), { b: true });
  });

  it('waits for an approval when the hub is to fire it', async () => {
    const fleet = await OutageFleet.running('ab', cronJob(), policy('p', undefined, on('a')));
    await fleet.setResources(cronJob({ 'gitmada.io/cron': 'Fleet' }), policy('p', undefined, on('a')));
    await expectHeldUntilApproved(fleet, cronJob(), {});
  });

  it('waits for an approval under purgeMode: Directly', async () => {
    const fleet = await OutageFleet.running(
      'ab',
      workload,
      policy('p', undefined, orderedAffinities('a', 'b'), { failover }),
    );
    await fleet.editCluster('a', { taints: [{ key: 'repair', effect: 'NoExecute' }] });
    await expectHeldUntilApproved(fleet, workload, { b: 1 });
  });
});
