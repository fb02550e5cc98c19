import { expect, it } from 'vitest';
import { keyOfManifest } from '../../../../src/api/kubernetes/identity.js';
import { recoverLedger } from '../../../../src/decide/recover/recovery.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { cluster, job, on, policy } from '../../../support/manifests.js';

it('Force repeats only what was not reported of a share that a recovery calls Lost', async () => {
  const clusters = [cluster('a'), cluster('b')];
  const task = job('j', { completions: 4, metadata: { annotations: { 'gitmada.io/job-handover': 'Force' } } });
  const fleet = await JobFleet.of(clusters);
  await fleet.commit(clusters, task, policy('p', undefined, on('a')));
  fleet.reportShares('a', 'j', 'Claimed', { succeeded: 3 });
  fleet.report('a');
  fleet.report('b');

  const { work } = fleet.binding('j', 'Job').released[0];
  const branch = (name, works, behind) => {
    const { accepted } = fleet.reports.get(name);
    return { stamp: { ...accepted, sequence: accepted.sequence - behind }, settings: { heartbeatSeconds: 10 }, works };
  };
  // The branch of b is older than its report, so a's may be from a backup too.
  const branches = new Map([
    ['a', branch('a', new Map([[keyOfManifest(work.work.manifest), work]]), 0)],
    ['b', branch('b', new Map(), 1)],
  ]);
  fleet.ledger = recoverLedger({ ...fleet, ...fleet.loaded, stale: undefined, branches });
  fleet.decide();
  fleet.report('a');
  fleet.decide();
  expect(fleet.shares('j')).toEqual(['a 4×1 Forced', 'a 1×1 Published']);
});
