import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { remotesFrom } from '../../../src/fleet/credentials/remotes.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import type { Remote } from '../../../src/git/remote.js';
import { type GitServer, startGitServer } from '../../../src/sandbox/git-server.js';
import { commitFiles, git, noisyFiles, recordingProxy, roundTrip, serve, temporaryFolder } from '../fixtures.js';
import { badLink } from '../links.js';
import { AZURE_CAPABILITIES, PAT, startAzureFront, startOldSsh } from '../old-hosts.js';

const root = temporaryFolder();
const [MAIN, HEARTBEAT] = ['refs/heads/main', 'refs/gitmada/heartbeat/a'];
let server: GitServer;
let azure: Awaited<ReturnType<typeof startAzureFront>>;
let ssh: Awaited<ReturnType<typeof startOldSsh>>;
let made = 0;
beforeAll(async () => {
  [server, azure, ssh] = await Promise.all([startGitServer({ root }), startAzureFront(root), startOldSsh(root)]);
});
beforeEach(() => {
  Object.assign(azure, { capabilities: { ...AZURE_CAPABILITIES }, tipsOnly: false, signIn: 401, exchanges: [] });
  ssh.hangsUp = false;
});
afterAll(() => Promise.all([server, azure, ssh].map((each) => each.stop())));

const refs = async (remote: Remote) => Object.fromEntries(await remote.listRefs(['refs/']));

async function setUp() {
  const name = `r${made++}`;
  const { path, url } = await server.createRepository(name);
  const [local, store] = [openRemote(path), new ObjectStore()];
  let tip: string | undefined;
  const commit = async (files: Record<string, string>) => {
    const to = commitFiles(store, files, tip ? [tip] : []);
    await local.push(store, { updates: [{ ref: MAIN, from: tip, to }] });
    return (tip = to);
  };
  const overHttp = (token = PAT, port = azure.port) => remotesFrom({ repo: azure.urlOf(name, port), token }, {}).main;
  const overSsh = () => remotesFrom({ repo: ssh.urlOf(name), ...ssh.files }, {}).main;
  return { path, url, local, store, commit, overHttp, overSsh };
}

describe('on a host like Azure Repos', () => {
  it('a poll is one request, and one changed file of 1,000 is under 1 KB', async () => {
    const { commit, overHttp } = await setUp();
    const [remote, reader, files] = [overHttp(), new ObjectStore(), noisyFiles(1000, 100)];
    const first = await commit(files);
    await remote.fetch(reader, { wants: [first], haves: [] });
    const second = await commit({ ...files, 'd0/e0/f0': 'changed' });
    azure.exchanges.length = 0;
    expect(await refs(remote)).toEqual({ [MAIN]: second });
    await remote.fetch(reader, { wants: [second], haves: [first] });
    expect(reader.hasWholeCommit(second)).toBe(true);
    expect(azure.exchanges.map(({ call }) => call)).toEqual(['GET git-upload-pack', 'POST git-upload-pack']);
    expect(azure.exchanges[1].answer.length).toBeLessThan(1024);
  });

  it('an annotated tag is listed once, and several first requests at once all succeed', async () => {
    const { commit, path, overHttp } = await setUp();
    const tip = await commit({ a: '1' });
    await git(path, 'tag', '-a', '-m', 'm', 'v1', tip);
    const remote = overHttp();
    const expected = { [MAIN]: tip, 'refs/tags/v1': await git(path, 'rev-parse', 'v1') };
    expect(await Promise.all([refs(remote), refs(remote), refs(remote)])).toEqual([expected, expected, expected]);
  });

  it.each([203, 302, 401] as const)('a sign-in page with %i is a wrong token, never "no refs"', async (status) => {
    azure.signIn = status;
    await expect(refs((await setUp()).overHttp('expired'))).rejects.toMatchObject({ reason: 'Unauthorized' });
  });

  it('a response cut at any byte is an error', async () => {
    const { commit, overHttp } = await setUp();
    const wants = [await commit({ a: '1' })];
    await overHttp().fetch(new ObjectStore(), { wants, haves: [] });
    const [, listing, pack] = azure.exchanges.map(({ answer }) => answer);
    const answers = { listing, pack };
    const replay = await serve((request, response, body) => {
      if (body.includes('command=')) return response.writeHead(400).end();
      const [kind, answer] = request.method === 'GET' ? ['advertisement', answers.listing] : ['result', answers.pack];
      return response.writeHead(200, { 'content-type': `application/x-git-upload-pack-${kind}` }).end(answer, 'latin1');
    });
    const [remote, reader] = [openRemote(replay), new ObjectStore()];
    expect(await refs(remote)).toEqual({ [MAIN]: wants[0] });
    for (let length = 0; length < listing.length; length++) {
      answers.listing = listing.slice(0, length);
      for (const each of [remote, openRemote(replay)])
        await expect(refs(each)).rejects.toMatchObject({ reason: 'Protocol' });
    }
    answers.listing = listing;
    for (let length = 0; length < pack.length; length++) {
      answers.pack = pack.slice(0, length);
      await expect(remote.fetch(reader, { wants, haves: [] })).rejects.toMatchObject({ reason: 'Protocol' });
    }
    expect(reader.size).toBe(0);
  });

  it('a fetch gets through a link that never carries it whole', async () => {
    const { commit, overHttp } = await setUp();
    const tip = await commit(noisyFiles(100, 1000));
    const link = await badLink(azure.port, { bytesPerConnection: 20_000 });
    const reader = new ObjectStore();
    await overHttp(PAT, link.port).fetch(reader, { wants: [tip], haves: [] });
    expect(reader.hasWholeCommit(tip)).toBe(true);
    expect(link.breaks).toBeGreaterThan(4);
  });

  it('a heartbeat does not move when the report before it is refused, though no push is atomic', async () => {
    const { path, store, local, overHttp } = await setUp();
    const to = commitFiles(store, { a: '1' });
    const updates = [MAIN, HEARTBEAT].map((ref) => ({ ref, from: undefined, to }));
    const push = async () => [...(await overHttp().push(store, { updates, atomic: true, isPolled: true })).values()];
    writeFileSync(join(path, 'hooks/update'), `#!/bin/sh\n[ "$1" != ${MAIN} ]\n`, { mode: 0o755 });
    expect(await push()).toMatchObject([{ ok: false }, { ok: false }]);
    expect(await refs(local)).toEqual({});
    writeFileSync(join(path, 'hooks/update'), '#!/bin/sh\n');
    expect(await push()).toEqual([{ ok: true }, { ok: true }]);
    expect(await refs(local)).toEqual({ [MAIN]: to, [HEARTBEAT]: to });
  });
});

describe('a host without protocol v2', () => {
  it('is asked only for the capabilities that it offers', async () => {
    azure.capabilities = { 'git-upload-pack': 'multi_ack side-band shallow', 'git-receive-pack': 'report-status' };
    const remote = (await setUp()).overHttp();
    await refs(remote);
    await roundTrip(remote);
  });

  it('is refused if it cannot send a commit without its history', async () => {
    azure.capabilities['git-upload-pack'] = 'multi_ack side-band-64k';
    await expect(roundTrip((await setUp()).overHttp())).rejects.toMatchObject({
      reason: 'Unsupported',
      message: expect.stringContaining('"shallow"'),
    });
  });

  it('is not believed if it answers a request that it does not know with a flush', async () => {
    const { commit, url } = await setUp();
    const tip = await commit({ a: '1' });
    const old = (await recordingProxy(url, 'git-protocol')).url;
    const terse = await serve(async (request, response) => {
      if (request.method === 'GET') return response.writeHead(307, { location: old + request.url }).end();
      return response.writeHead(200, { 'content-type': request.headers.accept }).end('0000');
    });
    expect(await refs(openRemote(terse))).toEqual({ [MAIN]: tip });
  });

  it('may gain version 2 and lose it again while we run', async () => {
    const { commit, url } = await setUp();
    const [old, current] = [await recordingProxy(url, 'git-protocol'), await recordingProxy(url)];
    let target = old;
    const remote = openRemote(
      await serve(async (request, response, body) => {
        const headers = { 'content-type': request.headers['content-type'] ?? '', 'git-protocol': 'version=2' };
        const answer = await fetch(
          target.url + request.url,
          body.length > 0 ? { method: 'POST', headers, body } : { headers },
        );
        response.writeHead(answer.status, { 'content-type': answer.headers.get('content-type') ?? '' });
        response.end(Buffer.from(await answer.arrayBuffer()));
      }),
    );
    for (const [round, next] of [current, old, current].entries()) {
      const tip = await commit({ a: `${round}` });
      expect(await refs(remote)).toEqual({ [MAIN]: tip });
      target = next;
      await remote.fetch(new ObjectStore(), { wants: [tip], haves: [] });
      expect((await remote.features!()).protocolVersion).toBe(next === old ? 0 : 2);
    }
  });

  it.each(['overHttp', 'overSsh'] as const)('that gives out only tips still gives their history: %s', async (way) => {
    azure.tipsOnly = true;
    const rig = await setUp();
    const history = [];
    for (let n = 0; n < 12; n++) history.unshift(await rig.commit({ same: 'same', [`f${n % 3}`]: `${n}` }));
    const [remote, reader] = [rig[way](), new ObjectStore()];
    await remote.listRefs([MAIN]);
    // The branch moves on between the listing and the fetch.
    await rig.commit({ later: '' });
    for (const [index, commit] of history.slice(0, 4).entries()) {
      await remote.fetch(reader, { wants: [commit], haves: history.slice(0, index).slice(-1) });
      reader.retain([commit]);
      expect(reader.hasWholeCommit(commit)).toBe(true);
    }
    await remote.fetch(reader, { wants: [history[11]], haves: [history[3]] });
    expect(reader.hasWholeCommit(history[11])).toBe(true);
    const unknown = remote.fetch(reader, { wants: ['1'.repeat(40)], haves: [] });
    await expect(unknown).rejects.toMatchObject({ reason: 'MissingObject' });
  });

  it('may close the ssh connection after each response', async () => {
    ssh.hangsUp = true;
    await roundTrip((await setUp()).overSsh());
  });
});
