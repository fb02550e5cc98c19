import { expect, it } from 'vitest';
import { FlapDamper } from '../../../src/agent/report/flapping.js';

const WEB = 'apps/Deployment/shop/web';
const BUDGET = 'policy/PodDisruptionBudget/shop/web';
const report = (isHealthy, more = {}) => ({
  work: 'w',
  applied: true,
  health: isHealthy ? 'Healthy' : 'Unhealthy',
  ...more,
});

/** Observes ten passes, a second apart, of which every other one is healthy. Returns the keys that are then flapping. */
function flappingAfter(passOf, damper = newDamper()) {
  let works;
  for (let pass = 0; pass <= 10; pass++) {
    const { generation = 1, ...reports } = passOf(pass % 2 === 0, Math.ceil(pass / 2));
    works = new Map(Object.entries(reports));
    damper.clock.now += 1000;
    damper.observe({ works, generations: new Map([[WEB, generation]]) });
  }
  return [...damper.apply(works)].flatMap(([key, { reason }]) => (reason === 'Flapping' ? [key] : []));
}

function newDamper() {
  const clock = { now: 0, elapsed: () => clock.now };
  return new FlapDamper(clock, () => ({ stableMs: 8000, showsUnhealthy: true }));
}

it('calls a workload flapping whose pod keeps failing, and its PodDisruptionBudget too', () => {
  expect(flappingAfter((isUp) => ({ [WEB]: report(isUp), [BUDGET]: report(isUp) }))).toEqual([WEB, BUDGET]);
});

it.each([
  ['an autoscaler adds replicas in steps', (isUp, step) => ({ [WEB]: report(isUp), generation: step })],
  [
    'a DaemonSet gets one new node after another',
    (isUp, step) => ({ 'apps/DaemonSet/shop/logs': report(isUp, { status: { desiredNumberScheduled: step } }) }),
  ],
  [
    'a rolling update takes down more pods at a time than a PodDisruptionBudget allows',
    (isUp, step) => ({ [WEB]: report(step === 5 && isUp), [BUDGET]: report(isUp) }),
  ],
  [
    'requests for an object are slow now and then',
    (isUp) => ({ [WEB]: report(isUp, !isUp && { applied: false, reason: 'Blocked', health: 'Unknown' }) }),
  ],
])('calls nothing flapping when %s', (_, passOf) => {
  expect(flappingAfter(passOf)).toEqual([]);
});

it('ends the flapping of a workload that is only scaled from then on', () => {
  const damper = newDamper();
  expect(flappingAfter((isUp) => ({ [WEB]: report(isUp) }), damper)).toEqual([WEB]);
  expect(flappingAfter((isUp, step) => ({ [WEB]: report(isUp), generation: 1 + step }), damper)).toEqual([]);
});
