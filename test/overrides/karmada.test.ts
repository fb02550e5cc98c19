import { expect, it } from 'vitest';
import { checkSchema } from '../../src/api/source/schemas/check.js';
import { overriders } from '../../src/api/source/schemas/overriders.js';
import { editsOf } from '../../src/overrides/overriders.js';
import { OverrideError } from '../../src/overrides/patch.js';
import { InMemoryFleet } from '../support/in-memory-fleet.js';
import { clusterPolicy } from '../support/manifests.js';
import { readVectors } from '../support/vectors.js';

const cases = readVectors('overrides');
const orders = readVectors('selection')?.filter(({ type }) => type === 'overrideOrder');

/** Each turns Karmada's answer into ours. */
const DEPARTURES = {
  // The digest of tag@digest is kept, unless the override targets the tag.
  'image-tag-and-digest': ({ manifest, expected }) => {
    const container = ({ spec }) => spec.template.spec.containers[0];
    container(expected).image += `@${container(manifest).image.split('@')[1]}`;
  },
};

it.skipIf(!cases)('overrides as Karmada does', () => {
  expect(cases.map(({ id }) => id)).toEqual(expect.arrayContaining(Object.keys(DEPARTURES)));
  for (const vector of cases) {
    const { id, manifest } = vector;
    const before = structuredClone(manifest);
    const { value, problems } = checkSchema(overriders, vector.overriders);
    expect(problems, id).toEqual([]);
    const run = () => editsOf(value).reduce((result, { apply }) => apply(result), manifest);
    DEPARTURES[id]?.(vector);
    if (vector.error) expect.soft(run, id).toThrow(OverrideError);
    else expect.soft(run(), id).toEqual(vector.expected);
    expect(manifest, id).toEqual(before);
  }
});

it.skipIf(!orders)('orders rules as Karmada does', async () => {
  expect(orders.length).toBeGreaterThan(0);
  for (const { id, resource, cluster, policies, expected } of orders) {
    const { placements } = await new InMemoryFleet().commit(
      resource,
      { apiVersion: 'cluster.karmada.io/v1alpha1', kind: 'Cluster', ...cluster },
      clusterPolicy('everything'),
      policies.map((policy) => ({ apiVersion: 'policy.karmada.io/v1alpha1', ...policy })),
    );
    const [{ overrides = [] }] = [...placements.values()][0].rendered;
    expect
      .soft(
        overrides.map(({ policy, rule }) => `${policy.name}#${rule}`),
        id,
      )
      .toEqual(expected);
  }
});
