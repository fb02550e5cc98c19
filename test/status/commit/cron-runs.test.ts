import { expect, it } from 'vitest';
import { cronJob } from '../../support/cron-jobs.js';
import { cluster, clusterPolicy } from '../../support/manifests.js';
import { CommitFleet } from './rig.js';

const FAILED = { health: 'Healthy', reason: 'LastRunFailed', message: 'The last run failed. Too often.' };

function source(schedule: string, spec = {}) {
  const backup = cronJob('backup', { fleet: false, schedule });
  const policy = clusterPolicy('all', [backup]);
  return [cluster('a'), cluster('b'), backup, { ...policy, spec: { ...policy.spec, ...spec } }];
}

async function failing() {
  const fleet = new CommitFleet();
  await fleet.push('c1', source('0 1 * * *'));
  fleet.broken = { backup: FAILED };
  fleet.sync();
  return fleet;
}

it("a CronJob's failed run is a standing problem, even for the commit that changes the CronJob", async () => {
  const fleet = await failing();
  await fleet.push('c2', source('0 2 * * *'));
  expect(fleet.wait().outcome).toBe('Waiting');
  fleet.sync();
  expect(fleet.verdict().state).toBe('Live');
  for (const options of [{}, { all: true }])
    expect(fleet.wait(options)).toMatchObject({ outcome: 'Done', notes: [expect.stringContaining(FAILED.message)] });
  expect(fleet.text()).toMatch(/^Commit c2 is live, but the fleet has 1 standing problem/);
  expect(fleet.text()).toContain(`CronJob default/backup on a, b: ${FAILED.message}`);
});

it('a failed run does not hide that a change to its CronJob is held back', async () => {
  const fleet = await failing();
  await fleet.push('c2', source('0 2 * * *', { suspension: { dispatching: true } }));
  fleet.sync();
  expect(fleet.wait().outcome).toBe('Waiting');
});
