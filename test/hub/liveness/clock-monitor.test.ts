import { expect, it } from 'vitest';
import { ClockMonitor } from '../../../src/hub/liveness/clock-monitor.js';

it('trusts the time of day five minutes after a start or a jump, and not during a dip', () => {
  let [minutes, offset] = [0, 0];
  const monitor = new ClockMonitor({ elapsed: () => minutes * 60_000, now: () => (minutes + offset) * 60_000 });
  const at = (...time) => (([minutes, offset] = time), monitor.isSteady());
  expect([at(0, 0), at(4, 0), at(5, 0.5)]).toEqual([false, false, true]);
  expect([at(6, -10), at(8, -10), at(9, 0), at(13, 0), at(14, 0)]).toEqual([false, false, false, false, true]);
});
