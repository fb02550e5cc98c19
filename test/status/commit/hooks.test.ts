import { expect, test } from 'vitest';
import { CHART_YAML, chartOf, usePrograms } from '../../source/programs.js';
import { cluster, configMap, job, policy, yamlOf } from '../../support/manifests.js';
import { CommitFleet } from './rig.js';

usePrograms();

const hook = (name, key, event) => job(name, { metadata: { annotations: { [key]: event } } });

function finish(fleet, name, state) {
  fleet.sync();
  fleet.reportShares(name, fleet.works(name).find(({ share }) => share?.phase === 'Open').share.job, state);
}

test('"wait" covers post-delete hooks', async () => {
  const hooks = [hook('drain', 'helm.sh/hook', 'pre-delete'), hook('wipe', 'helm.sh/hook', 'post-delete')];
  const files = { 'app/Chart.yaml': CHART_YAML, 'app/templates/all.yaml': yamlOf(configMap('app'), hooks) };
  const fleet = Object.assign(new CommitFleet(), { files });
  await fleet.push('first', [cluster('a'), chartOf('web', { path: 'app' }, { namespace: 'default' }), policy('all')]);
  fleet.sync();
  fleet.files = {};
  await fleet.push('remove', [cluster('a')]);
  const outcomes = () => [{}, { names: [{ word: 'chart', name: 'web' }] }].map((each) => fleet.wait(each).outcome);
  finish(fleet, 'a', 'Complete');
  // The agent has deleted the release, and the hub has yet to hear of it.
  fleet.report('a');
  expect(outcomes()).toEqual(['Waiting', 'Waiting']);
  finish(fleet, 'a', 'Failed');
  fleet.sync();
  expect(outcomes()).toEqual(['Failed', 'Failed']);
  await fleet.push('unrelated', [cluster('a'), configMap('other'), policy('all')]);
  fleet.sync();
  expect(fleet.verdict().state).toBe('Live');
});

test('a commit answers for the sync hooks that it starts later', async () => {
  const fleet = new CommitFleet();
  const smoke = hook('smoke', 'argocd.argoproj.io/hook', 'PostSync');
  const source = (version, dispatching = false) => [
    [cluster('a'), configMap('app', { version }), smoke],
    policy('all', undefined, {}, { suspension: { dispatching } }),
  ];
  await fleet.push('first', source('v1'));
  finish(fleet, 'a', 'Complete');
  await fleet.push('edit', source('v2', true));
  await fleet.push('resume', source('v2'));
  fleet.sync();
  expect(fleet.wait({}, 'edit').outcome).toBe('Waiting');
  finish(fleet, 'a', 'Failed');
  expect(fleet.wait({}, 'edit').outcome).toBe('Failed');
});
