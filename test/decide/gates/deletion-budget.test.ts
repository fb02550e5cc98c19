import { describe, expect, it } from 'vitest';
import { configMap, deployment, on, policy } from '../../support/manifests.js';
import { DRAINED, OutageFleet, orderedAffinities } from '../../support/outage-fleet.js';

const WEEK = 7 * 86_400;
const OVER_BUDGET = ['HeldDeletion/OverBudget on a'];
const maps = Array.from({ length: 40 }, (_, index) => configMap(`c${index}`));
const web = deployment('web', 6);
const mounting = deployment('web', 6, {
  volumes: maps.map(({ metadata: { name } }) => ({ name, configMap: { name } })),
});
const failsOver = (purgeMode: string) => ({
  propagateDeps: true,
  failover: { application: { decisionConditions: { tolerationSeconds: 10 }, purgeMode } },
});

describe('the deletion budget, on a cluster that a workload was evicted from', () => {
  it.each(['Never', 'Gracefully', 'Directly'])('counts the moves of another policy, under %s', async (purgeMode) => {
    const workload = [web, policy('web', [web], orderedAffinities('a', 'b'), failsOver(purgeMode))];
    const fleet = await OutageFleet.running('ab', workload, maps, policy('maps', maps, on('a', 'b')));
    fleet.reportUnhealthy('a');
    fleet.advanceSeconds(60);
    fleet.reportHealthy('b');
    fleet.advanceSeconds(WEEK);
    await fleet.setResources(workload, maps, policy('maps', maps, on('b')));
    expect(fleet.waits('c0')).toEqual(OVER_BUDGET);
    expect(fleet.works('a').filter(({ manifest }) => manifest.kind === 'ConfigMap')).toHaveLength(40);
  });

  it('counts the moves of the same policy that a changed label causes', async () => {
    const byLabel = {
      clusterAffinities: [
        { affinityName: 'main', labelSelector: { matchLabels: { role: 'main' } } },
        { affinityName: 'spare', clusterNames: ['b'] },
      ],
    };
    const fleet = await OutageFleet.running('ab');
    await fleet.editCluster('a', { labels: { role: 'main' } });
    await fleet.setResources(web, maps, policy('all', undefined, byLabel, failsOver('Gracefully')));
    fleet.reportUnhealthy('a');
    fleet.advanceSeconds(60);
    fleet.reportHealthy('b');
    await fleet.editCluster('a', {});
    expect(fleet.waits('c0')).toEqual(OVER_BUDGET);
  });

  it('counts a dependency that its own policy moves', async () => {
    const workload = [mounting, policy('web', [web], orderedAffinities('a', 'b'), failsOver('Gracefully'))];
    const fleet = await OutageFleet.running('ab', workload, maps, policy('maps', maps, on('a', 'b')));
    fleet.reportUnhealthy('a');
    fleet.advanceSeconds(60);
    fleet.reportHealthy('b');
    await fleet.setResources(workload, maps, policy('maps', maps, on('b')));
    expect(fleet.waits('c0')).toEqual(OVER_BUDGET);
  });

  it('counts a dependency that another workload leaves behind', async () => {
    const other = { ...mounting, metadata: { name: 'other' } };
    const objects = (home: string) => [
      [mounting, other, maps],
      policy('web', [web], orderedAffinities('a', 'b'), failsOver('Gracefully')),
      policy('other', [other], on(home), { propagateDeps: true }),
    ];
    const fleet = await OutageFleet.running('ab', objects('a'));
    fleet.reportUnhealthy('a');
    fleet.advanceSeconds(60);
    fleet.reportHealthy('b');
    await fleet.setResources(objects('b'));
    expect(fleet.waits('c0')).toEqual(OVER_BUDGET);
  });

  it('does not count the dependencies that follow it', async () => {
    const placement = policy('web', [web], orderedAffinities('a', 'b'), { propagateDeps: true });
    const fleet = await OutageFleet.running('ab', mounting, maps, placement);
    await fleet.editCluster('a', DRAINED);
    fleet.reportHealthy('b');
    expect([fleet.works('a').length, fleet.works('b').length, fleet.codes]).toEqual([0, 41, []]);
  });
});

describe('a deletion that an earlier release held', () => {
  it.each(['OverBudget', 'Recovered'])('stays held as %s, and its warning names the resource', async (reason) => {
    const fleet = await OutageFleet.running('a', maps, policy('maps', undefined, on('a')));
    await fleet.setResources();
    const message = 'Its deletion waits for an approval';
    const bindings = [...fleet.ledger.bindings].map(([key, binding]) => {
      return [key, { ...binding, waits: binding.waits.map((wait) => ({ ...wait, reason, message })) }] as const;
    });
    fleet.ledger = { ...fleet.ledger, bindings: new Map(bindings) };

    const warnings = fleet.decide().diagnostics.map((each) => each.message);
    expect(fleet.waits('c0')).toEqual([`HeldDeletion/${reason} on a`]);
    expect(warnings).toContainEqual(expect.stringContaining('Deleting ConfigMap default/c0 needs approval'));
  });
});
