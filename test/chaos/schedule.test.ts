import { expect, it } from 'vitest';
import { GATEWAY_FAULTS } from './gateway-faults.js';
import { Schedule, VICTIMS } from './schedule.js';

function stepsOf(seed, count, options = {}) {
  const steps = new Schedule(seed, options).steps();
  return Array.from({ length: count }, () => steps.next().value);
}

it('gives the same steps for a seed, and others for another', () => {
  expect(stepsOf(1, 500)).toEqual(stepsOf(1, 500));
  expect(stepsOf(1, 10)).not.toEqual(stepsOf(2, 10));
});

it.each([1, 2, 3])('soon has every fault of a gateway, if there is one, with seed %i', (seed) => {
  const faultsOf = (options) => new Set(stepsOf(seed, 25, options).flatMap(({ fault }) => fault ?? []));
  expect(faultsOf({ gateway: true })).toEqual(new Set(Object.keys(GATEWAY_FAULTS)));
  expect(faultsOf({}).size).toBe(0);
});

it.each([1, 2, 3])('soon aims at every victim in a rollout and in a handover, with seed %i', (seed) => {
  for (const moment of ['rollout', 'handover']) {
    const kills = stepsOf(seed, 35).flatMap(({ until, kills }) => (until === moment ? kills : []));
    expect(new Set(kills.map(({ victim }) => victim))).toEqual(new Set(VICTIMS));
  }
});
