// Creating, patching and applying.
import { expect } from 'vitest';
import { fingerprint, ourFields } from '../../src/agent/live/fingerprint.js';
import { configMap, deployment } from '../support/manifests.js';
import { type Cases, answerTo, batch, ownersAfterAdoption, withMetadata } from './subject.js';

const US = { fieldManager: 'gitmada' };
const one = (data = { a: '1' }, metadata = {}) => configMap('one', data, metadata);
const managers = ({ metadata }) => metadata.managedFields?.map(({ manager, operation }) => `${manager} ${operation}`);

export const writeCases: Cases = {
  async 'a create gives an identity, and is refused twice or without a namespace'(s) {
    const created = await s.create(one());
    expect(created.metadata).toMatchObject({ namespace: s.namespace, uid: expect.any(String) });
    expect(created.metadata.creationTimestamp).toMatch(/T\d\d:\d\d:\d\dZ$/);
    expect(await s.get(one())).toEqual(created);
    expect(await answerTo(s.create(one()))).toBe('409 AlreadyExists');
    const homeless = one(undefined, { namespace: 'nowhere' });
    expect(await Promise.all([s.create(homeless), s.apply(homeless)].map(answerTo))).toEqual(
      Array(2).fill('404 NotFound'),
    );
    expect(await s.get(homeless)).toBeUndefined();
  },

  async 'a merge patch merges maps, drops nulls and creates nothing'(s) {
    expect(await answerTo(s.patch(one(), {}))).toBe('404 NotFound');
    await s.create(one({ a: '1', b: '2' }, { labels: { x: 'y' } }));
    const patched = await s.patch(one(), { data: { a: null, c: '3' }, metadata: { labels: { x: null } } });
    expect([patched.data, patched.metadata.labels]).toEqual([{ b: '2', c: '3' }, undefined]);
  },

  async 'a Lease is swapped by its version, which a write that changes nothing keeps'(s) {
    const lease = {
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'lead' },
      spec: { holderIdentity: 'a' },
    };
    const { resourceVersion } = (await s.create(lease)).metadata;
    const swap = (holderIdentity) => s.patch(lease, { metadata: { resourceVersion }, spec: { holderIdentity } });
    expect((await swap('a')).metadata.resourceVersion).toBe(resourceVersion);
    expect((await swap(null)).spec).toEqual({});
    expect(await answerTo(swap('b'))).toBe('409 Conflict');
  },

  async 'a dry run answers as the write would, and stores nothing'(s) {
    const dry = { dryRun: true };
    expect((await s.apply(one(), dry)).data).toEqual({ a: '1' });
    await s.create(one(), dry);
    expect(await s.get(one())).toBeUndefined();
    const live = await s.apply(one());
    expect((await s.apply(one({ b: '2' }), dry)).data).toEqual({ b: '2' });
    expect((await s.patch(one(), { data: { c: '3' } }, dry)).data).toEqual({ a: '1', c: '3' });
    expect(await s.get(one())).toEqual(live);
  },

  async 'an apply that names a version creates an absent object, and leaves one that exists'(s) {
    const onlyIfAbsent = one(undefined, { resourceVersion: '1' });
    expect(await answerTo(s.apply(onlyIfAbsent))).toBe('ok');
    expect(await answerTo(s.apply(onlyIfAbsent))).toBe('409 Conflict');
  },

  async 'a write that names a UID neither creates an object nor changes its successor'(s) {
    const first = await s.apply(one());
    const { uid, resourceVersion } = first.metadata;
    await s.delete(first);
    expect(await answerTo(s.apply(one(undefined, { uid })))).toBe('409 Conflict');
    await s.create(one());
    expect(await answerTo(s.apply(one({ a: '2' }, { uid })))).toBe('422 Invalid');
    expect(await answerTo(s.patch(one(), { metadata: { uid } }))).toBe('422 Invalid');
    expect(await answerTo(s.patch(one(), { metadata: { uid, resourceVersion } }))).toBe('409 Conflict');
  },

  async 'an apply removes the fields that it drops, unless another manager has them'(s) {
    await s.apply(one({ a: '1', b: '2', c: '3' }, { labels: { x: 'y' } }), US);
    await s.apply(one({ b: '2' }), { fieldManager: 'bob' });
    await s.patch(one(), { data: { d: '4' } }, { fieldManager: 'cy' });
    const live = await s.apply(one({ a: '1' }), US);
    expect([live.data, live.metadata.labels]).toEqual([{ a: '1', b: '2', d: '4' }, undefined]);
    expect(ourFields(live)).toEqual({ 'f:data': { 'f:a': {} } });
  },

  async "drift in our fields changes the fingerprint, and others' additions do not"(s) {
    const web = deployment('web', 0);
    const applied = fingerprint(await s.apply(web, US));
    const sidecar = { ...web, spec: { template: { spec: { containers: [{ name: 'proxy', image: 'proxy:1' }] } } } };
    expect(fingerprint(await s.apply(sidecar, { fieldManager: 'mesh' }))).toBe(applied);
    const drifted = await s.apply(deployment('web', 0, { image: 'other:1' }), { fieldManager: 'bob' });
    expect(fingerprint(drifted)).not.toBe(applied);
    const repaired = await s.apply(web, US);
    expect(fingerprint(repaired)).toBe(applied);
    expect(repaired.spec.template.spec.containers.map(({ image }) => image).sort()).toEqual(['nginx:1.27', 'proxy:1']);
  },

  async "a takeover makes an earlier applier's fields ours to remove"(s) {
    const theirs = await s.create(one({ a: '1', b: '2' }, { labels: { x: 'y' } }), { fieldManager: 'kubectl-create' });
    const taken = await s.patch(one(), { metadata: { managedFields: ownersAfterAdoption(theirs, one()) } }, US);
    expect(managers(taken)).toEqual(['gitmada Apply']);
    const live = await s.apply(one(), US);
    expect([live.data, live.metadata.labels]).toEqual([{ a: '1' }, undefined]);
  },

  async 'the first apply on an object without managers names an earlier one'(s) {
    await s.create(one({ a: '1', b: '2' }));
    await s.patch(one(), { metadata: { managedFields: [{}] } });
    expect(managers(await s.patch(one(), { data: { c: '3' } }))).toBeUndefined();
    expect(managers(await s.apply(one(), US))).toEqual(['gitmada Apply', 'before-first-apply Update']);
  },

  async 'replicas that nobody owns go back to 1'(s) {
    const web = (replicas) => ({ ...deployment('web'), spec: { ...deployment('web', replicas).spec, paused: true } });
    await s.apply(web(3), US);
    expect((await s.apply(web(undefined), US)).spec.replicas).toBe(1);
    await s.apply(web(3), US);
    await s.apply({ ...web(), spec: { replicas: 3 } }, { fieldManager: 'handover' });
    expect((await s.apply(web(undefined), US)).spec.replicas).toBe(3);
  },

  async 'a new namespace shows who made it'(s) {
    const live = await s.get({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: s.namespace } });
    expect([managers(live), live.status.phase]).toEqual([['ann Update'], 'Active']);
  },

  async "a Secret's stringData is stored as data"(s) {
    const live = await s.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db' }, stringData: { a: 'b' } });
    expect([live.type, live.data, live.stringData]).toEqual(['Opaque', { a: 'Yg==' }, undefined]);
  },

  async 'status and the rest are written apart, and only the spec raises the generation'(s) {
    const job = batch({ managedBy: 'example.com/nobody' });
    expect((await s.create({ ...job, status: { ready: 0 } })).status).toEqual({});
    const both = { spec: { parallelism: 2 }, status: { ready: 0 } };
    const onStatus = await s.patch(job, both, { subresource: 'status' });
    expect([onStatus.spec.parallelism, onStatus.status, onStatus.metadata.generation]).toEqual([1, { ready: 0 }, 1]);
    const onSpec = await s.patch(job, { ...both, status: { ready: null } });
    expect([onSpec.spec.parallelism, onSpec.status, onSpec.metadata.generation]).toEqual([2, { ready: 0 }, 2]);
    expect((await s.patch(job, { metadata: { labels: { a: 'b' } } })).metadata.generation).toBe(2);
  },

  async 'immutable and invalid fields are refused'(s) {
    const job = await s.create(batch({ suspend: true, completions: 2 }));
    const web = await s.create(deployment('web', 0));
    const frozen = await s.create({ ...one(), immutable: true });
    const changes = [
      [job, { spec: { completions: 3 } }],
      [job, { spec: { template: { spec: { containers: [{ name: 'main', image: 'other:1' }] } } } }],
      [web, { spec: { selector: { matchLabels: { a: 'b' } }, template: { metadata: { labels: { a: 'b' } } } } }],
      [frozen, { data: { a: '2' } }],
    ];
    for (const [object, patch] of changes) {
      await expect(s.patch(object, patch)).rejects.toMatchObject({
        status: 422,
        message: expect.stringMatching(/immutable/),
      });
    }
    await expect(s.patch(web, changes[2][1])).rejects.toMatchObject({
      details: { causes: [{ field: 'spec.selector', message: expect.stringMatching(/field is immutable$/) }] },
    });
    expect(await answerTo(s.patch(job, { spec: { parallelism: 2, ttlSecondsAfterFinished: 9 } }))).toBe('ok');
    expect(await answerTo(s.apply(deployment('bad', -1)))).toBe('422 Invalid');
    expect(await answerTo(s.create(withMetadata(batch(), { name: 'x'.repeat(64) })))).toBe('422 Invalid');
  },
};
