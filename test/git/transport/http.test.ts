import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { ObjectStore } from '../../../src/git/object-store.js';
import { openRemote } from '../../../src/git/open.js';
import { pktLine } from '../../../src/git/protocol/pkt-line.js';
import type { Remote } from '../../../src/git/remote.js';
import { type Handler, answerAsGit, commitFiles, serve } from '../fixtures.js';

const MAIN = 'refs/heads/main';
const LISTING = `${pktLine(`${'1'.repeat(40)} ${MAIN}`)}0000`;
const GIT_TYPE = { 'content-type': 'application/x-git-upload-pack-result' };
const GZIPPED = { ...GIT_TYPE, 'content-encoding': 'gzip' };
const list = async (remote: Remote) => [...(await remote.listRefs([MAIN])).keys()];
const listing: Handler = (request, response) => answerAsGit(request, response, LISTING);
const basic = (credentials: string) => `Basic ${Buffer.from(credentials).toString('base64')}`;
const token = async () => 'hunter2';
function push(remote: Remote) {
  const store = new ObjectStore();
  return remote.push(store, { updates: [{ ref: MAIN, from: undefined, to: commitFiles(store, {}) }] });
}

describe('a failed response', () => {
  it.each<[string, string, Handler]>([
    ['a login page', 'Protocol', (_, r) => r.writeHead(200, { 'content-type': 'text/html' }).end('<html>')],
    ['a flush of the wrong type', 'Protocol', (_, r) => r.writeHead(200, { 'content-type': 'text/html' }).end('0000')],
    ['HTML of the right type', 'Protocol', (_, r) => r.writeHead(200, GIT_TYPE).end('<html>')],
    ['an ERR packet', 'Protocol', (_, r) => r.writeHead(200, GIT_TYPE).end(`${pktLine('ERR no')}0000`)],
    ['refs after a flush', 'Protocol', (_, r) => r.writeHead(200, GIT_TYPE).end(`0000${LISTING}`)],
    ['cut gzip', 'Protocol', (_, r) => r.writeHead(200, GZIPPED).end(gzipSync(LISTING).subarray(0, -9))],
    ['a drop', 'Unreachable', (_, r) => r.writeHead(200, GIT_TYPE).write('0000', () => r.destroy())],
    ['a drop in gzip', 'Unreachable', (_, r) => r.writeHead(200, GZIPPED).write('\x1f', () => r.destroy())],
    ['a redirect to a login page', 'Unauthorized', (_, r) => r.writeHead(302, { location: '/login' }).end()],
    ['a redirect loop', 'Protocol', (q, r) => r.writeHead(307, { location: q.url }).end()],
    ['204', 'Protocol', (_, r) => r.writeHead(204, GIT_TYPE).end()],
    ['401', 'Unauthorized', (_, r) => r.writeHead(401).end()],
    ['403', 'Unauthorized', (_, r) => r.writeHead(403).end()],
    ['404', 'NotFound', (_, r) => r.writeHead(404).end()],
    ['429', 'Unreachable', (_, r) => r.writeHead(429).end()],
    ['503', 'Unreachable', (_, r) => r.writeHead(503, GIT_TYPE).end('0000')],
  ])('%s is %s, never "no refs"', async (_, reason, handler) => {
    const url = await serve(handler);
    await expect(list(openRemote(url))).rejects.toMatchObject({ reason, message: expect.stringContaining(url) });
  });

  it('to a push includes one that leaves a ref out', async () => {
    const report = `${pktLine('unpack ok')}0000`;
    const url = await serve((request, response) => answerAsGit(request, response, `0017\x01${report}0000`));
    await expect(push(openRemote(url))).rejects.toThrow(`what became of ${MAIN}`);
  });
});

describe('a connection', () => {
  it.each<Handler>([() => undefined, (_, r) => r.writeHead(200, GIT_TYPE).write('00')])(
    'may stall',
    async (handler) => {
      const remote = openRemote(await serve(handler), { stallTimeoutMs: 50 });
      await expect(list(remote)).rejects.toThrow('Nothing arrived');
    },
  );

  it('may carry a compressed response', async () => {
    const url = await serve((_, response) => response.writeHead(200, GZIPPED).end(gzipSync(LISTING)));
    expect(await list(openRemote(url))).toEqual([MAIN]);
  });

  it('ends with the reason of its signal', async () => {
    const controller = new AbortController();
    const remote = openRemote(await serve(() => controller.abort(new Error('stopping'))));
    await expect(remote.listRefs([MAIN], controller.signal)).rejects.toThrow(/^stopping$/);
  });

  it('is reused, and if it has died a read is repeated but a push is not', async () => {
    const sockets = new Set();
    let requests = 0;
    const url = await serve((request, response, body) => {
      requests++;
      if (sockets.has(request.socket)) return response.destroy();
      sockets.add(request.socket);
      return listing(request, response, body);
    });
    const remote = openRemote(url);
    expect(await list(remote)).toEqual([MAIN]);
    expect(await list(remote)).toEqual([MAIN]);
    expect(requests).toBe(3);
    await expect(push(remote)).rejects.toMatchObject({ reason: 'Unreachable' });
    expect(requests).toBe(4);
  });
});

describe('a credential', () => {
  it('is read for each request, or taken from the URL', async () => {
    const seen: unknown[] = [];
    const url = await serve((request, response, body) => {
      seen.push(request.headers.authorization);
      listing(request, response, body);
    });
    const tokens = ['one\n', 'two', undefined];
    const rotating = openRemote(url, { token: async () => tokens.shift() });
    const inUrl = (credentials: string) => openRemote(url.replace('//', `//${credentials}@`));
    const named = openRemote(url, { token, username: 'ci' });
    for (const remote of [rotating, rotating, rotating, named, inUrl('me:p%40ss'), inUrl('pat')]) await list(remote);
    const expected = ['x-access-token:one', 'x-access-token:two', undefined, 'ci:hunter2', 'me:p@ss', 'pat:'];
    expect(seen).toEqual(expected.map((each) => each && basic(each)));
  });

  it('is in no error, even when the server echoes it', async () => {
    const url = await serve((request, response) => {
      response.writeHead(403, { 'content-type': 'text/plain' }).end(`bad hunter2 in ${request.headers.authorization}`);
    });
    const remote = openRemote(url.replace('//', '//me:hunter2@'));
    const shown = inspect([remote, await list(remote).catch((error) => error)], { depth: null });
    expect(shown).toContain('bad *** in Basic ***');
    expect(shown).not.toContain('hunter2');
  });

  it('follows a redirect within its origin, and not to another', async () => {
    const seen: unknown[] = [];
    const record: Handler = (request, response, body) => {
      seen.push([request.headers.authorization, body.includes('ls-refs')]);
      listing(request, response, body);
    };
    const elsewhere = await serve(record);
    const url = await serve((request, response, body) => {
      if (request.url!.startsWith('/new/')) return record(request, response, body);
      const location = `${request.url!.startsWith('/renamed/') ? '/new' : elsewhere}/git-upload-pack`;
      return response.writeHead(301, { location }).end();
    });
    for (const name of ['renamed', 'moved']) await list(openRemote(`${url}/${name}`, { token }));
    expect(seen).toEqual([
      [basic('x-access-token:hunter2'), true],
      [undefined, true],
    ]);
  });
});

describe('an address', () => {
  it('may lack ".git" on a host that redirects only discovery', async () => {
    let requests = 0;
    const url = await serve((request, response, body) => {
      requests++;
      if (request.url!.startsWith('/r.git/')) return listing(request, response, body);
      if (request.method === 'POST') return response.writeHead(404).end();
      return response.writeHead(301, { location: request.url!.replace('/r/', '/r.git/') }).end();
    });
    const remote = openRemote(`${url}/r/`);
    expect(await list(remote)).toEqual([MAIN]);
    expect(await list(remote)).toEqual([MAIN]);
    expect(requests).toBe(5);
  });

  it.each([
    ['me:hunter2@example.com:r', 'InvalidUrl'],
    ['ssh://me:hunter2@example.com/r', 'InvalidUrl'],
    ['ssh://-oProxyCommand=hunter2/r', 'InvalidUrl'],
    ['git@example.com:--upload-pack=hunter2', 'InvalidUrl'],
    ['ssh://example.com/r%0ahunter2', 'InvalidUrl'],
    ['ssh://example.com:99999/r', 'InvalidUrl'],
    ['git://example.com/r', 'Unsupported'],
    ['ext::hunter2', 'Unsupported'],
    ['', 'InvalidUrl'],
    ['https://', 'InvalidUrl'],
    ['https://me:a/hunter2@example.com/r', 'InvalidUrl'],
    ['https://me:12/hunter2@example.com/r', 'InvalidUrl'],
    ['https://example.com/r?token=hunter2', 'InvalidUrl'],
    ['file://me:hunter2@host/r', 'InvalidUrl'],
  ])('%j is refused as %s without being quoted', (location, reason) => {
    const refusal = expect.objectContaining({ reason, message: expect.not.stringContaining('hunter2') });
    expect(() => openRemote(location)).toThrow(refusal);
  });
});
