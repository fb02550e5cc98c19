import { describe, expect, it } from 'vitest';
import { loadSource } from '../../../../src/fleet/loading.js';
import { SourceLoader } from '../../../../src/source/loader.js';
import { crd, filesOf } from '../../../source/fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../../../source/programs.js';
import { configMap, deployment, policy, yamlOf } from '../../../support/manifests.js';
import { OutageFleet, rebalancer, tolerating } from '../../../support/outage-fleet.js';

usePrograms();
const loader = new SourceLoader();
const chart = chartOf('web', { path: 'app' }, { namespace: 'default' });

/** Commits all but the fleet's own kinds as the templates of a Chart. */
class ChartFleet extends OutageFleet {
  async commit(...objects) {
    const isOwn = ({ apiVersion }) => apiVersion.includes('karmada.io');
    const all = objects.flat(Infinity);
    const files = filesOf({
      'app/Chart.yaml': CHART_YAML,
      'app/templates/all.yaml': yamlOf(all.filter((each) => !isOwn(each))),
      'all.yaml': yamlOf(chart, all.filter(isOwn)),
    });
    const { usable, diagnostics } = await loadSource(files, loader);
    expect(diagnostics).toEqual([]);
    this.loaded = usable;
    return this.decide();
  }
}

const settings = [...'123456'].map((name) => configMap(`settings-${name}`));
const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'widget' } };
const PARTS = [deployment('web', 2), deployment('worker', 1), ...settings];
const spread = (count, more = {}) =>
  policy(
    'web',
    [chart],
    { spreadConstraints: [{ spreadByField: 'cluster', minGroups: count, maxGroups: count }], ...more },
    { namespace: 'default' },
  );

/** The distinct sets of clusters that the objects are on. */
const homes = (fleet) => [
  ...new Set(
    [...fleet.ledger.bindings.values()].map(({ resource }) => Object.keys(fleet.placed(resource.name)).sort().join('')),
  ),
];

describe("a Chart's objects under spread constraints", () => {
  it.each([1, 2])('go to the same %i of the clusters', async (count) => {
    const fleet = await ChartFleet.running('abcde', PARTS, spread(count));
    expect(homes(fleet).map(({ length }) => length)).toEqual([count]);
  });

  it('take a definition and its custom resource along', async () => {
    const definition = crd('Widget', 'Cluster');
    definition.spec.versions = [{ name: 'v1' }];
    const fleet = await ChartFleet.running('abcde', PARTS, definition, widget, spread(1));
    expect(homes(fleet).map(({ length }) => length)).toEqual([1]);
  });

  it('stay where they are when an upgrade brings or drops the largest workload', async () => {
    const fleet = await ChartFleet.running('abcde', PARTS, spread(1));
    const before = homes(fleet);
    for (const name of ['api', 'cache', 'queue']) {
      await fleet.setResources(PARTS, deployment(name, 5), spread(1));
      fleet.reportHealthy(...'abcde');
      expect(homes(fleet)).toEqual(before);
    }
  });

  it('need no approval to follow a workload that has failed', async () => {
    const many = Array.from({ length: 12 }, (_, index) => configMap(`more-${index}`));
    const { spec, ...rest } = spread(1);
    const failover = { application: { decisionConditions: { tolerationSeconds: 10 } } };
    const failing = { ...rest, spec: { ...spec, propagateDeps: true, failover } };
    const fleet = await ChartFleet.running('ab', deployment('web', 2), many, failing);
    const [home] = homes(fleet);
    const other = home === 'a' ? 'b' : 'a';
    fleet.reportUnhealthy(home);
    fleet.advanceSeconds(60);
    fleet.reportHealthy(other);
    expect([homes(fleet), fleet.codes]).toEqual([[other], []]);
  });

  it('fail over together, and come back together', async () => {
    const fleet = await ChartFleet.running('abcde', PARTS, spread(1, tolerating(60)));
    const [home] = homes(fleet);
    fleet.stopHeartbeats(home);
    fleet.advanceSeconds(60);
    fleet.reportHealthy(...'abcde'.replace(home, ''));
    expect(homes(fleet)).toEqual([expect.stringMatching(new RegExp(`^[^${home}]$`))]);

    fleet.resumeHeartbeats(home);
    await fleet.setResources(PARTS, spread(1, tolerating(60)), rebalancer('back', PARTS[0]));
    for (let round = 0; round < 2; round++) fleet.reportHealthy(...'abcde');
    expect(homes(fleet).map(({ length }) => length)).toEqual([1]);
  });
});
