import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { GitError } from '../../../src/git/errors.js';
import { Pusher } from '../../../src/hub/publish/pusher.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { WORK_REFS, workRef } from '../../../src/state/refs.js';
import { commitFiles } from '../../git/fixtures.js';
import { HubRig } from '../rig.js';

/** Pushes 20 work branches to a host that declines any push with a ref that matches. */
async function pushPast(pattern) {
  const rig = await HubRig.create();
  mkdirSync(join(rig.path, 'hooks'));
  const hook = `#!/bin/sh\necho >> pushes\ntest -z "$(grep -E '${pattern}')"\n`;
  writeFileSync(join(rig.path, 'hooks', 'pre-receive'), hook, { mode: 0o755 });
  const to = commitFiles(rig.store, { file: 'text' });
  const updates = Array.from({ length: 20 }, (_, n) => ({ ref: workRef(`c${n}`), from: undefined, to }));
  const { refused } = await new Pusher(rig.remote, systemClock).push({ store: rig.store, updates });
  return {
    refused: [...refused].map((refusal) => /work\/(\w+),.*pre-receive/.exec(refusal.join())[1]),
    landed: (await rig.remote.listRefs([WORK_REFS])).size,
    pushes: readFileSync(join(rig.path, 'pushes')).length,
  };
}

it('singles out the refs for which a hook declines a whole push, and lands the others', async () => {
  expect(await pushPast('/c(3|17)$')).toMatchObject({ refused: ['c3', 'c17'], landed: 18 });
});

it('gives up splitting for a host that declines everything, and names each ref once', async () => {
  const { refused, landed, pushes } = await pushPast('.');
  expect(refused.length).toBe(20);
  expect(new Set(refused).size).toBe(20);
  expect(landed).toBe(0);
  expect(pushes).toBe(7);
});

const tooLarge = () => Promise.reject(new GitError('TooLarge', 'HTTP 413.'));
const forbidden = () => Promise.reject(new GitError('Unauthorized', 'HTTP 403.'));
const declined = (updates) => new Map(updates.map(({ ref }) => [ref, { ok: false, reason: 'too many refs' }]));

it.each([
  ['a forge that takes 200 ms for each ref', 200, undefined, [50, 50, 50, 50, 50, 50]],
  ['a host that takes 40 ms', 40, undefined, [50, 125, 125]],
  ['a quick host', 1, undefined, [50, 250]],
  ['a host that limits the bytes of a push', 1, tooLarge, [50, 250, 50, 50, 50, 50, 50]],
  ['a host that limits its refs', 1, declined, [50, 250, 50, 50, 50, 50, 50]],
  ['a host that says so with an HTTP error', 1, forbidden, [50, 250, 50, 50, 50, 50, 50]],
])('sizes its pushes for %s', async (_, msPerRef, overLimit, expected) => {
  const sizes = [];
  let elapsed = 0;
  const push = async (store, { updates }) => {
    sizes.push(updates.length);
    elapsed += msPerRef * updates.length;
    if (overLimit && updates.length > 100) return overLimit(updates);
    return new Map(updates.map(({ ref }) => [ref, { ok: true }]));
  };
  const updates = Array.from({ length: 300 }, (_, n) => ({ ref: workRef(`c${n}`) }));
  const { refused } = await new Pusher({ push }, { elapsed: () => elapsed }).push({ updates });
  expect({ sizes, refusals: [...refused] }).toEqual({ sizes: expected, refusals: [] });
});

/** A host that declines every push that `isDeclined`, and a function that pushes what has not landed yet. */
function decliningHost(count, isDeclined) {
  const sizes = [];
  const push = async (store, { updates }) => {
    sizes.push(updates.length);
    return isDeclined(updates) ? declined(updates) : new Map(updates.map(({ ref }) => [ref, { ok: true }]));
  };
  const pusher = new Pusher({ push }, { elapsed: () => 0 });
  let updates = Array.from({ length: count }, (_, n) => ({ ref: workRef(`c${n}`), n }));
  const pushRest = async () => {
    const { refused } = await pusher.push({ updates });
    return (updates = updates.filter(({ ref }) => refused.has(ref))).length;
  };
  return { sizes, pushRest };
}

it.each([1, 2, 5])('lands 1,000 refs under a cap of %i with few refused pushes', async (cap) => {
  const { sizes, pushRest } = decliningHost(1000, (updates) => updates.length > cap);
  expect(await pushRest()).toBe(0);
  expect(sizes.filter((size) => size > cap).length / sizes.length).toBeLessThan(0.1);
});

it('reaches the refs behind a long run of protected ones', async () => {
  const { pushRest } = decliningHost(60, (updates) => updates.some(({ n }) => n < 25));
  for (let call = 0; call < 3; call++) await pushRest();
  expect(await pushRest()).toBe(25);
});
