import { describe, expect, it } from 'vitest';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { cluster, clusterPolicy, configMap } from '../../support/manifests.js';

const rule = (...dependencies: string[]) => ({
  apiVersion: 'config.karmada.io/v1alpha1',
  kind: 'ResourceInterpreterCustomization',
  metadata: { name: 'widget' },
  spec: {
    target: { apiVersion: 'example.com/v1', kind: 'Widget' },
    customizations: {
      dependencyInterpretation: { luaScript: `function GetDependencies(w) return {${dependencies.join()}} end` },
    },
  },
});
const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'widget', namespace: 'shop' } };
const labels = { for: 'widgets' };
const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'used', labels } };
const mapIn = (namespace: string) => configMap('used', undefined, { namespace, labels });
const ROLE = 'apiVersion = "rbac.authorization.k8s.io/v1", kind = "ClusterRole"';
const MAP = 'apiVersion = "v1", kind = "ConfigMap"';
const BY_LABEL = 'labelSelector = { matchLabels = { ["for"] = "widgets" } }';

describe('what a Lua rule says that a running workload needs', () => {
  const fleetWith = (reference: string) => [cluster('a'), clusterPolicy('all'), rule(`{${reference}}`)];

  it.each([
    ['in its namespace', `${MAP}, name = "used"`, mapIn('shop')],
    ['in another namespace', `${MAP}, name = "used", namespace = "shared"`, mapIn('shared')],
    ['in another namespace, by label', `${MAP}, namespace = "shared", ${BY_LABEL}`, mapIn('shared')],
    ['in no namespace', `${ROLE}, name = "used"`, role],
    ['in no namespace, by label', `${ROLE}, ${BY_LABEL}`, role],
  ])('stays until the workload goes, when it is %s', async (_, reference, used) => {
    const fleet = new InMemoryFleet();
    await fleet.commit(fleetWith(reference), widget, used);
    await fleet.commit(fleetWith(reference), widget);
    expect([fleet.placed('used'), fleet.waits('used')]).toEqual([{ a: true }, ['InUse/Referenced on a']]);
    await fleet.commit(fleetWith(reference));
    expect(fleet.works('a')).toEqual([]);
  });

  it('does not include an object of the same name in a third namespace', async () => {
    const rest = [fleetWith(`${MAP}, name = "used", namespace = "shared"`), widget];
    const fleet = new InMemoryFleet();
    await fleet.commit(rest, mapIn('shop'), mapIn('third'));
    await fleet.commit(rest);
    expect(fleet.binding('used')).toBeUndefined();
  });
});

describe('while the Lua rule of a running workload throws', () => {
  const working = rule(`{${MAP}, name = "used", namespace = "shared"}`);
  const broken = rule('w.no.such.field');
  const all = [cluster('a'), clusterPolicy('all')];
  const HELD = ['InUse/RuleFailed on a'];

  it('a ConfigMap in its namespace stays until the rule is fixed, and one elsewhere goes', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(all, broken, widget, mapIn('shop'), configMap('other', undefined, { namespace: 'third' }));
    await fleet.commit(all, broken, widget);
    expect([fleet.waits('used'), fleet.binding('other')]).toEqual([HELD, undefined]);
    expect(fleet.binding('used').waits[0].message).toMatch(/Widget shop\/widget .*GetDependencies/);
    await fleet.commit(all, working, widget);
    expect(fleet.binding('used')).toBeUndefined();
  });

  it('what the rule held before stays held', async () => {
    const fleet = new InMemoryFleet();
    await fleet.commit(all, working, widget, mapIn('shared'));
    await fleet.commit(all, working, widget);
    await fleet.commit(all, broken, widget);
    expect(fleet.waits('used')).toEqual(HELD);
  });

  it('what the rule brought along stays, also in later decisions', async () => {
    const rest = [cluster('a'), clusterPolicy('widgets', [widget], {}, { propagateDeps: true }), widget];
    const fleet = new InMemoryFleet();
    await fleet.commit(rest, working, mapIn('shared'));
    await fleet.commit(rest, broken);
    await fleet.commit(rest, broken, cluster('b'));
    expect(fleet.waits('used')).toEqual(HELD);
  });
});
