import { describe, expect, it } from 'vitest';
import { TAINTS } from '../../src/api/source/failover.js';
import { deployment, divided, on, policy } from '../support/manifests.js';
import { OutageFleet, orderedAffinities } from '../support/outage-fleet.js';

const web = deployment('web', 6);

describe("Karmada's older purge modes", () => {
  const failing = (more: object) =>
    policy('web', [web], orderedAffinities('a', 'b'), {
      propagateDeps: true,
      failover: { application: { decisionConditions: { tolerationSeconds: 10 }, ...more } },
    });

  it.each([
    [{ purgeMode: 'Immediately' }, 'Directly', {}],
    [{ purgeMode: 'Graciously', gracePeriodSeconds: 60 }, 'Gracefully', { a: 6, b: 6 }],
  ])('%j is %s, and changing the spelling ends no eviction', async (written, purgeMode, during) => {
    const fleet = await OutageFleet.running('ab', web, failing(written));
    fleet.reportUnhealthy('a');
    fleet.advanceSeconds(10);
    expect(fleet.placed('web')).toEqual(during);
    expect((await fleet.setResources(web, failing({ ...written, purgeMode }))).changes).toEqual([]);
    fleet.reportHealthy('a', 'b');
    expect(fleet.placed('web')).toEqual({ b: 6 });
  });

  it('take a grace period only where the new ones do', async () => {
    const written = failing({ purgeMode: 'Immediately', gracePeriodSeconds: 60 });
    await expect(OutageFleet.running('a', web, written)).rejects.toThrow('needs purgeMode: Gracefully');
  });
});

describe('tolerationSeconds', () => {
  const tolerating = (key: string, effect?: string) =>
    policy('web', [web], {
      ...divided(),
      clusterTolerations: [{ key, operator: 'Exists', effect, tolerationSeconds: 60 }],
    });

  it.each([TAINTS.unreachable, 'repair'])('without an effect limits the toleration of %s', async (key) => {
    const fleet = await OutageFleet.running('ab', web, tolerating(key));
    if (key === 'repair') await fleet.editCluster('a', { taints: [{ key, effect: 'NoExecute' }] });
    else fleet.stopHeartbeats('a');
    fleet.advanceSeconds(59);
    expect([fleet.placed('web'), fleet.codes]).toEqual([{ a: 3, b: 3 }, []]);
    fleet.advanceSeconds(1);
    fleet.reportHealthy('b');
    expect(fleet.placed('web')).toEqual({ b: 6 });
  });

  it('beside NoSchedule is ignored, with a warning', async () => {
    const fleet = await OutageFleet.running('ab', web, tolerating('repair', 'NoSchedule'));
    expect([fleet.placed('web'), fleet.codes]).toEqual([{ a: 3, b: 3 }, ['NoEffect']]);
  });
});

describe('a CronFederatedHPA whose target has no apiVersion', () => {
  const scaler = {
    apiVersion: 'autoscaling.karmada.io/v1alpha1',
    kind: 'CronFederatedHPA',
    metadata: { name: 'night' },
    spec: {
      scaleTargetRef: { kind: 'Deployment', name: 'web' },
      rules: [{ name: 'down', schedule: '0 1 * * *', targetReplicas: 2 }],
    },
  };
  const all = policy('all', undefined, on('a'));

  it('scales the workload of that kind and name in its namespace', async () => {
    const elsewhere = { ...web, apiVersion: 'example.com/v1', metadata: { name: 'web', namespace: 'other' } };
    const fleet = await OutageFleet.running('a', web, elsewhere, all, scaler);
    fleet.advanceSeconds(3600);
    expect(fleet.works('a').map(({ manifest }) => manifest.spec.replicas)).toEqual([2]);
  });

  it('is refused if two groups have one', async () => {
    const twin = { ...web, apiVersion: 'example.com/v1' };
    await expect(OutageFleet.running('a', web, twin, all, scaler)).rejects.toThrow(
      /all\.yaml:\d+.*both apps\/v1 and example\.com\/v1\. Add apiVersion/,
    );
  });
});
