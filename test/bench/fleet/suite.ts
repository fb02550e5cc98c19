import assert from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { type Row, type Setting, seriesOf } from '../results.js';
import { checkWorkBranches } from './checks.js';
import { startHub } from './daemon.js';
import { published, streamOf, timeFastImport } from './fast-import.js';
import { pushReports } from './reports.js';
import { Rig, git, timeGitmada } from './rig.js';
import { fleetSource, resource, resourceFile, site, upTo } from './source.js';

/** The indexes of two Deployments: one that is the same on every cluster, and one that is overridden. */
const [SHARED, OVERRIDDEN] = [10, 5];

/** The hub on a thousand clusters with a thousand resources each. */
export async function measure({ runs, scale, dir, progress }: Setting): Promise<Row[]> {
  const resources = Math.max(20, Math.round(1000 * scale));
  const { sites, files } = fleetSource({ clusters: Math.max(2, Math.round(1000 * scale)), resources });
  const fleet = { clusters: sites.map(({ name }) => name), resources, revisions: new Map() };
  const rig = await Rig.start(dir, files);
  try {
    const { repository, cold, native } = await coldStarts(rig, fleet, runs, progress);
    const coldTime = seriesOf('cold hub', 's', cold, ({ seconds }) => seconds);
    progress('writing reports');
    await pushReports(repository, sites);
    await rig.coldHub(repository);
    // Pack the repository, as a git host does from time to time.
    await git(repository.path, ['gc', '--quiet']);
    progress('plan and status');
    const readers = await coldReaders(rig, repository, fleet, runs);
    progress('changes');
    const { steps, megabytes } = await changes(rig, repository, fleet, sites, runs);
    return [
      {
        work: 'Cold hub',
        ours: { ...coldTime, name: 'gitmada' },
        peer: { name: 'fast-import and push', unit: 's', values: native },
        atMost: 3,
      },
      ...['read', 'decide', 'publish'].map((phase) => ({
        work: `… of which ${phase}`,
        ours: seriesOf('gitmada', 's', cold, ({ phases }) => phases[`${phase}Ms`] / 1000),
      })),
      { work: 'Cold hub, peak memory', ours: seriesOf('gitmada', 'MB', cold, (run) => run.megabytes), atMost: 1000 },
      ...Object.entries(steps).flatMap(([change, times]) => [
        {
          work: `${change}: read and decided`,
          ours: seriesOf('gitmada', 's', times, ({ readMs, decideMs }) => (readMs + decideMs) / 1000),
          peer: coldTime,
          atMost: 0.05,
        },
        ...['decide', 'publish'].map((phase) => ({
          work: phase === 'decide' ? '… of which decide' : '… then published',
          ours: seriesOf('gitmada', 's', times, (time) => time[`${phase}Ms`] / 1000),
        })),
      ]),
      { work: 'Running hub with all reports, peak memory', ours: { name: 'gitmada', unit: 'MB', values: [megabytes] } },
      ...Object.entries(readers).map(([command, values]) => ({
        work: `\`${command}\`, cold`,
        ours: { name: 'gitmada', unit: 's', values },
        peer: coldTime,
        atMost: 1,
      })),
    ];
  } finally {
    await rig.server.stop();
  }
}

async function coldStarts(rig, fleet, runs, progress) {
  const [cold, native] = [[], []];
  let repository, peer;
  for (const run of upTo(runs)) {
    progress(`cold hub, run ${run + 1}`);
    if (repository) await rm(repository.path, { recursive: true });
    repository = await rig.repository();
    cold.push(await rig.coldHub(repository));
    await checkWorkBranches(rig, repository, fleet);
    peer ??= await published(repository).then((all) => ({ stream: streamOf(all), trees: all.trees }));
    native.push(await timeFastImport(rig, peer.stream, peer.trees));
  }
  await git(repository.path, ['fsck', '--strict']);
  return { repository, cold, native };
}

async function coldReaders(rig, { url }, { clusters, resources }, runs) {
  const [path, edited] = resourceFile(SHARED, 1000);
  rig.save(`clone/${path}`, edited);
  const times = { plan: [], status: [] };
  for (let run = 0; run < runs; run++) {
    const plan = await timeGitmada(['plan', rig.clone, '--repo', url, '-o', 'json']);
    assert.deepEqual(
      JSON.parse(plan.stdout).works.map((work) => [work.resource.name, work.action, work.clusters]),
      [[resource(SHARED).metadata.name, 'update', clusters]],
    );
    const status = await timeGitmada(['status', '--repo', url, '-o', 'json']);
    assert.deepEqual(
      JSON.parse(status.stdout).clusters.map(({ name, healthy }) => [name, healthy]),
      clusters.map((name) => [name, resources]),
    );
    times.plan.push(plan.seconds);
    times.status.push(status.seconds);
  }
  await git(rig.clone, ['checkout', '--quiet', '.']);
  return times;
}

async function changes(rig, repository, fleet, sites, runs) {
  const hub = await startHub(rig, repository);
  const steps = {};
  let trees = [];
  const record = async (change) => {
    (steps[change] ??= []).push(await hub.step());
    trees = await checkWorkBranches(rig, repository, fleet, change.endsWith('edited') ? trees : []);
  };
  const push = (file) => rig.commit([file]).then(() => rig.push(repository));
  try {
    await hub.started();
    for (const run of upTo(runs)) {
      await pushReports(repository, [sites[run % sites.length]], { unhealthy: resource(SHARED) });
      await record('One report changed');
      const unhealthy = Math.min(run + 1, sites.length);
      assert.match(await hub.metrics(), new RegExp(`hub_placements\\{state="Unhealthy".*\\} ${unhealthy}\n`));
    }
    for (const run of upTo(runs)) {
      for (const [index, change] of [
        [SHARED, 'One resource edited'],
        [OVERRIDDEN, 'One overridden resource edited'],
      ]) {
        fleet.revisions.set(index, run + 1);
        await push(resourceFile(index, run + 1));
        await record(change);
      }
      const joining = site(fleet.clusters.length);
      fleet.clusters.push(joining.name);
      await push(joining.file);
      await record('One cluster joined');
    }
    return { steps, megabytes: await hub.peakMegabytes() };
  } finally {
    await hub.stop();
  }
}
