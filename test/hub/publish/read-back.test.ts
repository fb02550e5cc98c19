import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { writeLedgerTree } from '../../../src/state/ledger-branch.js';
import { findUnreadable } from '../../../src/state/ledger-check.js';
import { LEDGER_REF } from '../../../src/state/refs.js';
import { readFleet } from '../../../src/status/read/read-fleet.js';
import { InMemoryFleet } from '../../support/in-memory-fleet.js';
import { configMap, yamlOf } from '../../support/manifests.js';
import { HubRig, basics } from '../rig.js';

vi.mock('../../../src/state/ledger-check.js', { spy: true });
const real = await vi.importActual<any>('../../../src/state/ledger-check.js');

function limitLedgerTo(bytes) {
  vi.mocked(findUnreadable).mockImplementation((store, tree, previous) =>
    real.findUnreadable(store, tree, previous, bytes),
  );
  onTestFinished(() => void vi.mocked(findUnreadable).mockReset());
}

const large = configMap('large', { text: 'x'.repeat(200_000) });

describe('a ledger that could not be read back', () => {
  it('is not pushed: its commit is refused, and the next one is taken', async () => {
    const rig = await HubRig.published();
    limitLedgerTo(100_000);
    const hub = rig.hub();
    const commit = await rig.commit([basics('two'), large]);
    const { diagnostics } = await hub.step();
    expect(diagnostics.map(({ code }) => code)).toEqual(['LedgerUnreadable', 'SourceRefused']);
    expect(diagnostics[0].message).toMatch(/largest parts are (source|works)/);
    expect((await rig.ledger()).refused).toMatchObject({ commit, diagnostics: [{ code: 'LedgerUnreadable' }] });
    expect(await rig.value('a')).toBe('one');

    const refusing = await rig.tip(LEDGER_REF);
    await rig.hub().step();
    expect(await rig.tip(LEDGER_REF), 'a second hub agrees').toBe(refusing);

    await rig.commit(basics('three'));
    expect((await hub.step()).diagnostics).toEqual([]);
    expect(await rig.value('a')).toBe('three');
  });

  it('is not pushed as the first one either', async () => {
    const rig = await HubRig.create();
    limitLedgerTo(100_000);
    await rig.commit([basics(), large]);
    await expect(rig.hub().step()).rejects.toThrow(/could not be read back.*Nothing was changed/);
    expect(await rig.tip(LEDGER_REF)).toBeUndefined();
  });

  it('is not one that was over the limit before and has hardly grown', async () => {
    const rig = await HubRig.create();
    await rig.commit([basics(), large]);
    await rig.hub().step();
    limitLedgerTo(100_000);
    await rig.commit([basics('two'), large]);
    expect((await rig.hub().step()).diagnostics).toEqual([]);
    expect(await rig.value('a')).toBe('two');
  });

  it('is one with a changed record that its schema refuses', async () => {
    const fleet = new InMemoryFleet();
    const { ledger } = await fleet.commit(basics());
    const [[key, binding]] = ledger.bindings;
    const broken = {
      ...ledger,
      bindings: new Map([[key, { ...binding, schedule: { ...binding.schedule, replicas: NaN } }]]),
    };
    const store = new ObjectStore();
    const [good, bad] = [ledger, broken].map((each) => writeLedgerTree(store, each));
    expect(real.findUnreadable(store, good, undefined)).toBeUndefined();
    expect(real.findUnreadable(store, bad, good)).toMatch(/app\.json is malformed at "schedule.replicas"/);
  });
});

describe("the ledger's copy of the source", () => {
  const stored = async (rig) =>
    (await rig.git('ls-tree', '-r', '--name-only', `${LEDGER_REF}:source`)).trim().split('\n');
  const files = {
    'all.yaml': yamlOf(basics()),
    '.gitmadaignore': 'images/\n',
    'images/disk.yaml': 'ignored',
    'README.md': 'not a manifest',
    '.github/ci.yaml': 'hidden',
  };

  it('has only the files that are read, and status needs no others', async () => {
    const rig = await HubRig.create();
    await rig.forceFiles('refs/heads/main', files);
    const hub = rig.hub();
    await hub.step();
    expect(await stored(rig)).toEqual(['.gitmadaignore', 'all.yaml']);
    expect([...(await readFleet(new FleetReader(rig.remote))).source.templates.keys()]).toEqual([
      '/ConfigMap/default/app',
    ]);

    const decided = await rig.tip(LEDGER_REF);
    await hub.step();
    await rig.hub().step();
    expect(await rig.tip(LEDGER_REF)).toBe(decided);
  });

  it('keeps a folder that the Fleet names, though nothing in it is read', async () => {
    const rig = await HubRig.create();
    const fleet = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' } };
    const text = yamlOf({ ...fleet, spec: { sources: [{ path: 'teams/new' }] } });
    await rig.forceFiles('refs/heads/main', { ...files, 'fleet.yaml': text, 'teams/new/README.md': 'soon' });
    await rig.hub().step();
    expect(await stored(rig)).toContain('teams/new/.gitkeep');

    await rig.commit('kind: ConfigMap\napiVersion: v1\n');
    const { diagnostics } = await rig.hub().step();
    expect(diagnostics.at(-1).message).toContain('The fleet stays on');
  });
});
