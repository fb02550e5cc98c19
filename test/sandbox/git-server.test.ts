import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { openRemote } from '../../src/git/open.js';
import { pktLine } from '../../src/git/protocol/pkt-line.js';
import { type GitServer, startGitServer } from '../../src/sandbox/git-server.js';
import { git, gitBytes, temporaryFolder } from '../git/fixtures.js';

const dir = temporaryFolder();
const token = 'hunter2';
const withToken = (url: string) => url.replace('//', `//anyone:${token}@`);
let server: GitServer;
beforeAll(async () => {
  server = await startGitServer({ root: join(dir, 'served'), token });
});
afterAll(() => server.stop());

it('serves stock git: a chunked push, and gzipped clones in both protocols', async () => {
  const { url, path } = await server.createRepository('fleet');
  const work = join(dir, 'work');
  await git(dir, 'clone', withToken(url), work);
  // Git sends a body of over 1 MB in chunks, and gzips a list of wants of over 1 KB.
  const large = randomBytes(2_000_000);
  writeFileSync(join(work, 'large'), large);
  await git(work, 'add', '.');
  await git(work, 'commit', '-m', 'large');
  const branch = (n: number) => `commit refs/heads/b${n}\ncommitter a <a@example.com> ${n} +0000\ndata 0\n\n`;
  await gitBytes(work, ['fast-import'], Array.from({ length: 40 }, (_, n) => branch(n)).join(''));
  await git(work, 'push', '--all');
  expect(await server.createRepository('fleet')).toEqual({ url, path });
  for (const version of [0, 2]) {
    await git(dir, '-c', `protocol.version=${version}`, 'clone', withToken(url), `v${version}`);
    expect(await git(join(dir, `v${version}`), 'branch', '--show-current')).toBe('main');
    expect(readFileSync(join(dir, `v${version}`, 'large')).equals(large)).toBe(true);
  }
});

it('needs the token, and serves nothing but git', async () => {
  const { url } = await server.createRepository('guarded');
  for (const given of [undefined, 'wrong']) {
    const listing = openRemote(url, { token: async () => given }).listRefs(['refs/']);
    await expect(listing).rejects.toMatchObject({ reason: 'Unauthorized' });
  }
  const headers = { authorization: `Basic ${btoa(`a:${token}`)}` };
  expect((await fetch(`${url}/HEAD`, { headers })).status).toBe(404);
  await expect(server.createRepository('../outside')).rejects.toThrow('cannot name a repository');
  expect(existsSync(join(dir, 'outside.git'))).toBe(false);
});

it('pauses in the middle of a push, and resumes on the same port', async () => {
  const { url, path } = await server.createRepository('paused');
  const headers = { 'content-type': 'application/x-git-receive-pack-request', 'content-length': 1000 };
  const push = request(`${withToken(url)}/git-receive-pack`, { method: 'POST', headers }).on('error', () => undefined);
  push.write(`${pktLine(`${'0'.repeat(40)} ${'1'.repeat(40)} refs/heads/main`)}0000PACK\0\0\0\x02\0\0\0\x01`);
  await once(push, 'response');
  const incoming = () => readdirSync(join(path, 'objects')).filter((name) => name.includes('incoming'));
  await vi.waitFor(() => expect(incoming()).toHaveLength(1), { timeout: 30_000 });

  const remote = openRemote(withToken(url));
  await server.pause();
  expect(incoming()).toEqual([]);
  await expect(remote.listRefs(['refs/'])).rejects.toMatchObject({ reason: 'Unreachable' });
  await server.resume();
  expect((await remote.listRefs(['refs/'])).size).toBe(0);
});
