import { describe, expect, it } from 'vitest';
import { ClusterSet } from '../../src/api/ledger/cluster-set.js';
import { clusterSchema } from '../../src/api/source/schemas/cluster.js';
import { placement as placementSchema } from '../../src/api/source/schemas/placement.js';
import { clusterPropagationPolicySchema, propagationPolicySchema } from '../../src/api/source/schemas/propagation.js';
import { compareText } from '../../src/base/json.js';
import { CapacityTracker } from '../../src/scheduler/capacity.js';
import { PolicyIndex } from '../../src/scheduler/claim.js';
import { divide, rank } from '../../src/scheduler/divide.js';
import { FleetView } from '../../src/scheduler/fleet-view.js';
import { countsByCluster, schedule } from '../../src/scheduler/schedule.js';
import { chooseGroups } from '../../src/scheduler/spread-groups.js';
import { readVectors } from '../support/vectors.js';

const BEST_POLICY = { because: 'the best policy in the commit wins, whichever held the claim', expected: 'b' };

/** The cases in which gitmada differs from Karmada on purpose, and what it does instead. */
const DEPARTURES = {
  'static-ignores-previous': { because: 'a tie goes to the cluster that has the replica', expected: { a: 2, b: 3 } },
  'policy-sticky': BEST_POLICY,
  'policy-sticky-cluster-policy': BEST_POLICY,
  'policy-preempt-gate-off': BEST_POLICY,
  'policy-preempt-equal': BEST_POLICY,
  'placement-spread-max-omitted': { because: 'no maxGroups means no limit', expected: ['a', 'b', 'c', 'd'] },
  'placement-zone-only-filters': { because: 'zones spread too', expected: ['a', 'c'] },
};

/** Karmada's order: names run down if the FNV-1a hash of the UID is odd. */
function karmadaOrder(uid = '') {
  const hash = [...Buffer.from(uid)].reduce((value, byte) => Math.imul(value ^ byte, 0x01000193), 0x811c9dc5);
  return uid && hash & 1 ? (a, b) => compareText(b, a) : compareText;
}

function runDivision({ strategy, replicas, clusters, uid, fresh = false }) {
  const candidates = clusters
    .filter(({ eligible }) => eligible !== false)
    .map(({ name, weight, available = 0, previous, tier = 0 }) => {
      return { name, weight, tier, free: available, assigned: previous ?? 0, placed: previous !== undefined };
    });
  const counts = divide(rank(candidates, compareText), {
    strategy: strategy[0].toUpperCase() + strategy.slice(1),
    replicas,
    fresh,
    tieBreak: karmadaOrder(uid),
  });
  return counts ? { expected: Object.fromEntries(counts) } : { error: true };
}

function runPolicy({ resource, policies }) {
  const parsed = policies.map((policy) =>
    (policy.kind === 'PropagationPolicy' ? propagationPolicySchema : clusterPropagationPolicySchema).parse({
      apiVersion: 'policy.karmada.io/v1alpha1',
      ...policy,
    }),
  );
  return { expected: new PolicyIndex(parsed).policiesFor(resource)[0]?.policy.name ?? null };
}

function runPlacement(vector) {
  const { replicas, previous = {}, evicting = [], fresh = false } = vector;
  const fleet = new FleetView(
    vector.clusters.map((cluster) => ({
      ...clusterSchema.parse({ apiVersion: 'cluster.karmada.io/v1alpha1', kind: 'Cluster', ...cluster }),
      liveness: 'Reporting',
    })),
  );
  const serving = replicas === undefined ? fleet.serving('v1', 'ConfigMap') : fleet.serving('apps/v1', 'Deployment');
  const assignments = Object.entries(previous).map(([name, count]) => ({
    clusters: ClusterSet.of([name]),
    replicas: count,
  }));
  const { schedule: result } = schedule(
    {
      placement: placementSchema.parse(vector.placement),
      replicas,
      request: vector.resourceRequest,
      filters: [
        { reason: 'APIEnablement', message: '', passing: serving, newOnly: true },
        { reason: 'ClusterEviction', message: '', passing: fleet.all.minus(ClusterSet.of(evicting)) },
      ],
      previous: { reason: 'Success', assignments, affinityName: vector.observedAffinityName },
      fresh,
      tieBreak: karmadaOrder(),
    },
    { fleet, capacity: new CapacityTracker(fleet, () => []) },
  );
  if (vector.expectedAffinityName) expect(result.affinityName).toBe(vector.expectedAffinityName);
  if (result.reason !== 'Success') return { error: result.reason };
  const counts = countsByCluster(result.assignments);
  return { expected: replicas === undefined ? [...counts.keys()].sort() : Object.fromEntries(counts) };
}

function runRegions({ regions, minGroups, maxGroups, minClusters }) {
  const [best] = chooseGroups(regions, { min: minGroups, max: maxGroups }, minClusters, { tieBreak: compareText });
  return best ? { expected: best } : { error: 'SchedulerError' };
}

const selection = readVectors('selection');
const ofType = (wanted) => selection?.filter(({ type }) => type === wanted);

describe.each([
  ['division', readVectors('division'), runDivision],
  ['claims', ofType('policy'), runPolicy],
  ['placement', ofType('placement'), runPlacement],
  ['regions', ofType('regions'), runRegions],
])("Karmada's cases: %s", (_, vectors, run) => {
  it.skipIf(!vectors)('are there', () => expect(vectors.length).toBeGreaterThan(0));

  for (const vector of vectors ?? []) {
    const { id, expected, anyOf = [expected], error } = vector;
    const karmadas = error
      ? [{ error: run === runDivision ? true : error }]
      : anyOf.map((each) => ({ expected: each }));
    const { because, ...ours } = DEPARTURES[id] ?? {};
    it(because ? `${id} differs: ${because}` : id, () => {
      if (!because) return expect(karmadas).toContainEqual(run(vector));
      expect(run(vector)).toEqual(ours);
      expect(karmadas).not.toContainEqual(ours);
    });
  }
});
