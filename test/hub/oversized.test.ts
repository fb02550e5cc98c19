// The limits of a fetch are lowered a thousandfold, so that these cases take kilobytes.
import { describe, expect, it, onTestFinished } from 'vitest';
import { FleetReader } from '../../src/fleet/fleet-reader.js';
import { LIMITS } from '../../src/git/limits.js';
import { ObjectStore } from '../../src/git/object-store.js';
import { openRemote } from '../../src/git/open.js';
import { startGitServer } from '../../src/sandbox/git-server.js';
import { MAX_FETCHED_BYTES } from '../../src/source/files/size-limits.js';
import { writeLedger } from '../../src/state/ledger-branch.js';
import { LEDGER_REF } from '../../src/state/refs.js';
import { readFleet } from '../../src/status/read/read-fleet.js';
import { commitFiles, noise, temporaryFolder } from '../git/fixtures.js';
import { overridePolicy } from '../review/plan-rig.js';
import { cluster, configMap, yamlOf } from '../support/manifests.js';
import { HubRig, basics } from './rig.js';

const KIB = 1024;
const scratch = temporaryFolder();

function lowerLimits(more = {}) {
  const [real, realTotal] = [{ ...LIMITS }, { ...MAX_FETCHED_BYTES }];
  Object.assign(MAX_FETCHED_BYTES, { total: 1024 * KIB });
  Object.assign(LIMITS, { responseBytes: 512 * KIB, unpackedBytes: 1024 * KIB, ...more });
  onTestFinished(() => void [Object.assign(LIMITS, real), Object.assign(MAX_FETCHED_BYTES, realTotal)]);
}

const ignored = (count) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, at) => [`f${at}.bin`, noise(`f${at}`, 210 * KIB).slice(0, 210 * KIB)]),
  );
const withIgnored = (value, count) => ({
  'all.yaml': yamlOf(basics(value)),
  '.gitmadaignore': '*.bin',
  ...ignored(count),
});
const hubOn = (rig, options = {}) => rig.hub({ usesGit: 'always', ...options });
const codesOf = ({ diagnostics }) => diagnostics.map(({ code }) => code);

describe('large ignored files', () => {
  it('are refused at the same size by a running hub and a restarted one, and removing them fixes it', async () => {
    const rig = await HubRig.published();
    lowerLimits();
    const hub = hubOn(rig);
    for (const count of [1, 2, 3, 4]) {
      await rig.forceFiles('refs/heads/main', withIgnored(`with ${count}`, count));
      expect(codesOf(await hub.step())).toEqual([]);
    }
    expect(codesOf(await hubOn(rig).step()), 'four take two answers').toEqual([]);

    await rig.forceFiles('refs/heads/main', withIgnored('with 5', 5));
    for (const each of [hub, hubOn(rig)]) {
      const { diagnostics } = await each.step();
      expect(codesOf({ diagnostics })).toEqual(['UnreadableTree', 'SourceRefused']);
      expect(diagnostics[0].message).toMatch(/files come to more than 1 MiB.*ignored files too/);
    }
    expect(await rig.value('a')).toBe('with 4');

    await rig.commit(basics('removed'));
    expect(codesOf(await hubOn(rig).step())).toEqual([]);
    expect(await rig.value('a')).toBe('removed');
  });

  it('come in several answers over HTTP too', async () => {
    const server = await startGitServer({ root: scratch });
    onTestFinished(() => server.stop());
    const remote = openRemote((await server.createRepository('large')).url);
    const store = new ObjectStore();
    const commit = commitFiles(store, ignored(4));
    await remote.push(store, { updates: [{ ref: 'refs/heads/main', from: undefined, to: commit }] });
    lowerLimits();
    const fetched = new ObjectStore();
    await remote.fetch(fetched, { wants: [commit], haves: [] });
    expect(fetched.hasWholeCommit(commit)).toBe(true);
  });
});

describe('a ledger that was stored past the limits of a fetch', () => {
  it('by its ignored files is read, and replaced with one that fits', async () => {
    const rig = await HubRig.published();
    const commit = await rig.forceFiles('refs/heads/main', withIgnored('one', 6));
    const previous = await rig.tip(LEDGER_REF);
    await rig.remote.fetch(rig.store, { wants: [previous], haves: [] });
    const ledger = await rig.ledger();
    const source = { commit, tree: rig.store.readCommit(commit).tree };
    await rig.force(
      LEDGER_REF,
      writeLedger(rig.store, { ...ledger, sequence: 2, source }, { previous, now: rig.time }),
    );

    const { fleetId, epoch } = ledger;
    lowerLimits();
    expect((await readFleet(new FleetReader(rig.remote))).fleet.ledger.fleetId).toBe(fleetId);
    expect((await hubOn(rig).step()).diagnostics.map(({ message }) => message).join()).not.toContain(
      'Nothing is decided',
    );
    await rig.commit(basics('fixed'));
    expect(codesOf(await hubOn(rig).step())).not.toContain('SourceRefused');
    expect(await rig.value('a')).toBe('fixed');
    expect(await rig.ledger()).toMatchObject({ fleetId, epoch });
    // The ledger is within the limits of a fetch again.
    await rig.remote.fetch(new ObjectStore(), { wants: [await rig.tip(LEDGER_REF)], haves: [] });
  });

  it('by its Works is read, and replaced with one that fits', async () => {
    const rig = await HubRig.create();
    const clusters = Array.from({ length: 10 }, (_, at) => cluster(`c${at}`));
    const overriders = { labelsOverrider: [{ operator: 'add', value: { site: '${cluster.name}' } }] };
    const override = overridePolicy('site', [{ overriders }], { annotations: { 'gitmada.io/substitute': 'true' } });
    await rig.commit([basics(), clusters, configMap('large', { text: 'x'.repeat(200 * KIB) }), override]);
    await hubOn(rig).step();
    lowerLimits();
    await rig.commit([basics('fixed'), clusters, configMap('large', { text: 'x'.repeat(200 * KIB) })]);
    expect(codesOf(await hubOn(rig).step())).toEqual([]);
    expect(await rig.value('c3')).toBe('fixed');
    await rig.remote.fetch(new ObjectStore(), { wants: [await rig.tip(LEDGER_REF)], haves: [] });
  });

  it('and cannot be fetched at all stops the hub, which --recover then rebuilds', async () => {
    const rig = await HubRig.published();
    await rig.forceFiles(LEDGER_REF, { 'huge.bin': noise('huge', 300 * KIB) });
    lowerLimits({ objectBytes: 256 * KIB });
    await expect(hubOn(rig).step()).rejects.toThrow(/The ledger cannot be read.*--recover/);
    await hubOn(rig, { recover: true }).step();
    expect(await rig.ledger()).toMatchObject({ epoch: 2 });
  });
});
