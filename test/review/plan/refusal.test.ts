import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { run } from '../../cli/run.js';
import { temporaryFolder } from '../../git/fixtures.js';
import { HubRig, basics } from '../../hub/rig.js';
import { yamlOf } from '../../support/manifests.js';

const scratch = temporaryFolder();

function planner(rig, text) {
  const dir = mkdtempSync(join(scratch, 'source-'));
  writeFileSync(join(dir, 'all.yaml'), text);
  return (...flags) => run('plan', dir, '--repo', rig.path, ...flags);
}

describe('plan, while the hub refuses the source branch', () => {
  it('calls it a risk if only the hub can see the cause, and compares with what the fleet runs', async () => {
    const rig = await HubRig.published();
    const commit = await rig.commit(basics('two'));
    await rig.hub({ keys: { source: () => [] } }).step();
    const plan = planner(rig, yamlOf(basics('three')));

    const { stdout, code } = await plan('--exit-code', 'risk');
    expect(stdout).toMatch(/^The hub is refusing the source branch\. 1 risk, 1 manifest change/);
    expect(stdout).toContain('[UntrustedSource]');
    expect(stdout).toMatch(/- +value: one\n/);
    expect(code).toBe(3);
    expect(JSON.parse((await plan('-o', 'json')).stdout)).toMatchObject({
      refusal: { branch: 'main', commit, onlyHubKnows: true, diagnostics: [{ code: 'UntrustedSource' }] },
      risks: [{ reason: 'SourceRefused' }],
    });
    expect((await plan('-o', 'markdown')).stdout).toContain('**The hub is refusing the source branch.');
  });

  it.each([true, false])('says that a source fixes a broken file (the hub has seen it: %s)', async (hasSeen) => {
    const rig = await HubRig.published();
    const broken = `${yamlOf(basics('two'))}---\nkind: ConfigMap\napiVersion: v1\n`;
    await rig.commit(broken);
    if (hasSeen) await rig.hub().step();

    const fixed = await planner(rig, yamlOf(basics('two')))('--exit-code', 'risk');
    expect(fixed.stdout).toMatch(
      /^The hub is refusing the source branch because of an error that the proposed source no longer has\./,
    );
    expect(fixed.stdout).toMatch(/Why the hub is refusing the branch\n {2}all\.yaml:\d+: error/);
    expect(fixed.code).toBe(0);

    const still = await planner(rig, broken)();
    expect(still.stdout).toMatch(/^The hub is refusing the source branch\. The hub would refuse this source/);
    expect(still.stdout.match(/error:/g)).toHaveLength(1);
  });

  it('says nothing of it once the hub has accepted a commit', async () => {
    const rig = await HubRig.published();
    await rig.commit('kind: ConfigMap\napiVersion: v1\n');
    await rig.hub().step();
    await rig.commit(basics('two'));
    await rig.hub().step();
    expect((await planner(rig, yamlOf(basics('two')))()).stdout).toMatch(/^This change does nothing/);
  });
});
