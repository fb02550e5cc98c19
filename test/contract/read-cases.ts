// Discovery, lists and watches.
import { expect } from 'vitest';
import { sumNodes } from '../../src/agent/report/capacity/measure.js';
import { health } from '../../src/kinds/health/health.js';
import { CONFIG_MAPS } from '../../src/kube/builtin-types.js';
import { BUILTIN_KINDS } from '../simulation/model/kinds.js';
import { configMap, deployment } from '../support/manifests.js';
import { type Cases, HOLD, answerTo, typeOf, widgetDefinition } from './subject.js';

const labelled = (name, tier) => configMap(name, undefined, { labels: { tier } });
const OURS = { type: CONFIG_MAPS, labelSelector: 'tier' };
const first = (events) => events[Symbol.asyncIterator]().next();

export const readCases: Cases = {
  async 'it says who we are, and serves each kind of the model'({ kube }) {
    expect([await kube.username(), await kube.version()]).toEqual(['gitmada-agent', expect.stringMatching(/^v1\./)]);
    const types = [...BUILTIN_KINDS.values()].map(({ type }) => type);
    expect(await kube.discover()).toEqual({ types: expect.arrayContaining(types), unavailable: [] });
  },

  async 'its node can be measured'({ kube }) {
    const { summary, allocatable } = await sumNodes(kube, new AbortController().signal);
    expect([summary, allocatable.get('cpu')]).toEqual([{ totalNum: 1, readyNum: 1 }, 8000n]);
  },

  async 'a list is sorted by name, and takes every form of selector'(s) {
    for (const object of [labelled('c', 'web'), labelled('a', 'db'), labelled('b', 'web')]) await s.create(object);
    const names = async (labelSelector) =>
      (await s.list({ ...OURS, labelSelector })).items.map((item) => item.metadata.name).join('');
    const selectors = ['tier', 'tier=web', 'tier,tier!=web', 'tier in (db,cache)', 'tier,!other', 'tier=none'];
    expect(await Promise.all(selectors.map(names))).toEqual(['abc', 'bc', 'a', 'a', 'abc', '']);
  },

  async 'a list can leave out all but the metadata'(s) {
    const { apiVersion, kind, metadata } = await s.create(labelled('a', 'db'));
    expect((await s.list({ ...OURS, metadataOnly: true })).items).toEqual([{ apiVersion, kind, metadata }]);
  },

  async 'a list can be read as it was at an earlier version'(s) {
    const [a] = [await s.create(labelled('a', 'db')), await s.create(labelled('b', 'db'))];
    const then = await s.list(OURS);
    await s.delete(a);
    await s.apply(labelled('b', 'web'));
    await s.create(labelled('c', 'db'));
    expect(await s.list({ ...OURS, at: then.version })).toEqual(then);
  },

  async 'a watch gives past and new changes in order, and an object that stops matching as deleted'(s) {
    const { version } = await s.list(OURS);
    const a = await s.create(labelled('a', 'db'));
    const later = async () => {
      await s.create(configMap('b'));
      await s.patch(a, { data: { key: 'value' } });
      await s.patch(a, { metadata: { labels: { tier: 'web' } } });
      await s.patch(a, { metadata: { labels: null } });
      await s.delete(await s.apply(labelled('b', 'web')));
    };
    const [seen, versions] = [[], []];
    for await (const { type, object } of s.kube.watch({ ...OURS, namespace: s.namespace }, version)) {
      if (type === 'BOOKMARK') continue;
      versions.push(Number(object.metadata.resourceVersion));
      if (seen.push(`${type} ${object.metadata.name} ${object.metadata.labels.tier}`) === 1) await later();
      if (seen.length === 5) break;
    }
    expect(seen).toEqual(['ADDED a db', 'MODIFIED a web', 'DELETED a web', 'ADDED b web', 'DELETED b web']);
    expect(versions).toEqual([...new Set(versions)].sort((x, y) => x - y));
  },

  async 'a watch from a forgotten version fails with 410'(s) {
    // A new API server has compacted nothing. But its watch cache for a custom kind starts when the CRD is created, so
    // an earlier version is too old.
    const type = typeOf({ apiVersion: `${s.namespace}.example.com/v1`, kind: 'Widget' });
    const { version } = await s.list(OURS);
    await s.create(widgetDefinition(`${s.namespace}.example.com`));
    await s.subject.until(() => s.list({ type }));
    s.subject.compact();
    expect(await answerTo(first(s.kube.watch({ type }, version)))).toBe('410 Expired');
  },

  async "a call ends with its signal's reason"(s) {
    const control = new AbortController();
    const waiting = first(
      s.kube.watch({ ...OURS, namespace: s.namespace }, (await s.list(OURS)).version, control.signal),
    );
    control.abort(new Error('Enough'));
    await expect(waiting).rejects.toThrow('Enough');
    await expect(s.kube.version(control.signal)).rejects.toThrow('Enough');
  },

  async 'a custom kind is served in each version while it is defined, and its objects go with it'(s) {
    const group = `${s.namespace}.example.com`;
    const widget = (version) => ({
      apiVersion: `${group}/${version}`,
      kind: 'Widget',
      metadata: { name: 'w', finalizers: [HOLD] },
      spec: { size: 1 },
    });
    const isServed = async () => (await s.kube.discover()).types.some(({ apiVersion }) => apiVersion === `${group}/v2`);
    const calls = [s.get(widget('v1')), s.apply(widget('v1')), s.list({ type: typeOf(widget('v1')) })];
    expect(await Promise.all(calls.map(answerTo))).toEqual(Array(3).fill('404 NotServed'));

    const definition = await s.apply(widgetDefinition(group));
    await s.subject.until(async () =>
      expect([await isServed(), health(await s.get(definition)).health]).toEqual([true, 'Healthy']),
    );
    const { uid } = (await s.apply(widget('v1'))).metadata;
    expect(await s.get(widget('v2'))).toMatchObject({ apiVersion: `${group}/v2`, metadata: { uid } });

    await s.delete(definition);
    await s.becomes(widget('v1'), { metadata: { deletionTimestamp: expect.any(String) } });
    expect((await s.get(definition)).metadata.finalizers).toEqual(['customresourcecleanup.apiextensions.k8s.io']);
    await s.patch(widget('v1'), { metadata: { finalizers: null } });
    await s.goes(definition);
    await s.subject.until(async () =>
      expect([await isServed(), await answerTo(s.get(widget('v1')))]).toEqual([false, '404 NotServed']),
    );
  },

  async 'a Deployment is unhealthy after each change, until its controller has caught up'(s) {
    for (const [replicas, image] of [
      [2, 'web:1'],
      [2, 'web:2'],
      [1, 'web:2'],
    ]) {
      const applied = await s.apply(deployment('web', replicas, { image }));
      expect(health(applied).health).toBe('Unhealthy');
      const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
      expect(
        health(await s.becomes(applied, { status: { observedGeneration: applied.metadata.generation, ...counts } }))
          .health,
      ).toBe('Healthy');
    }
  },
};
