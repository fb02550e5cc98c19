import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { checkServerClock } from '../../../src/admin/doctor/clock-skew.js';
import { diagnose } from '../../../src/admin/doctor/diagnose.js';
import { formatFindings } from '../../../src/cli/commands/doctor.js';
import { generateSigningKey, parseSigningKey } from '../../../src/crypto/ssh-keys.js';
import { startGitServer } from '../../../src/sandbox/git-server.js';
import { writeHeartbeat } from '../../../src/state/heartbeat.js';
import { LEDGER_REF, heartbeatRef, workRef } from '../../../src/state/refs.js';
import { signingStore } from '../../../src/state/trust.js';
import { recordingProxy, temporaryFolder } from '../../git/fixtures.js';
import { enforce, noDeletions, noForcePushes, noPushes, onlyCommitter } from '../../hub/publish/host-rules.js';
import { HubRig, basics } from '../../hub/rig.js';
import { keyed, useKeys } from '../../secrets/keys.js';
import { secret } from '../../support/secrets.js';
import { cluster, policy, yamlOf } from '../../support/manifests.js';

const FOLDER = temporaryFolder();
const age = useKeys();

function sshKey(name) {
  const { publicKey, privateText } = generateSigningKey(name);
  const [file, list] = [join(FOLDER, name), join(FOLDER, `${name}.pub`)];
  writeFileSync(file, privateText, { mode: 0o600 });
  writeFileSync(list, `${publicKey}\n`, { mode: 0o644 });
  return { publicKey, file, list, keys: { signing: () => parseSigningKey(privateText), hub: () => [publicKey] } };
}
const [ours, theirs] = [sshKey('ours'), sshKey('theirs')];

const fleet = (spec) => ({ apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' }, spec });

async function published(source, hub = {}) {
  const rig = await HubRig.create();
  rig.time = Date.now();
  await rig.commit(source);
  await rig.hub(hub).step();
  return rig;
}

/** What doctor says under the checks that start with this pattern. The kubeconfig leads nowhere. */
async function doctor(repo, prefix, flags = {}) {
  const defaults = { branch: 'main', path: '.', interval: 10_000, kubeconfig: join(FOLDER, 'none') };
  const findings = await diagnose({ repo, ...defaults, ...flags });
  for (const { status, mend } of findings) expect(mend === undefined).toBe(status === 'ok');
  return formatFindings(findings.filter(({ check }) => new RegExp(`^${prefix}`).test(check)));
}

it('finds no problem in a sound fleet, and leaves its refs as they were', async () => {
  const rig = await published(basics());
  const before = await rig.refs();
  const said = await doctor(rig.path, '', { probeBranch: true });
  expect(said).toMatch(/ok +git.custom-refs.*\nok +git.force-push.*\nok +git.branches/);
  expect(said).toContain('12 heartbeats a minute, of 120 pushes, and 18 polls');
  expect(said).toContain('0 failures, 2 warnings');
  expect(await rig.refs()).toBe(before);
});

it("reads each Notifier's files, and quotes none", async () => {
  const spec = { type: 'Slack', hubFiles: 'ops' };
  const ops = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Notifier', metadata: { name: 'ops' }, spec };
  const rig = await published([basics(), ops].flat());
  const saidOf = (url) => (
    writeFileSync(join(FOLDER, 'ops.url'), url),
    doctor(rig.path, 'notifiers', { notifierDir: FOLDER })
  );
  expect(await doctor(rig.path, 'notifiers')).toMatch(/^FAILURE.*Notifier ops cannot send.*no --notifier-dir/);
  expect(await saidOf('hooks.invalid/s3cret')).toMatch(/^FAILURE(?!.*s3cret).*ops.url in --notifier-dir must hold/s);
  expect(await saidOf('https://hooks.invalid/s3cret')).toMatch(/^ok/);
});

it('names the rule of a host that is in the way', async () => {
  const rig = await published(basics());
  const before = await rig.refs();
  await rig.git('config', 'receive.denyNonFastForwards', 'true');
  rig.protect('refs/gitmada/*');
  const said = await doctor(rig.path, 'git', { probeBranch: true });
  expect(said).toMatch(/FAILURE +git.custom-refs.*\n.*heartbeats/);
  expect(said).toMatch(/ok +git.branches.*refuses force-pushes/);
  expect(await rig.refs()).toBe(before);
});

it('finds no problem in a rule against force-pushes, and warns of one against deletions', async () => {
  const rig = await published(basics());
  enforce(rig, noForcePushes(), noDeletions());
  const said = await doctor(rig.path, 'git', { probeBranch: true });
  expect(said).toMatch(/warning +git.delete.*refs\/gitmada\/doctor/);
  expect(said).toContain('0 failures, 2 warnings');
});

it('names the branches that a hub or an agent may not push to, and moves none', async () => {
  const rig = await published(basics());
  await rig.report('a');
  const before = await rig.refs();
  enforce(rig, noPushes('*/work/b|*/status/a'));
  expect(await doctor(rig.path, 'git.protection')).toMatch(/^FAILURE.* to gitmada\/work\/b: .*\n.*-> Let/);
  expect(await doctor(rig.path, 'git.protection', { cluster: 'a' })).toMatch(/^FAILURE.* to gitmada\/status\/a: /);
  expect(await rig.refs()).toBe(before);
});

it("names the flag when a rule refuses the committer's address, and tries the address that it is given", async () => {
  const rig = await published(basics());
  enforce(rig, onlyCommitter('hub@gitmada.invalid'));
  expect(await doctor(rig.path, 'git')).toContain('0 failures');
  expect(await doctor(rig.path, 'git', { cluster: 'a' })).toMatch(/FAILURE +git.committer.*\n.*--committer-email/);
  expect(await doctor(rig.path, 'git', { cluster: 'a', committerEmail: 'hub@gitmada.invalid' })).toContain(
    '0 failures',
  );
});

it('warns of a work branch that is the default, and makes no scratch branch the default', async () => {
  const [rig, state, empty] = [await HubRig.create(), await HubRig.create(), await HubRig.create()];
  for (const each of [state, empty]) enforce(each);
  await rig.commit([fleet({ stateRepo: state.path }), cluster('a')]);
  expect(await doctor(rig.path, 'git', { probeBranch: true })).toContain('0 failures, 0 warnings');
  expect(await state.git('symbolic-ref', 'HEAD')).toBe('refs/heads/main');
  await doctor(empty.path, 'git', { probeBranch: true });
  expect(await empty.git('symbolic-ref', 'HEAD')).toBe('refs/heads/main');
  expect(await empty.refs()).toBe('');

  await rig.hub().step();
  await state.git('symbolic-ref', 'HEAD', workRef('a'));
  expect(await doctor(rig.path, 'git.default-branch')).toMatch(/^warning.*is gitmada\/work\/a.*\n.*-> Make another/);
});

it('tells a wrong token from an old protocol, and shows no token', async () => {
  const [closed, open] = await Promise.all([
    startGitServer({ root: FOLDER, token: 'right' }),
    startGitServer({ root: FOLDER }),
  ]);
  onTestFinished(() => Promise.all([closed.stop(), open.stop()]));
  const said = await doctor((await closed.createRepository('fleet')).url, 'git', { token: 'swordfish' });
  expect(said).toMatch(/FAILURE +git.read.*401/);
  expect(said).not.toContain('swordfish');
  const proxy = await recordingProxy((await open.createRepository('fleet')).url, 'git-protocol');
  expect(await doctor(proxy.url, 'git')).toMatch(/ok +git.protocol .*lacks git protocol version 2/);
});

it('checks each state repository, with a budget of its own', async () => {
  const [rig, state] = [await HubRig.create(), await HubRig.create()];
  const hasty = (name) => cluster(name, { annotations: { 'gitmada.io/heartbeat': '10s' } });
  const away = cluster('away', { annotations: { 'gitmada.io/state-repo': join(FOLDER, 'missing') } });
  await rig.commit([fleet({ stateRepo: state.path, pushesPerMinute: 10 }), hasty('a'), hasty('b'), away]);
  await rig.hub().step();
  const said = await doctor(rig.path, '', { interval: 150 });
  expect(said).toMatch(new RegExp(`ok +git.force-push +${state.path}`));
  expect(said).toMatch(/FAILURE +git.read.*missing/);
  expect(said).toMatch(new RegExp(`FAILURE +budget +${state.path} gets 12 heartbeats a minute, of 10`));
  expect(said).toMatch(/warning +budget.*1200 polls.*\n.*--interval 1s/);
});

it('checks signing keys against the ledger, the work branch and the Cluster', async () => {
  const rig = await published([cluster('a', { annotations: { 'gitmada.io/agent-keys': theirs.publicKey } })]);
  expect(await doctor(rig.path, 'keys', { signingKey: ours.file })).toMatch(
    /FAILURE.*not signed\n.*--trust-ledger \w{40}/,
  );
  const store = signingStore(ours.keys);
  for (const ref of [LEDGER_REF, workRef('a')]) {
    const from = await rig.tip(ref);
    await rig.remote.fetch(store, { wants: [from], haves: [] });
    const to = store.writeCommit({
      ...store.readCommit(from),
      parents: [],
      author: { name: 'hub', email: 'hub@example.com' },
    });
    await rig.remote.push(store, { updates: [{ ref, from, to }] });
  }
  const keys = (flags) => doctor(rig.path, 'keys', flags);
  expect(await keys({ signingKey: ours.file })).toContain('0 failures, 0 warnings');
  expect(await keys({ signingKey: theirs.file, hubKeys: ours.list })).toContain('0 failures, 0 warnings');
  expect(await keys({ signingKey: theirs.file })).toMatch(/FAILURE.*refuse the ledger/);
  expect(await keys({ signingKey: ours.list })).toMatch(/FAILURE +keys.signing.*ours.pub/);
  expect(await keys({ cluster: 'a', signingKey: theirs.file, hubKeys: ours.list })).toContain('0 failures, 0 warnings');

  chmodSync(ours.file, 0o644);
  const said = await keys({ cluster: 'a', signingKey: ours.file, hubKeys: theirs.list });
  expect(said).toMatch(/warning +keys.mode.*644/);
  expect(said).toMatch(/FAILURE +keys.hub/);
  expect(said).toContain(`gitmada.io/agent-keys: ${ours.publicKey}`);
});

it('tries the age keys on the Secrets', async () => {
  const rig = await HubRig.create();
  const files = {
    'all.yaml': yamlOf(keyed('a', age.key('a')), policy('all')),
    'db.yaml': age.encrypt(secret('db', { password: 'swordfish' })),
  };
  await rig.forceFiles('refs/heads/main', files);
  await rig.hub({ ageKeyFile: age.key('hub').file }).step();
  const check = (key, name = undefined) =>
    doctor(rig.path, 'keys.age$', { ageKeyFile: age.key(key).file, cluster: name });
  expect(await check('hub')).toMatch(/^ok .*SOPS/);
  expect(await check('a')).toMatch(/^FAILURE.*db.yaml/);
  expect(await check('a', 'a')).toMatch(/^ok .*sealed/);
  expect(await check('hub', 'a')).toMatch(new RegExp(`^FAILURE.*Secret db.*\n.*${age.key('hub').recipient}`));
});

it('notices clocks that are ahead or behind', async () => {
  const rig = await published(basics());
  await rig.report('b');
  await rig.hub().step();
  await rig.force(heartbeatRef('a'), writeHeartbeat(rig.store, 'a', Date.now() + 3_600_000));
  await rig.force(heartbeatRef('b'), writeHeartbeat(rig.store, 'b', Date.now() - 3_600_000));
  expect(await doctor(rig.path, 'clock')).toMatch(
    /warning.*ahead.*heartbeat\/a\.\n.*\nwarning.*heartbeats of b are overdue.*reporting/,
  );
  expect(checkServerClock(0, 100_000, 90_000).status).toBe('ok');
  expect(checkServerClock(100_000, 0, 100_100).message).toContain('behind');
});
