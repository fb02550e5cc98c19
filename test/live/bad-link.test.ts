import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { keyOfManifest } from '../../src/api/kubernetes/identity.js';
import { openRemote } from '../../src/git/open.js';
import { startGitServer } from '../../src/sandbox/git-server.js';
import { git, noise } from '../git/fixtures.js';
import { badLink } from '../git/links.js';
import { until, useCluster } from './agent-rig.js';

const newRig = useCluster();

it('an agent converges at 64 kbit/s through cuts and stalls, lives through an outage, and reports after it', async () => {
  const rig = newRig('bad-link');
  const server = await startGitServer({ root: rig.dir });
  onTestFinished(() => server.stop());
  const settings = { bitsPerSecond: 64_000, bytesPerConnection: 12_000, faults: ['cut', 'stall', 'cut'] };
  const link = await badLink(server.port, settings);
  const start = async () => {
    const remote = openRemote(`http://127.0.0.1:${link.port}/repo.git`, { stallTimeoutMs: 2000 });
    return rig.start({ remote, localState: await rig.stateDir(), intervalMs: 300 });
  };
  const maps = Array.from({ length: 24 }, (_, n) => rig.configMap(`map-${n}`, { a: noise(`${n}`, 1500) }));
  const [drifting, held, dropped] = maps;
  const dataOf = async (map: any) => (await rig.get(map))?.data;

  // The Works are four times the size that one connection carries before the link breaks it.
  await rig.publish(maps);
  const first = await start();
  await until(async () => {
    const { works } = await rig.report();
    expect(maps.filter((map) => !works.get(keyOfManifest(map))?.applied)).toEqual([]);
  });
  expect(link.breaks).toBeGreaterThan(2);

  link.isDown = true;
  link.cut();
  await first.stop();
  const state = join(rig.dir, 'state');
  writeFileSync(join(state, 'edge.pack.crashed.tmp'), 'half a pack');
  await rig.patch(held, { metadata: { annotations: { 'gitmada.io/hold': 'incident' } }, data: { a: 'by hand' } });
  await rig.delete(drifting);
  await start();
  await until(async () => expect(await dataOf(drifting)).toEqual(drifting.data));
  await rig.patch(drifting, { data: { a: 'drift' } });
  await until(async () => expect(await dataOf(drifting)).toEqual(drifting.data));
  expect(await dataOf(held)).toEqual({ a: 'by hand' });
  expect(await rig.reportOn(held)).toMatchObject({ applied: true });

  link.isDown = false;
  await until(async () => expect(await rig.reportOn(held)).toMatchObject({ reason: 'Held' }));
  await rig.publish(maps.filter((map) => map !== dropped));
  await until(async () => expect(await rig.get(dropped)).toBeUndefined());
  await until(async () => expect(await rig.reportOn(dropped)).toBeUndefined());

  link.isDown = true;
  link.cut();
  await rig.patch(held, { metadata: { annotations: { 'gitmada.io/hold': null } } });
  await until(async () => expect(await dataOf(held)).toEqual(held.data));

  await rig.stopAll();
  await server.stop();
  expect(readdirSync(state).sort()).toEqual(['edge.pack']);
  expect(statSync(join(state, 'edge.pack')).size).toBeLessThan(60_000);
  expect(readdirSync(rig.repo, { recursive: true }).filter((name) => /\.lock$|tmp_/.test(`${name}`))).toEqual([]);
  await git(rig.repo, 'fsck', '--strict');
});
