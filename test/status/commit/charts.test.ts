import { expect, test } from 'vitest';
import { CHART_YAML, chartOf, usePrograms } from '../../source/programs.js';
import { cluster, configMap, job, policy, yamlOf } from '../../support/manifests.js';
import { CommitFleet, REJECTED } from './rig.js';

usePrograms();

test('a commit answers for the rest of a Chart that it changes, and for the hooks that run later', async () => {
  const verify = job('verify', { metadata: { annotations: { 'helm.sh/hook': 'post-upgrade' } } });
  const template = yamlOf(configMap('app', { version: '{{ .Values.version }}' }), configMap('fixed'), verify);
  const files = { 'app/Chart.yaml': CHART_YAML, 'app/templates/all.yaml': template };
  const fleet = Object.assign(new CommitFleet(), { files });
  const source = (version, ...more) => {
    const chart = chartOf('web', { path: 'app', values: { version } }, { namespace: 'default' });
    return [cluster('a'), chart, policy('all'), more];
  };
  await fleet.push('first', source('v1'));
  fleet.sync();
  await fleet.push('A', source('v2'));
  fleet.broken = { fixed: REJECTED };
  fleet.sync();
  expect(fleet.verdict()).toMatchObject({ state: 'Failed', reason: expect.stringContaining('default/fixed') });

  // The hook is released by the same decision as an unrelated commit.
  fleet.broken = {};
  fleet.report('a');
  await fleet.push('B', source('v2', configMap('other')));
  fleet.sync();
  expect(fleet.states.slice(1)).toEqual(['A Pending', 'B Live']);
  fleet.reportShares('a', fleet.works('a').find(({ share }) => share).share.job, 'Failed');
  fleet.sync();
  expect(fleet.states.slice(1)).toEqual(['A Failed', 'B Live']);
});
