import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import fs, { mkdirSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { openGateway } from '../../src/agent/gateway/client/remote.js';
import { generateSigningKey, parseSigningKey } from '../../src/crypto/ssh-keys.js';
import { Network } from '../../src/net/network.js';
import { git, temporaryFolder } from '../git/fixtures.js';
import { cluster, yamlOf } from '../support/manifests.js';
import { runInProcess } from './run.js';

const root = temporaryFolder();
const keys = Object.fromEntries(['a', 'b'].map((name) => [name, parseSigningKey(generateSigningKey('').privateText)]));
const eventually = (check: () => Promise<unknown>) => vi.waitFor(check, { timeout: 30_000, interval: 50 });

async function commit(repo: string, gateway: string | undefined, keyOfA = keys.a) {
  const listing = (name, { publicKey }) => ({
    ...cluster(name),
    metadata: { name, annotations: { 'gitmada.io/agent-keys': publicKey } },
  });
  const fleet = { apiVersion: 'gitmada.io/v1alpha1', kind: 'Fleet', metadata: { name: 'fleet' }, spec: { gateway } };
  mkdirSync(join(root, repo), { recursive: true });
  writeFileSync(join(root, repo, 'all.yaml'), yamlOf(fleet, listing('a', keyOfA), listing('b', keys.b), cluster('c')));
  for (const line of ['init -q -b main', 'add .', 'commit -qm Change']) await git(join(root, repo), ...line.split(' '));
}

/** Runs a hub that polls only once an hour, until `task` is done. Returns its log. */
async function withHub(line: string, task: () => Promise<unknown>, afterStop?: () => Promise<unknown>) {
  writeFileSync(join(root, 'hub.key'), generateSigningKey('hub').privateText);
  const others = process.listeners('SIGTERM');
  const ended = runInProcess(`hub --signing-key hub.key --interval 1h ${line}`.split(' '), { cwd: root });
  try {
    await task();
  } finally {
    for (const listener of process.listeners('SIGTERM')) if (!others.includes(listener)) listener('SIGTERM');
  }
  await afterStop?.();
  const { code, stderr } = await ended;
  expect(code).toBe(0);
  return stderr;
}

test('a hub serves its gateway, stops a removed key at that commit, and waits for no poll when it stops', async () => {
  const taken = createServer().listen(0, '127.0.0.1');
  await once(taken, 'listening');
  const address = `127.0.0.1:${(taken.address() as AddressInfo).port}`;
  const url = `http://${address}`;
  await commit('served', url);
  writeFileSync(join(root, 'hub.key'), generateSigningKey('hub').privateText);
  const refused = await runInProcess(`hub --repo served --signing-key hub.key --gateway ${address}`.split(' '), {
    cwd: root,
  });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('The port is in use') });
  await once(taken.close(), 'close');

  const agent = (name, key = keys[name]) =>
    openGateway({ url, cluster: name, signing: () => key, network: new Network() }).gateway;
  const [a, b] = [agent('a'), agent('b')];
  const wait = async (link, known = {}) => {
    for (;;) known = await link.poll({ known, holdMs: 25_000 });
  };
  let waitOfB: Promise<unknown>;
  const log = await withHub(
    `--repo served --gateway ${address} --webhook-secret hush`,
    async () => {
      await eventually(async () => expect((await a.poll({ known: {}, holdMs: 0 })).work).toBeDefined());
      const waitOfA = expect(wait(a)).rejects.toThrow(/key/);
      waitOfB = expect(wait(b)).rejects.toThrow('Could not poll');
      for (const name of ['c', 'd'])
        await expect(agent(name, keys.a).poll({ known: {}, holdMs: 0 })).rejects.toThrow('gitmada.io/agent-keys');
      await commit('served', url, keys.b);
      const body = '{"ref":"refs/heads/main"}';
      const headers = {
        'x-gitea-event': 'push',
        'x-gitea-signature': createHmac('sha256', 'hush').update(body).digest('hex'),
      };
      expect((await fetch(`${url}/webhook`, { method: 'POST', headers, body })).status).toBe(202);
      await waitOfA;
    },
    () => waitOfB,
  );
  expect(log).toMatch(/"cluster":"c".*lists no key[^]*"cluster":"d".*not in the source/);
  expect(log).not.toMatch(/GatewayNotServed|GatewayUnused/);
});

test.each([
  ['GatewayNotServed', 'https://gateway.example.com', ''],
  ['GatewayUnused', undefined, ' --gateway 127.0.0.1:0'],
])('a hub whose flags and Fleet disagree warns with %s', async (code, gateway, flags) => {
  const repo = code.toLowerCase();
  await commit(repo, gateway);
  const log = await withHub(`--repo ${repo}${flags}`, () =>
    eventually(async () => expect(vi.mocked(fs.writeSync).mock.calls.join()).toContain(code)),
  );
  expect(log).toContain(`"code":"${code}"`);
});

test('a hub with a gateway retries a failed step within seconds, whatever its interval', async () => {
  const host = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(host, 'listening');
  const repo = `http://127.0.0.1:${(host.address() as AddressInfo).port}/fleet.git`;
  const log = await withHub(`--repo ${repo} --gateway 127.0.0.1:0`, () =>
    eventually(async () => expect(vi.mocked(fs.writeSync).mock.calls.join()).toContain('retryInMs')),
  ).finally(() => host.close());
  expect(Number(/"retryInMs":(\d+)/.exec(log)?.[1])).toBeLessThan(2000);
});
