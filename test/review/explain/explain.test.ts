import { describe, expect, it } from 'vitest';
import { keyOf } from '../../../src/api/kubernetes/identity.js';
import { explainResource } from '../../../src/review/explain/explain.js';
import { explanationText } from '../../../src/review/explain/text.js';
import { run } from '../../cli/run.js';
import { HubRig, basics } from '../../hub/rig.js';
import { JobFleet } from '../../support/job-fleet.js';
import {
  cluster,
  clusterPolicy,
  configMap,
  deployment,
  divided,
  dynamic,
  job,
  namespace,
  policy,
  yamlOf,
} from '../../support/manifests.js';
import { overridePolicy, rollout, secret } from '../plan-rig.js';

const clusters = ['a', 'b', 'c', 'd'].map((name) => cluster(name));

async function running(objects, status = {}) {
  const fleet = await JobFleet.of(clusters, status);
  await fleet.commit(clusters, objects);
  return fleet;
}

const explain = (fleet, { apiVersion, kind, metadata }, space = 'default') =>
  explainResource(
    { ...fleet.loaded, fleet: fleet.status, state: { ...fleet, heartbeats: new Map() } },
    keyOf({ apiVersion, kind, namespace: space, name: metadata.name }),
    fleet.now,
  );

describe('explain', () => {
  const web = deployment('web', 7, { metadata: { labels: { tier: 'front' } } });
  const selecting = (name, selector) =>
    policy(name, undefined, {}, { resourceSelectors: [{ apiVersion: 'apps/v1', kind: 'Deployment', ...selector }] });

  it('says why each policy lost or missed', async () => {
    const fleet = await running([
      web,
      policy('best', [web]),
      policy('twin', [web]),
      policy('broad'),
      policy('humble', [web], {}, { priority: -1 }),
      clusterPolicy('wide', undefined, {}, { priority: 9 }),
      selecting('typo', { name: 'wbe' }),
      selecting('label', { labelSelector: { matchLabels: { tier: 'back' } } }),
      selecting('unrelated', { name: 'database' }),
    ]);
    expect(explain(fleet, web).policies.map(({ policy, verdict, message }) => `${verdict} ${policy}: ${message}`))
      .toMatchInlineSnapshot(`
      [
        "Won PropagationPolicy default/best: The policy selects the resource by name, with priority 0",
        "Lost PropagationPolicy default/twin: The policies tie on priority and precision, and "best" sorts before "twin"",
        "Lost PropagationPolicy default/broad: The policy selects by kind, and the winner more precisely, by name",
        "Lost PropagationPolicy default/humble: The policy's priority -1 is below 0",
        "Lost ClusterPropagationPolicy wide: A policy in the resource's namespace comes before a cluster-wide one, whatever their priorities",
        "NearMiss PropagationPolicy default/label: The selector asks for the label tier=back, and the resource has tier=front",
        "NearMiss PropagationPolicy default/typo: The selector asks for the name wbe",
      ]
    `);
  });

  it('shows the verdicts, the arithmetic of a settled schedule, overrides and reports', async () => {
    const image = {
      targetCluster: { clusterNames: ['b'] },
      overriders: { imageOverrider: [{ component: 'Tag', operator: 'replace', value: '2' }] },
    };
    const objects = [
      web,
      policy('web', [web], { clusterAffinity: { exclude: ['d'] }, ...divided({ a: 2, b: 1 }) }),
      overridePolicy('tag', [image]),
    ];
    const fleet = await running(objects);
    fleet.report('a', { about: () => ({ wanted: 5, status: { replicas: 5, readyReplicas: 5 } }) });
    const explanation = explain(fleet, web);
    expect(yamlOf(clusters, objects).split('\n')[explanation.overrides[0].line - 1]).toMatch(
      /- (overriders|targetCluster):/,
    );
    expect(JSON.parse(JSON.stringify(explanation))).toEqual(explanation);
    expect(explanationText(explanation)).toMatchInlineSnapshot(`
      "Deployment default/web (all.yaml:29)
      Applied on 1 of 2, healthy on 1.

      Reports
        b   not applied   Pending   ?/2 ready   NotApplied   Not applied yet
        a   applied       Healthy   5/5 ready

      Policies
        won   PropagationPolicy default/web   all.yaml:49   The policy selects the resource by name, with priority 0

      Clusters
        a   yes, 5   Selected by the policy
        b   yes, 2   Selected by the policy
        c   no       Eligible, but no entry of staticWeightList gives the cluster a weight
        d   no       The cluster does not match the cluster affinity

      Replicas: 7, by weight
        Each cluster's exact share is 7 × its weight / 3. Webster's method rounds the shares so that they add up; a tie goes to the cluster with fewer replicas, then to the one that had the replica, then to one that is not 16 replicas ahead of its equals over earlier workloads, then by a hash of resource and cluster.
        EACH OF   WEIGHT   EXACT   REPLICAS
        a         2        4.667   5
        b         1        2.333   2
        c         0        0       0

      Overrides, in order
        all.yaml:81: OverridePolicy default/tag on b: replace image tag
      "
    `);
  });

  it("shows today's room for counts that were fixed earlier", async () => {
    const room = (pods) => ({ resourceSummary: { allocatable: { pods } } });
    const fleet = await running([deployment('web', 8), policy('web', [web], dynamic)], room('10'));
    fleet.report('a', { status: room('50') });
    for (const name of ['b', 'c', 'd']) fleet.report(name);
    const { division } = explain(fleet, web);
    expect(division.message).toContain('fixed earlier');
    expect(division.rows).toEqual([
      { clusters: ['a'], room: 50, replicas: 2 },
      { clusters: ['b', 'c', 'd'], room: 10, replicas: 2 },
    ]);
  });

  it("lists a Job's shares", async () => {
    const task = job('task', { completions: 6, parallelism: 3 });
    const fleet = await running([task, policy('task', [task], divided({ a: 2, b: 1 }))]);
    fleet.reportShares('a', 'task', 'Complete');
    expect(explanationText(explain(fleet, task))).toMatch(/a +task +Complete +4\/4.*\n +b +task +Published +0\/2/);
  });

  it('names the gate that a removed resource waits on', async () => {
    const fleet = await running([namespace('shop')]);
    await fleet.commit(clusters);
    expect(explain(fleet, namespace('shop'), '')).toMatchObject({
      clusters: [{ placed: false, reason: 'Removed' }],
      waits: [{ gate: 'HeldDeletion', reason: 'HoldsData', clusters: ['a', 'b', 'c', 'd'] }],
    });
  });

  it('shows the Rollout that selects a resource', async () => {
    const fleet = await running([policy('all'), configMap('app'), web]);
    await fleet.commit(clusters, policy('all'), configMap('app', { key: 'new' }), web, rollout('a'));
    expect(explanationText(explain(fleet, configMap('app')))).toContain('Rollout waves: ');
    expect(explain(fleet, web).rollouts).toEqual([]);
  });

  it('explains a resource that no policy selects', async () => {
    expect(explain(await running([web]), web)).toMatchObject({
      summary: expect.stringContaining('No policy'),
      clusters: [{ reason: 'NoPolicy' }],
    });
  });

  it("hides a Secret's value that a cluster quotes", async () => {
    const db = secret('db', { key: 'sesame' });
    const fleet = await running([db, policy('all')]);
    fleet.report('a', { about: () => ({ applied: false, message: 'Invalid value: "sesame"' }) });
    expect(explain(fleet, db).reports[0].message).toBe('Invalid value: "(hidden)"');
  });

  it('finds a resource as kubectl names it', async () => {
    const rig = await HubRig.create();
    await rig.commit([basics(), ['x', 'y'].map((space) => configMap('twin', undefined, { namespace: space }))]);
    await rig.hub().step();
    const ask = (...args) => run('explain', ...args, '--repo', rig.path);
    expect((await ask('cm/app')).stdout).toContain('The cluster has not reported yet');
    expect(JSON.parse((await ask('configmap', 'twin', '-n', 'y', '-o', 'json')).stdout).resource.namespace).toBe('y');
    expect((await ask('cm/twin')).stderr).toContain('Try -n x or -n y');
    expect((await ask('cm/apq')).stderr).toContain('Did you mean "app"');
    expect((await ask('app')).code).toBe(2);
  });
});
