import { createRequire } from 'node:module';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { FleetContext } from '../../../src/fleet/load-context.js';
import { makePlan } from '../../../src/review/plan/plan.js';
import { usePrograms } from '../../source/programs.js';
import { releasedScript } from '../../support/released.js';
import { withDirectReads } from '../bare-repository.js';
import { ChartFleet, configMapOf, jobOf, statusOf, when } from './fleet.js';

let ReleasedHub;
beforeAll(async () => {
  // With `require`, Node loads the built program itself, and the test runner does not transform it.
  ReleasedHub = createRequire(import.meta.url)(join(await releasedScript(), '../../hub/hub.js')).Hub;
}, 600_000);
// This comes second, because it points gitmada's cache folder, which holds the released program, at an empty one.
const programs = usePrograms();

const VERSION = '{{ .Values.version }}';
const EVENT = '{{ ternary "upgrade" "install" .Release.IsUpgrade }}';
const MINOR = '{{ .Capabilities.KubeVersion.Minor }}';
const HOOK_AND_JOB = (tag) => jobOf('setup', `setup:${tag}`, 'pre-install,pre-upgrade') + jobOf('seed', `seed:${tag}`);

async function runByReleasedHub(template, statuses) {
  const fleet = (await ChartFleet.start(programs, statuses, template)).restart({ Class: ReleasedHub });
  expect(await fleet.release({ version: 1 })).toEqual(['a seed', 'a setup', 'b seed', 'b setup']);
  return fleet;
}

async function plannedDiffs({ rig }) {
  const reader = new FleetReader(withDirectReads(rig.remote));
  const state = await reader.read(['refs/heads/main']);
  const loaded = ({ pinned, diagnostics }) => ({ usable: pinned, diagnostics });
  const current = loaded(await reader.source(state.ledger.source));
  const proposed = loaded(await reader.sourceAt(state.ledger.source.commit, '.', new FleetContext(state, rig.time)));
  return JSON.stringify(makePlan({ state, current, proposed, now: rig.time }).diffs);
}

it('takes over a chart with IsUpgrade branches without changing a Work, and upgrades it at its next change', async () => {
  const migration = when('.Release.IsUpgrade', jobOf('migrate', 'migrate', 'pre-upgrade'));
  const template = configMapOf('app', `${VERSION} ${EVENT}`) + HOOK_AND_JOB(EVENT) + migration;
  const fleet = await runByReleasedHub(template, { a: statusOf(27), b: statusOf(30) });
  expect(await fleet.release({ version: 2 })).toEqual(['a setup', 'b setup']);
  const before = [await fleet.manifests('a'), await fleet.manifests('b')];
  expect(await plannedDiffs(fleet)).toBe('[]');

  expect(await fleet.restart().settle()).toEqual([]);
  expect([await fleet.manifests('a'), await fleet.manifests('b')]).toEqual(before);
  expect(await fleet.release({ version: 3 })).toEqual(['a migrate', 'a setup', 'b migrate', 'b setup']);
  expect(await fleet.objects()).toEqual({ a: 'app=3 upgrade', b: 'app=3 upgrade' });
});

it('plans what real capabilities change, and then changes only that, with no hook or Job', async () => {
  const fleet = await runByReleasedHub(configMapOf('app', MINOR) + HOOK_AND_JOB(MINOR), {
    a: statusOf(27),
    b: statusOf(30),
  });
  const { b } = await fleet.objects();
  fleet.statuses.b = {};
  await fleet.settle();
  expect(await plannedDiffs(fleet)).toContain('27');

  expect(await fleet.restart().settle()).toEqual([]);
  expect(await fleet.objects()).toEqual({ a: 'app=27', b });
  fleet.statuses.b = statusOf(30);
  expect(await fleet.settle()).toEqual([]);
  expect([await fleet.objects(), await fleet.waits()]).toEqual([{ a: 'app=27', b: 'app=30' }, []]);
});

it('upgrades a Chart that a commit has changed while no hub ran', async () => {
  const fleet = await runByReleasedHub(configMapOf('app', `${VERSION} ${EVENT}`) + HOOK_AND_JOB(1), {
    a: statusOf(30),
    b: statusOf(30),
  });
  const valuesByCluster = [{ targetCluster: { clusterNames: ['b'] }, values: { version: 2 } }];
  expect(await fleet.restart().release({ version: 1 }, { spec: { valuesByCluster } })).toEqual(['b setup']);
  expect(await fleet.objects()).toEqual({ a: 'app=1 install', b: 'app=2 upgrade' });
});
