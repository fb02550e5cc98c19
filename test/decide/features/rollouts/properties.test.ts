import fc from 'fast-check';
import { expect, it } from 'vitest';
import { clustersOf } from '../../../../src/api/ledger/cluster-set.js';
import { configMap, divided, policy } from '../../../support/manifests.js';
import { HOUR, MINUTE, RolloutFleet, imageOf, rollout, stage, web } from './rollout-fleet.js';

const NAMES = ['a', 'b', 'c', 'd'];
const name = fc.constantFrom(...NAMES);
const settings = fc.record({
  maxUnavailable: fc.constantFrom(1, '100%'),
  soak: fc.constantFrom(undefined, '30m'),
  windows: fc.constantFrom(undefined, [{ schedule: '0 */6 * * *', duration: '1h' }]),
});
const event = fc.oneof(
  fc.tuple(fc.constant('release'), fc.boolean()),
  fc.tuple(fc.constant('scale'), fc.integer({ min: 1, max: 9 })),
  fc.tuple(fc.constant('weigh'), fc.subarray(NAMES, { minLength: 1 })),
  fc.tuple(fc.constantFrom('applyAndReport', 'applyAndReport', 'stopHeartbeats', 'resumeHeartbeats'), name),
  fc.tuple(fc.constant('wait'), fc.constantFrom(MINUTE, 11 * MINUTE, 5 * HOUR)),
);

it('gives a new revision only to admitted clusters, and a good one reaches all in the end', async () => {
  const property = fc.asyncProperty(
    fc.tuple(settings, settings),
    fc.array(event, { minLength: 6, maxLength: 16 }),
    async ([first, second], events) => {
      let [version, count, replicas, chosen] = ['1', 1, 6, NAMES];
      const objects = () => {
        const config = `config-${String(count).padStart(8, '0')}`;
        const placement = { ...divided(), clusterAffinity: { clusterNames: chosen } };
        return [
          policy('web', [web(1)], placement, { propagateDeps: true, failover: { cluster: {} } }),
          web(version, replicas, { volumes: [{ name: 'config', configMap: { name: config } }] }),
          configMap(config),
        ];
      };
      const stages = [stage('first', ['a'], first), stage('second', ['b', 'c'], second)];
      const fleet = await RolloutFleet.running(NAMES, [rollout(stages)], objects());
      const check = () => {
        for (const cluster of NAMES) {
          const manifest = fleet.manifest(cluster, 'web');
          if (!manifest) continue;
          expect(fleet.names(cluster)).toContain(manifest.spec.template.spec.volumes[0].configMap.name);
          if (fleet.record.state !== 'Complete' && imageOf(manifest) === `web:${version}`)
            expect(clustersOf(fleet.record.admitted).names).toContain(cluster);
        }
      };

      for (const [what, value] of [['release', false], ...events]) {
        if (what === 'release') version = `${value ? 'bad' : 'good'}${++count}`;
        else if (what === 'scale') replicas = value;
        else if (what === 'weigh') chosen = value;
        if (['release', 'scale', 'weigh'].includes(what)) await fleet.push(objects());
        else if (what !== 'applyAndReport' || !fleet.heartbeatStates.get(value)?.silent) fleet[what](value);
        check();
      }

      for (const cluster of NAMES) fleet.resumeHeartbeats(cluster);
      if (version.startsWith('bad') || fleet.record.state === 'Halted') version = `good${++count}`;
      await fleet.push(objects());
      for (let round = 0; round < 20; round++) {
        fleet.settle();
        check();
        if (fleet.record.state === 'Complete') break;
        expect(fleet.decision.wakeAt, fleet.record.message).toBeDefined();
        fleet.wait(fleet.decision.wakeAt - fleet.now);
      }
      expect(fleet.at).toBe('Complete');
      expect(fleet.waits('web').filter((wait) => !wait.startsWith('Eviction'))).toEqual([]);
      expect(new Set(fleet.versions.split(' ').filter((each) => each !== '-'))).toEqual(new Set([version]));
    },
  );
  await fc.assert(property, { seed: 20301, numRuns: 20, endOnFailure: true });
}, 300_000);
