import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { ObjectStore } from '../../src/git/object-store.js';
import { saveSnapshot } from '../../src/git/objects/snapshot-file.js';
import { openRemote } from '../../src/git/open.js';
import { pktLine } from '../../src/git/protocol/pkt-line.js';
import { type GitServer, startGitServer } from '../../src/sandbox/git-server.js';
import {
  answerAsGit,
  commitFiles,
  git,
  noise,
  noisyFiles,
  recordingProxy,
  serve,
  temporaryFolder,
} from './fixtures.js';
import { badLink } from './links.js';

const root = temporaryFolder();
let server: GitServer;
beforeAll(async () => void (server = await startGitServer({ root })));
afterAll(() => server.stop());

async function publish(name: string, files: Record<string, string>) {
  const { url, path } = await server.createRepository(name);
  const store = new ObjectStore();
  const commit = commitFiles(store, files);
  const ref = `refs/heads/${commit}-tip`;
  await openRemote(url).push(store, { updates: [{ ref, from: undefined, to: commit }] });
  return { url, path, commit, through: (port: number) => url.replace(`:${server.port}`, `:${port}`) };
}

it.each(['loose', 'packed'])(
  'a commit of ten times what a connection carries arrives in one call: %s',
  async (name) => {
    const { commit, path, through } = await publish(name, noisyFiles(200, 1000));
    if (name === 'packed') await git(path, 'repack', '-adb');
    const link = await badLink(server.port, { bytesPerConnection: 20_000 });
    const store = new ObjectStore();
    await openRemote(through(link.port)).fetch(store, { wants: [commit], haves: [] });
    expect(store.hasWholeCommit(commit)).toBe(true);
    expect(link.breaks).toBeGreaterThan(9);
    expect(link.delivered).toBeLessThan(300_000);
  },
);

it('what arrived outlasts an outage, a pruned store and a newer commit', async () => {
  const files = noisyFiles(100, 1000);
  const first = await publish('outage', files);
  const link = await badLink(server.port, { bytesPerConnection: 90_000 });
  const token = async () => void (link.isDown = link.breaks > 0 && link.bytesPerConnection === 90_000);
  const [remote, store] = [openRemote(first.through(link.port), { token }), new ObjectStore()];
  await expect(remote.fetch(store, { wants: [first.commit], haves: [] })).rejects.toMatchObject({
    reason: 'Unreachable',
  });
  expect(store.has(first.commit)).toBe(false);
  store.retain([]);

  const { commit } = await publish('outage', { ...files, more: 'x' });
  Object.assign(link, { bytesPerConnection: 15_000, delivered: 0 });
  await remote.fetch(store, { wants: [commit], haves: [] });
  expect(store.hasWholeCommit(commit)).toBe(true);
  expect(link.delivered).toBeLessThan(60_000);
});

it('a single file that no connection can carry is an error, until one can', async () => {
  const { commit, through } = await publish('large', { large: noise('large', 50_000) });
  const link = await badLink(server.port, { bytesPerConnection: 10_000 });
  const [remote, store] = [openRemote(through(link.port)), new ObjectStore()];
  const fetch = () => remote.fetch(store, { wants: [commit], haves: [] });
  await expect(fetch()).rejects.toMatchObject({ reason: 'Unreachable' });
  expect(link.breaks).toBe(3);
  link.bytesPerConnection = Infinity;
  await fetch();
  expect(store.hasWholeCommit(commit)).toBe(true);
});

it('a server that sends no single objects is asked for the whole commit again', async () => {
  const { commit, url } = await publish('strict', noisyFiles(20, 1000));
  const recorder = await recordingProxy(url);
  await openRemote(recorder.url).fetch(new ObjectStore(), { wants: [commit], haves: [] });
  const { answer } = recorder.exchanges[0];
  let requests = 0;
  const strict = await serve((request, response, body) => {
    if (++requests > 1)
      return answerAsGit(request, response, body.includes(commit) ? answer : pktLine('ERR not our ref'));
    response.writeHead(200, { 'content-type': request.headers.accept, 'content-encoding': 'gzip' });
    return response.write(gzipSync(answer).subarray(0, 10_000), () => response.destroy());
  });
  const [remote, store] = [openRemote(strict), new ObjectStore()];
  const fetch = () => remote.fetch(store, { wants: [commit], haves: [] });
  await expect(fetch()).rejects.toMatchObject({ reason: 'Unreachable', message: expect.stringContaining('the rest') });
  await fetch();
  expect(store.hasWholeCommit(commit)).toBe(true);
});

it('saving a commit removes what a crash left, and nothing of another cluster', async () => {
  const dir = join(root, 'state');
  const store = new ObjectStore();
  const commit = commitFiles(store, { a: 'a' });
  await saveSnapshot(join(dir, 'edge.pack'), store, commit);
  for (const name of ['edge.pack.1.tmp', 'other.pack.1.tmp']) writeFileSync(join(dir, name), 'half');
  await saveSnapshot(join(dir, 'edge.pack'), store, commit);
  expect(readdirSync(dir).sort()).toEqual(['edge.pack', 'other.pack.1.tmp']);
});
