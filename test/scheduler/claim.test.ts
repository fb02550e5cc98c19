import { expect, it } from 'vitest';
import { LABELS } from '../../src/api/kubernetes/well-known.js';
import { clusterPropagationPolicySchema, propagationPolicySchema } from '../../src/api/source/schemas/propagation.js';
import { PolicyIndex, isAutoPropagated } from '../../src/scheduler/claim.js';
import { deployment, namespace } from '../support/manifests.js';

const WEB = deployment('web', 1, { metadata: { namespace: 'shop', labels: { tier: 'front' } } });

const KIND = { apiVersion: 'apps/v1', kind: 'Deployment' };
const NAME = { ...KIND, name: 'web' };
const LABEL = { ...KIND, labelSelector: { matchLabels: { tier: 'front' } } };

const parse = (schema, kind, metadata, resourceSelectors, priority = 0) =>
  schema.parse({
    apiVersion: 'policy.karmada.io/v1alpha1',
    kind,
    metadata,
    spec: { resourceSelectors, placement: {}, priority },
  });
const local = (name, selectors, priority?, namespace = 'shop') =>
  parse(propagationPolicySchema, 'PropagationPolicy', { name, namespace }, selectors, priority);
const global = (name, selectors, priority?) =>
  parse(clusterPropagationPolicySchema, 'ClusterPropagationPolicy', { name }, selectors, priority);

const matching = (policies, manifest = WEB) =>
  new PolicyIndex(policies).policiesFor(manifest).map(({ policy }) => policy.name);

it.each([
  [true, KIND],
  [true, NAME],
  [true, LABEL],
  [true, { apiVersion: '*', kind: '*' }],
  [true, { ...KIND, namespace: 'shop' }],
  [true, { ...NAME, labelSelector: { matchLabels: { tier: 'back' } } }],
  [false, { ...KIND, namespace: 'other' }],
  [false, { ...KIND, kind: 'StatefulSet' }],
  [false, { ...KIND, apiVersion: 'apps/v1beta1' }],
  [false, { ...KIND, name: 'api' }],
  [false, { ...KIND, labelSelector: { matchLabels: { tier: 'back' } } }],
])('matches (%s) by the selector %j', (expected, selector) => {
  expect(matching([global('p', [selector])])).toEqual(expected ? ['p'] : []);
});

it.each([
  ['a namespaced policy over a cluster-scoped one of any priority', global('a', [NAME], 9), local('b', [KIND])],
  ['priority over a closer selector', local('a', [NAME]), local('b', [KIND], 1)],
  ['no priority over a negative one', local('a', [NAME], -1), local('b', [KIND])],
  ['a name over labels', local('a', [LABEL]), local('b', [NAME])],
  ['labels over a kind', local('a', [KIND]), local('b', [LABEL])],
  ["a policy's closest selector", local('a', [LABEL]), local('b', [KIND, NAME])],
  ['the smaller name among equals', local('c', [KIND]), local('b', [KIND])],
])('prefers %s, in either order', (_, loser, winner) => {
  expect(matching([loser, winner])).toEqual([winner.name, loser.name]);
  expect(matching([winner, loser])).toEqual([winner.name, loser.name]);
});

it("ignores another namespace's policy", () => {
  expect(matching([local('p', [NAME], 0, 'other')])).toEqual([]);
});

it('leaves a resource that another controller has claimed', () => {
  const claimed = { ...WEB, metadata: { ...WEB.metadata, labels: { [LABELS.claimedBy]: 'other' } } };
  expect(matching([local('p', [NAME])], claimed)).toEqual([]);
});

it.each([
  [true, namespace('shop')],
  [true, namespace('karmada-apps')],
  [true, namespace('shop', { labels: { [LABELS.skipAutoPropagation]: 'false' } })],
  [false, namespace('shop', { labels: { [LABELS.skipAutoPropagation]: 'True' } })],
  [false, namespace('default')],
  [false, namespace('kube-system')],
  [false, namespace('karmada-es-edge')],
  [false, { ...namespace('shop'), apiVersion: 'example.com/v1' }],
])('propagates without a policy (%s): %j', (expected, manifest) => {
  expect(isAutoPropagated(manifest)).toBe(expected);
});
