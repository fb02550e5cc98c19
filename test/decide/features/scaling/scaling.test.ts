import { expect, it } from 'vitest';
import { listRows } from '../../../../src/status/get/listing.js';
import { configMap, divided, policy } from '../../../support/manifests.js';
import { HOUR, RolloutFleet, scaler, web } from '../rollouts/rollout-fleet.js';

const DAY = { name: 'day', schedule: '0 8 * * *', timeZone: 'Europe/Oslo', targetReplicas: 10 };
const NIGHT = { name: 'night', schedule: '0 20 * * *', targetReplicas: 0 };

/** At midnight, UTC. */
const running = () =>
  RolloutFleet.running('ab', [policy('all', undefined, divided())], web(1, 4), scaler([DAY, NIGHT]));
const rows = (fleet, word) => listRows(word, { ...fleet.loaded, fleet: fleet.status, now: fleet.now });

it("sets the count at each tick, in the rule's time zone, and divides it as usual", async () => {
  const fleet = await running();
  expect([fleet.placed('web'), fleet.decision.wakeAt]).toEqual([{ a: 2, b: 2 }, fleet.now + 7 * HOUR]);
  fleet.wait(7 * HOUR);
  expect(fleet.placed('web')).toEqual({ a: 5, b: 5 });
  fleet.wait(13 * HOUR);
  expect(Object.values(fleet.placed('web'))).toEqual([0, 0]);
});

it('acts on only the last of the ticks that a stopped hub missed', async () => {
  const fleet = await running();
  fleet.wait((5 * 24 + 12) * HOUR);
  expect(fleet.placed('web')).toEqual({ a: 5, b: 5 });
});

it("keeps a firing through other edits, and drops it for an edit of the count or the scaler's removal", async () => {
  const fleet = await running();
  fleet.wait(8 * HOUR);
  await fleet.push(web(2, 4), scaler([DAY, NIGHT]));
  expect(fleet.placed('web')).toEqual({ a: 5, b: 5 });
  await fleet.push(web(2, 6), scaler([DAY, NIGHT]));
  expect(fleet.placed('web')).toEqual({ a: 3, b: 3 });
  fleet.wait(24 * HOUR);
  expect(fleet.placed('web')).toEqual({ a: 5, b: 5 });
  await fleet.push(web(2, 6));
  expect(fleet.placed('web')).toEqual({ a: 3, b: 3 });
});

it('does not fire for a time that passed while a rule was suspended, or before it was edited', async () => {
  const fleet = await running();
  await fleet.push(web(1, 4), scaler([{ ...DAY, suspend: true }, NIGHT]));
  fleet.wait(12 * HOUR);
  await fleet.push(web(1, 4), scaler([DAY, { ...NIGHT, schedule: '0 11 * * *' }]));
  expect(fleet.placed('web')).toEqual({ a: 2, b: 2 });
});

it('shows the count that it has set, and its next tick', async () => {
  const fleet = await running();
  fleet.wait(8 * HOUR);
  expect(rows(fleet, 'deployments')[0].view.spec.replicas).toBe(10);
  const [{ cells, view }] = rows(fleet, 'cronfederatedhpas');
  expect(cells).toMatchObject({ LAST: 'day: 10 at 2030-01-01T07:00:00Z', NEXT: 'night: 0 at 2030-01-01T20:00:00Z' });
  expect(view.status.executionHistories[0]).toEqual({
    ruleName: 'day',
    nextExecutionTime: '2030-01-02T07:00:00Z',
    successfulExecutions: [{ scheduleTime: '2030-01-01T07:00:00Z', appliedReplicas: 10 }],
  });
});

it('names a target that is missing or has no replicas', async () => {
  const fleet = await running();
  await fleet.push(web(1, 4), scaler([DAY], 'wbe'));
  expect(fleet.codes).toEqual(['UnknownWorkload']);
  const onMap = scaler([DAY]);
  onMap.spec.scaleTargetRef = { apiVersion: 'v1', kind: 'ConfigMap', name: 'settings' };
  await fleet.push(configMap('settings'), onMap);
  expect(fleet.codes).toEqual(['CannotScale']);
});

it.each([
  [[DAY, DAY], 'is already the name of an earlier rule'],
  [[{ ...DAY, timeZone: 'Mars/Olympus' }], 'is not a time zone'],
  [[{ ...DAY, targetReplicas: -1 }], 'targetReplicas'],
  [[{ ...DAY, targetMinReplicas: 1 }], 'This field scales a FederatedHPA'],
])('refuses the rules %j', async (rules, message) => {
  await expect(new RolloutFleet().commit(scaler(rules))).rejects.toThrow(message);
});
