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

test.each([configMap('app'), job('load')])('"wait" covers the post-delete hooks of a $kind', async (object) => {
  const hooks = [hook('drain', 'helm.sh/hook', 'pre-delete'), hook('wipe', 'helm.sh/hook', 'post-delete')];
  const files = { 'app/Chart.yaml': CHART_YAML, 'app/templates/all.yaml': yamlOf(object, hooks) };
  const fleet = Object.assign(new CommitFleet(), { files });
  await fleet.push('first', [cluster('a'), chartOf('web', { path: 'app' }, { namespace: 'default' }), policy('all')]);
  if (object.kind === 'Job') finish(fleet, 'a', 'Complete');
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

test('a commit answers for an upgrade hook that waits for its turn', async () => {
  const files = {
    'app/Chart.yaml': CHART_YAML,
    'app/templates/config.yaml': yamlOf(configMap('app', { version: 'v{{ .Values.version }}' })),
    'app/templates/hook.yaml': yamlOf(hook('migrate', 'helm.sh/hook', 'post-upgrade')),
  };
  const fleet = Object.assign(new CommitFleet(), { files });
  const chart = (version) => chartOf('web', { path: 'app', values: { version } }, { namespace: 'default' });
  await fleet.push('first', [cluster('a'), chart(1), policy('all')]);
  fleet.sync();
  await fleet.push('second', [cluster('a'), chart(2), policy('all')]);
  // The hub has yet to hear of this report.
  fleet.report('a');
  const outcomes = () => [{}, { names: [{ word: 'chart', name: 'web' }] }].map((each) => fleet.wait(each).outcome);
  expect([outcomes(), fleet.text()]).toEqual([['Waiting', 'Waiting'], expect.not.stringContaining('not changed')]);
  finish(fleet, 'a', 'Complete');
  fleet.sync();
  expect(outcomes()).toEqual(['Done', 'Done']);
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
