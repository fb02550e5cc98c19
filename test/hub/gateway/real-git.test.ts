import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, it, onTestFinished } from 'vitest';
import { FleetReader } from '../../../src/fleet/fleet-reader.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import { Hub } from '../../../src/hub/hub.js';
import { systemClock } from '../../../src/runtime/clock.js';
import { startGitServer } from '../../../src/sandbox/git-server.js';
import { commitFiles, git, gitBytes, temporaryFolder } from '../../git/fixtures.js';
import { PAT, startAzureFront } from '../../git/old-hosts.js';
import { yamlOf } from '../../support/manifests.js';
import { initBare } from '../bare-repository.js';
import { APP, agentKey, claim, codes, hubKey, keysOf, report, source, valueOn } from './rig.js';

const root = temporaryFolder();

/** A hub whose clock jumps a minute before each step, so that no push waits. */
function fleetAt(remote) {
  const store = new ObjectStore();
  let [time, tip] = [Date.parse('2030-01-01T00:00:00Z'), undefined];
  const clock = { ...systemClock, now: () => time, elapsed: () => time };
  const options = { branch: 'main', path: '.', intervalMs: 10_000, keys: keysOf(hubKey), gateway: {}, clock };
  const hub = new Hub({ ...options, remote, logger: pino({ enabled: false }) });
  const step = () => ((time += 61_000), hub.step());
  const publish = async (value) => {
    const [from, to] = [tip, commitFiles(store, { 'all.yaml': yamlOf(source(value)) }, tip ? [tip] : [])];
    await remote.push(store, { updates: [{ ref: 'refs/heads/main', from, to: (tip = to) }] });
    return step();
  };
  return { gateway: hub.gateway, step, publish };
}

it('stores commits that git can rebuild and verify, and finds the report that a hook refuses', async () => {
  const server = await startGitServer({ root });
  onTestFinished(() => server.stop());
  const { url, path } = await server.createRepository('fleet.git');
  await git(path, 'config', 'receive.fsckObjects', 'true');
  const { gateway, step, publish } = fleetAt(openRemote(url));
  await publish('one');
  const claimed = report(gateway, 'a', claim());
  await publish('two');
  expect([claimed.result, valueOn(gateway, 'b')]).toEqual([{ ok: true }, 'two']);

  const signers = join(root, 'signers');
  writeFileSync(signers, `hub ${hubKey.publicKey}\nagent ${agentKey.publicKey}\n`);
  for (const [name, commit] of Object.entries(gateway.tipsOf('a'))) {
    const text = await gitBytes(path, ['show', `gitmada/state:clusters/a/${name}.commit`]);
    expect(String(await gitBytes(path, ['hash-object', '-w', '-t', 'commit', '--stdin'], text)).trim()).toBe(commit);
    await git(path, '-c', `gpg.ssh.allowedSignersFile=${signers}`, 'verify-commit', commit, 'gitmada/state');
  }
  await git(path, 'fsck', '--strict');

  const hook = join(path, 'hooks', 'pre-receive');
  writeFileSync(hook, '#!/bin/sh\nwhile read from to ref; do ! git grep -l ghp_secret "$to" || exit 1; done\n');
  chmodSync(hook, 0o755);
  report(gateway, 'b', { message: 'ghp_secret' });
  const ended = report(gateway, 'a', claim({ state: 'Complete' }));
  await step();
  expect([codes(await step()), ended.result]).toEqual([['ReportRefused'], { ok: true }]);
  const { reports } = await new FleetReader(openRemote(url)).read();
  expect([reports.get('a').works.get(APP).share.state, reports.has('b')]).toEqual(['Complete', false]);
});

it('pushes one branch at a time to a host without atomic pushes', async () => {
  initBare(join(root, 'azure.git'));
  const front = await startAzureFront(root);
  onTestFinished(front.stop);
  const { gateway, publish } = fleetAt(openRemote(front.urlOf('azure'), { token: async () => PAT }));
  await publish('one');
  const claimed = report(gateway, 'a', claim());
  front.exchanges.length = 0;
  await publish('two');
  const pushes = front.exchanges.filter(({ call }) => call === 'POST git-receive-pack');
  expect(pushes.map(({ sent }) => /(\w+)\0/.exec(sent)[1])).toEqual(['main', 'state', 'ledger', 'state']);
  expect([claimed.result, valueOn(gateway, 'a')]).toEqual([{ ok: true }, 'two']);
});
