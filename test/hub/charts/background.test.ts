import { expect, it } from 'vitest';
import { BackgroundWork } from '../../../src/hub/background-work.js';
import { BackgroundLoads } from '../../../src/hub/read/background-loads.js';

/** Loads that end when the test says so. A step's patience runs out at the event loop's next turn. */
function slowLoads() {
  const ends = new Map<string, () => void>();
  const rig = { begun: [] as string[], pins: 0, wakes: 0, done: new Set<string>() };
  const clock = { sleep: () => new Promise(setImmediate) };
  const loads = new BackgroundLoads<string>(new BackgroundWork(() => rig.wakes++), clock as any);
  const load = async (tip) => {
    rig.begun.push(tip);
    if (!rig.done.has(tip)) await new Promise<void>((resolve) => ends.set(tip, resolve));
    return tip;
  };
  const pin = () => (rig.pins++, () => void rig.pins--);
  return Object.assign(rig, {
    step: (tip, lineage = '', basis = '') => loads.next({ tip, lineage, basis, load, pin, take: () => undefined }),
    end: (tip) => (rig.done.add(tip), ends.get(tip)?.(), new Promise(setImmediate)),
  });
}

it('returns a quick load in the same step, and wakes the hub for a slow one', async () => {
  const rig = slowLoads();
  await rig.end('quick');
  expect([await rig.step('quick'), rig.wakes]).toEqual([{ result: 'quick', isFresh: true }, 0]);
  expect([await rig.step('slow'), await rig.step('slow')]).toEqual([undefined, undefined]);
  await rig.end('slow');
  expect([rig.wakes, await rig.step('slow')]).toEqual([1, { result: 'slow', isFresh: false }]);
  expect([rig.begun, rig.pins]).toEqual([['quick', 'slow'], 0]);
});

it('keeps taking commits from a stream that is faster than any load', async () => {
  const rig = slowLoads();
  const taken: string[] = [];
  for (let tip = 0; tip < 20; tip++) {
    await rig.end(String(tip - 4));
    const loaded = await rig.step(String(tip), taken.at(-1));
    if (loaded) taken.push(loaded.result);
  }
  expect(taken.length).toBeGreaterThan(2);
  expect(taken.map(Number)).toEqual(taken.map(Number).sort((a, b) => a - b));
});

it('lets a fix overtake a load that hangs, and then ignores that one', async () => {
  const rig = slowLoads();
  await rig.step('hangs');
  await rig.end('fix');
  expect(await rig.step('fix')).toMatchObject({ result: 'fix' });
  await rig.end('hangs');
  expect([await rig.step('next'), rig.pins]).toEqual([undefined, 1]);
});

it('repeats a load during which the Works have changed, even if the tip has moved on', async () => {
  const rig = slowLoads();
  await rig.step('a', '', 'before');
  await rig.end('a');
  expect([(await rig.step('b', '', 'after')).result, rig.begun]).toEqual(['a', ['a', 'a', 'b']]);
});
