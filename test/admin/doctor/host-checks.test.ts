import { expect, onTestFinished, test } from 'vitest';
import { checkHosts, checkListed } from '../../../src/admin/doctor/host-checks.js';
import { workflowFiles } from '../../../src/forge/workflows/files.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import { startForge, TOKEN } from '../../forge/servers.js';
import { commitFiles, git, gitBytes, temporaryFolder } from '../../git/fixtures.js';
import { PAT, startAzureFront } from '../../git/old-hosts.js';
import { HubRig, basics } from '../../hub/rig.js';

const root = temporaryFolder();
const check = (rig, flags = {}) =>
  checkHosts({ repo: rig.path, branch: 'main', path: '.', ...flags }, [rig.remote], {});

test('a host without protocol v2 is fine, until its list of refs is large', async () => {
  await git(root, 'init', '--bare', 'old.git');
  const azure = await startAzureFront(root);
  onTestFinished(azure.stop);
  const rig = { path: azure.urlOf('old'), remote: openRemote(azure.urlOf('old'), { token: async () => PAT }) };
  expect(await check(rig, { cluster: 'a' })).toMatchObject([{ check: 'git.protocol', status: 'ok' }]);
  const store = new ObjectStore();
  const to = commitFiles(store, {});
  await rig.remote.push(store, { updates: [{ ref: 'refs/heads/a', from: undefined, to }] });
  const lines = Array.from({ length: 600 }, (_, n) => `create refs/heads/gitmada/work/c${n} ${to}\n`);
  await gitBytes(`${root}/old.git`, ['update-ref', '--stdin'], lines.join(''));
  expect(await check(rig, { cluster: 'a' })).toMatchObject([
    { status: 'warning', message: expect.stringContaining('44 KiB') },
  ]);
});

test('a host that hides the refs it takes is a failure', async () => {
  const rig = await HubRig.create();
  await rig.heartbeat('a');
  expect(await checkListed(rig.remote, 'refs/gitmada/heartbeat/a')).toEqual([]);
  await rig.git('config', 'uploadpack.hideRefs', 'refs/gitmada');
  expect(await checkListed(rig.remote, 'refs/gitmada/heartbeat/a')).toMatchObject([{ status: 'failure' }]);
});

test("a token that the forge's API refuses draws a warning", async () => {
  const [rig, { apiUrl, project }] = [await HubRig.create(), await startForge('github')];
  await rig.commit(basics());
  const withToken = (forgeToken) => check(rig, { forgeUrl: apiUrl, forgeProject: project, forgeToken });
  expect(await check(rig)).toEqual([]);
  expect(await withToken(TOKEN)).toMatchObject([{ check: 'forge.statuses', status: 'ok' }]);
  expect(await withToken('old')).toMatchObject([{ status: 'warning', message: expect.stringContaining('401') }]);
});

test.each(['github', 'gitea'] as const)(
  '%s: a schedule that is not on the default branch draws a warning',
  async (forge) => {
    const rig = await HubRig.create();
    const filesFor = (branch) => Object.fromEntries(workflowFiles(forge, { branch, path: '.' }));
    await rig.forceFiles('refs/heads/live', filesFor('live'));
    await rig.forceFiles('refs/heads/main', filesFor('main'));
    expect(await check(rig)).toEqual([]);
    expect(await check(rig, { branch: 'live' })).toMatchObject([{ check: 'forge.schedule', status: 'warning' }]);
    const copy = filesFor('live')[`.${forge}/workflows/gitmada-hub.yaml`];
    await rig.forceFiles('refs/heads/main', { ...filesFor('main'), [`.${forge}/workflows/live.yml`]: copy });
    expect(await check(rig, { branch: 'live' })).toEqual([]);
  },
);
