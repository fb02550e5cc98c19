import { expect, it } from 'vitest';
import { PushedShares } from '../../src/agent/handlers/jobs/pushed-shares.js';
import { StatusPublisher } from '../../src/agent/report/publisher.js';
import { systemClock } from '../../src/runtime/clock.js';
import { HISTORY_LIMIT } from '../../src/state/commits.js';
import { statusRef, workRef } from '../../src/state/refs.js';
import { HubRig, basics } from './rig.js';

/** Makes a branch one commit short of its limit, and gives its length after each of three changes. */
async function lengthsAtLimit(rig, ref, change) {
  const message = (await rig.git('log', '-1', '--format=%B', ref)).replace(/Depth: \d+/, `Depth: ${HISTORY_LIMIT - 1}`);
  await rig.git('update-ref', ref, await rig.git('commit-tree', `${ref}^{tree}`, '-m', message));
  const lengths = [];
  for (const value of ['two', 'three', 'four']) {
    await change(value);
    lengths.push(Number(await rig.git('rev-list', '--count', ref)));
  }
  await rig.git('gc', '--quiet', '--prune=now');
  await rig.git('fsck', '--strict');
  return lengths;
}

it('starts a work branch again at its limit', async () => {
  const rig = await HubRig.published();
  const hub = rig.hub();
  const change = (value) => rig.commit(basics(value)).then(() => hub.step());
  expect(await lengthsAtLimit(rig, workRef('a'), change)).toEqual([2, 1, 2]);
  expect(await rig.value('a')).toBe('four');
});

it('starts a status branch again at its limit, also across restarts of the agent', async () => {
  const rig = await HubRig.published();
  const { stamp } = await rig.work('a');
  const report = (agentVersion) =>
    new StatusPublisher(
      { remote: rig.remote, cluster: 'a', clock: systemClock },
      new PushedShares(() => undefined),
      () => undefined,
    ).report(
      { cluster: 'a', agentVersion, accepted: stamp, status: {}, works: new Map(), deletions: [] },
      undefined,
      new AbortController().signal,
    );
  await report('one');
  expect(await lengthsAtLimit(rig, statusRef('a'), report)).toEqual([2, 1, 2]);
  const hub = rig.hub();
  await hub.step();
  expect(hub.view.reports.get('a').agentVersion).toBe('four');
});
