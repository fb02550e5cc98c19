import { expect, it } from 'vitest';
import { CapacityTracker } from '../../src/scheduler/capacity.js';
import { fleetOf } from './fleet.js';

const trackerOf = (resourceSummary, outstanding = []) =>
  new CapacityTracker(fleetOf({ a: { status: { resourceSummary } } }), () => outstanding);

const allocatable = { pods: '110', cpu: '8', memory: '16Gi' };

it.each([
  ['pods alone without requests', { allocatable }, undefined, 110],
  ['CPU in millicores', { allocatable }, { cpu: '300m' }, 26],
  ['memory in bytes', { allocatable }, { memory: '1G' }, 17],
  ['the scarcest resource', { allocatable }, { cpu: '100m', memory: '4Gi' }, 4],
  ['a request of zero as none', { allocatable }, { cpu: '0' }, 110],
  ['a resource that the cluster lacks as full', { allocatable }, { 'example.com/gpu': '1' }, 0],
  ['running and pending pods', { allocatable, allocated: { cpu: '3' }, allocating: { cpu: '1' } }, { cpu: '1' }, 4],
  ['an overcommitted cluster as full', { allocatable, allocated: { pods: '120' } }, undefined, 0],
  ['a cluster without a report as full', undefined, undefined, 0],
])('counts %s', (_, summary, request, expected) => {
  expect(trackerOf(summary).free('a', request)).toBe(expected);
});

it('subtracts the replicas of earlier decisions and of this one, once each', () => {
  const reservation = (cluster, replicas) => ({ cluster, replicas, request: { cpu: '1' } });
  const tracker = trackerOf({ allocatable }, [reservation('a', 2), reservation('gone', 5)]);
  expect(tracker.free('a', { cpu: '1' })).toBe(6);
  tracker.reserve(() => [reservation('a', 1)]);
  expect(tracker.free('a', { cpu: '1' })).toBe(5);
  expect(tracker.free('a', undefined)).toBe(107);
});
