import { expect, it } from 'vitest';
import { generateSigningKey } from '../../src/crypto/ssh-keys.js';
import { WORK_REFS } from '../../src/state/refs.js';
import { cluster } from '../support/manifests.js';
import { HubRig, basics } from './rig.js';

const keyed = cluster('c', { annotations: { 'gitmada.io/agent-keys': generateSigningKey('c').publicKey } });

it.each([
  ['an edit', basics('two')],
  ['a join', [...basics(), keyed]],
])('a running hub decides on %s from one listing of the fleet, and names no work commit as a have', async (_, next) => {
  const rig = await HubRig.create();
  const [listings, haves] = [[], []];
  const hub = rig.hub({
    usesGit: 'always',
    around: {
      listRefs: (proceed, names) => (names.includes(WORK_REFS) && listings.push(names), proceed()),
      fetch: (proceed, _, request) => (haves.push(...request.haves), proceed()),
    },
  });
  for (const value of ['zero', 'one']) {
    await rig.commit(basics(value));
    await hub.step();
  }
  const earlier = rig.store.readCommit((await rig.work('a')).commit).parents[0];
  const commit = await rig.commit(next);
  listings.length = haves.length = 0;
  await hub.step();
  expect((await rig.ledger()).source.commit).toBe(commit);
  expect(listings).toHaveLength(1);
  expect(haves).not.toContain(earlier);
});
