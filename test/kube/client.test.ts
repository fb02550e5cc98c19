import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import fc from 'fast-check';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { CONFIG_MAPS, LEASES } from '../../src/kube/builtin-types.js';
import { Catalog } from '../../src/kube/catalog.js';
import { connect } from '../../src/kube/client.js';
import { loadCredentials } from '../../src/kube/credentials.js';
import { fence } from '../../src/kube/fence.js';
import { Informer } from '../../src/kube/informer.js';
import { decodeBody, encodeBody, objectPath } from '../../src/kube/wire.js';
import { systemClock } from '../../src/runtime/clock.js';

// A scripted server, for the faults that a real one does not produce on request.
type Script = (url: URL, response: ServerResponse, request: IncomingMessage) => unknown;

const address = { type: CONFIG_MAPS, namespace: 'shop', name: 'one' };
const object = (name: string, resourceVersion = '1') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace: 'shop', resourceVersion },
});
const respond = (response: ServerResponse, body: unknown, status = 200, headers = {}) =>
  response.writeHead(status, headers).end(JSON.stringify(body));
const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000, interval: 10 });

function scratch() {
  const dir = mkdtempSync(join(tmpdir(), 'gitmada-kube-'));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(dir, { recursive: true });
  });
  return dir;
}

async function serve(script: Script, { user = {}, prefix = '', ...options }: any = {}) {
  const server = createServer((request, response) => script(new URL(request.url!, 'http://x'), response, request));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const dir = scratch();
  const kubeconfig = join(dir, 'config');
  const cluster = {
    server: `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`,
    'insecure-skip-tls-verify': true,
  };
  const config = {
    'current-context': 'test',
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'test', context: { cluster: 'c', user: 'u' } }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  const kube = connect({ kubeconfig, clock: systemClock, ...options });
  onTestFinished(() => {
    kube.close();
    server.closeAllConnections();
    server.close();
  });
  return { kube, dir, kubeconfig };
}

describe('configuration', () => {
  it('is never guessed', () => {
    const dir = scratch();
    for (const name of ['HOME', 'USERPROFILE']) vi.stubEnv(name, dir);
    for (const name of ['KUBECONFIG', 'KUBERNETES_SERVICE_HOST']) vi.stubEnv(name, '');
    expect(() => connect({ clock: systemClock })).toThrow('Pass --kubeconfig');
  });

  it('names the contexts there are, and does not quote a broken file', async () => {
    const { kubeconfig } = await serve(() => undefined);
    expect(() => connect({ kubeconfig, context: 'prod', clock: systemClock })).toThrow(
      /"prod".*Available contexts: test/,
    );
    writeFileSync(kubeconfig, 'token: hunter2\n  : [');
    expect(() => connect({ kubeconfig, clock: systemClock })).toThrow(/^Cannot read the kubeconfig(?!.*hunter2)/s);
  });

  it('takes the first of several files to set a value', async () => {
    const [first, second] = [await serve(() => undefined), await serve(() => undefined)];
    vi.stubEnv('KUBECONFIG', [join(first.dir, 'absent'), first.kubeconfig, second.kubeconfig].join(delimiter));
    expect(connect({ clock: systemClock }).server).toBe(first.kube.server);
  });

  const encoded = (text) => Buffer.from(text).toString('base64');
  const printing = (status) => ({ command: process.execPath, args: ['-p', `'${JSON.stringify({ status })}'`] });
  it.each([
    [{ 'certificate-authority-data': encoded('inline authority') }, { token: 'plain', as: 'someone' }],
    [{ 'certificate-authority': 'a.pem' }, { 'client-certificate': 'b.pem', 'client-key': 'c.pem' }],
    [{ 'tls-server-name': 'inner' }, { 'client-certificate-data': encoded('b'), 'client-key-data': encoded('c') }],
    [{ 'insecure-skip-tls-verify': true }, { username: 'me', password: 'secret' }],
    [{}, { exec: printing({ clientCertificateData: 'b', clientKeyData: 'c' }) }],
    [{}, { 'auth-provider': { name: 'gcp', config: { 'access-token': 'cached', expiry: '2999-01-01T00:00:00Z' } } }],
  ])("gives what the library's own class does for %j and %j", async (cluster, user) => {
    const dir = scratch();
    const kubeconfig = join(dir, 'config');
    for (const name of ['a.pem', 'b.pem', 'c.pem']) writeFileSync(join(dir, name), `text of ${name}`);
    const clusters = [{ name: 'c', cluster: { server: 'https://127.0.0.1:1', ...cluster } }];
    const contexts = [{ name: 'x', context: { cluster: 'c', user: 'u' } }];
    writeFileSync(
      kubeconfig,
      JSON.stringify({ 'current-context': 'x', clusters, contexts, users: [{ name: 'u', user }] }),
    );
    const [library, theirs] = [new KubeConfig(), {}];
    library.loadFromFile(kubeconfig);
    await library.applyToHTTPSOptions(theirs);
    // The library trusts no intermediate CA, and gives `as` as a string where we give a list of one.
    if (theirs.ca) theirs.allowPartialTrustChain = true;
    if (theirs.headers['Impersonate-User']) theirs.headers['Impersonate-User'] = [theirs.headers['Impersonate-User']];
    const plain = ({ agent, ca, cert, key, ...rest }: any) => ({ ...rest, pems: [ca, cert, key].map(String) });
    expect(plain(await loadCredentials({ kubeconfig }, systemClock).current())).toEqual(plain(theirs));
  });

  it('follows a token file as it rotates', async () => {
    let valid = 'first';
    const { kube, dir } = await serve(
      (_, response, { headers }) =>
        respond(response, object('one'), headers.authorization === `Bearer ${valid}` ? 200 : 401),
      { user: { tokenFile: 'token' } },
    );
    for (valid of ['first', 'second']) {
      writeFileSync(join(dir, 'token'), `${valid}\n`);
      expect(await kube.get(address)).toBeDefined();
    }
    valid = 'third';
    await expect(kube.get(address)).rejects.toMatchObject({ status: 401 });
  });

  it('runs a credential plugin once for many requests', async () => {
    const args = ['-p', 'JSON.stringify({status: {token: String(process.pid)}})'];
    const seen = new Set();
    const { kube } = await serve(
      (_, response, { headers }) => (seen.add(headers.authorization), respond(response, object('one'))),
      {
        user: { exec: { command: process.execPath, args } },
      },
    );
    await Promise.all([1, 2, 3].map(() => kube.get(address)));
    expect([...seen]).toEqual([expect.stringMatching(/^Bearer \d+$/)]);
  });
});

describe('a throttled request', () => {
  const WRITE = { fieldManager: 'test' };
  const drain = async (items: AsyncIterable<unknown>) => {
    for await (const item of items) expect(item).toBeDefined();
  };
  const WRITES = {
    create: (kube) => kube.create(address, object('one'), WRITE),
    apply: (kube) => kube.apply(address, object('one'), WRITE),
    patch: (kube) => kube.patch(address, {}, WRITE),
    delete: (kube) => kube.delete(address, { uid: 'uid', propagationPolicy: 'Background' }),
  };
  const READS = {
    get: (kube) => kube.get(address),
    list: (kube) => drain(kube.list(address)),
    watch: (kube) => drain(kube.watch(address, '1')),
    version: (kube) => kube.version(),
  };

  /** The server refuses the first requests as API priority and fairness does. Waits are recorded, and take no time. */
  async function throttled(refusals: number, status = 429, retryAfter = '8') {
    const [waits, requests] = [[], []];
    const sleep = (ms: number, signal?: AbortSignal) =>
      signal ? systemClock.sleep(ms, signal) : Promise.resolve(void waits.push(Math.floor(ms / 1000)));
    const { kube } = await serve(
      (url, response) => {
        if (requests.push(url) > refusals) respond(response, { ...object('one'), object: object('one') });
        else
          response.writeHead(status, { 'retry-after': retryAfter }).end('Too many requests, please try again later.');
      },
      { clock: { ...systemClock, sleep } },
    );
    return { kube, waits, requests };
  }

  it.each(Object.entries({ ...READS, ...WRITES }))('to %s waits as asked, and is sent again', async (_, call) => {
    for (const status of [429, 503]) {
      const { kube, waits } = await throttled(2, status);
      await call(kube);
      expect(waits).toEqual([8, 8]);
    }
  });

  it.each(Object.entries(WRITES))('to %s is not sent again once either fence has closed', async (_, call) => {
    for (const closes of [0, 1]) {
      const { kube, requests } = await throttled(1);
      const closed = new Error('A newer commit has been accepted');
      const guard = (index: number) => () => {
        if (index === closes && requests.length > 0) throw closed;
      };
      await expect(call(fence(fence(kube, guard(0)), guard(1)))).rejects.toBe(closed);
      expect(requests).toHaveLength(1);
    }
  });

  it('for the Lease is sent again before the Lease runs out', async () => {
    const { kube, waits } = await throttled(3, 429, '32');
    await kube.patch({ ...address, type: LEASES }, {}, WRITE);
    expect(waits).toEqual([1, 1, 1]);
  });

  it('fails in the end with the cause and the next step', async () => {
    const { kube, requests } = await throttled(Infinity);
    const failure = { status: 429, reason: 'TooManyRequests', message: expect.stringContaining('priority level') };
    await expect(kube.get(address)).rejects.toMatchObject(failure);
    expect(requests).toHaveLength(6);
  });
});

describe('the username, on a server that cannot be asked for it', () => {
  const tokenOf = (sub: string) => `e30.${Buffer.from(JSON.stringify({ sub })).toString('base64url')}.c2ln`;
  const ACCOUNT = 'system:serviceaccount:ops:agent';

  it.each([
    ["a ServiceAccount's token", { token: tokenOf(ACCOUNT) }, ACCOUNT],
    ['an impersonated ServiceAccount', { token: tokenOf(ACCOUNT), as: `${ACCOUNT}-2` }, `${ACCOUNT}-2`],
    ['an OIDC token, whose subject need not be the username', { token: tokenOf('1234') }, undefined],
    ['an opaque token', { token: 'a.b.c' }, undefined],
  ])('for %s', async (_, user, username) => {
    const { kube } = await serve((_, response) => respond(response, {}, 404), { user });
    expect(await kube.username()).toBe(username);
  });
});

describe('a list', () => {
  const sized = (bytes: number, count: number) => Array(count).fill(bytes);

  /** Returns the number of items in each page that the client yields. */
  async function pagesOf(sizes: number[], obeysLimit = true) {
    const items = sizes.map((bytes, index) => ({ ...object(`item-${index}`), data: { a: 'x'.repeat(bytes) } }));
    const { kube } = await serve(({ searchParams }, response) => {
      const from = Number(searchParams.get('continue'));
      const to = obeysLimit ? from + Number(searchParams.get('limit')) : Infinity;
      const metadata = { resourceVersion: '1', continue: to < items.length ? String(to) : undefined };
      respond(response, { metadata, items: items.slice(from, to) });
    });
    const pages = [];
    for await (const page of kube.list(address)) pages.push(page.items.map(({ metadata }) => metadata.name));
    expect(pages.flat()).toEqual(items.map(({ metadata }) => metadata.name));
    return pages.map(({ length }) => length);
  }

  it('has small pages where the objects are large, and only there', async () => {
    const pages = await pagesOf([...sized(10, 250), ...sized(600_000, 12), ...sized(10, 600)]);
    expect([pages.slice(0, 4), pages.slice(4).includes(250)]).toEqual([[250, 4, 4, 4], true]);
  });

  it('is read whole from a server that ignores the limit', async () => {
    expect(await pagesOf(sized(1_000_000, 5), false)).toEqual([5]);
  });
});

describe('requests', () => {
  it('share a connection, keep the path prefix, and wait as a 429 asks', async () => {
    const seen: any[] = [];
    const waits: number[] = [];
    const sleep = (ms: number, signal?: AbortSignal) =>
      signal ? systemClock.sleep(ms, signal) : Promise.resolve(void waits.push(ms));
    const { kube } = await serve(
      (url, response, { socket }) => {
        seen.push([url.pathname, socket.remotePort]);
        respond(response, object('one'), seen.length < 3 ? 429 : 200, { 'retry-after': '3' });
      },
      { prefix: '/k8s/c1/', clock: { ...systemClock, sleep } },
    );
    expect(await kube.get(address)).toBeDefined();
    expect(seen).toEqual(Array(3).fill(['/k8s/c1/api/v1/namespaces/shop/configmaps/one', seen[0][1]]));
    expect(waits.map((ms) => Math.floor(ms / 1000))).toEqual([3, 3]);
  });

  it.each<[string, Script, string]>([
    ['silence', () => undefined, 'Unreachable'],
    ['a stalled body', (_, response) => response.write('{"metadata":'), 'Unreachable'],
    ['a cut body', (_, response) => response.write('{', () => response.destroy()), 'Unreachable'],
    ['a login page', (_, response) => response.end('<html>'), 'Unreachable'],
  ])('never take %s for an absent object', async (_, script, reason) => {
    const { kube } = await serve(script, { timeoutMs: 200 });
    await expect(kube.get(address)).rejects.toMatchObject({ reason });
  });

  it("never take a proxy's 404 for an absent object", async () => {
    const { kube } = await serve((_, response) => response.writeHead(404).end('Not found'));
    await expect(kube.get(address)).rejects.toMatchObject({ reason: 'NotServed' });
  });

  it('escape names, and refuse those that would name another path', () => {
    expect(objectPath({ ...address, name: 'a:b c?#%' })).toBe('/api/v1/namespaces/shop/configmaps/a%3Ab%20c%3F%23%25');
    for (const name of ['', '.', '..', 'a/b'])
      expect(() => objectPath({ ...address, name })).toThrow('not a valid name');
    expect(() => objectPath({ type: CONFIG_MAPS, name: 'one' })).toThrow('not a valid name');
  });

  it('carry any text and any int64 unchanged', () => {
    const big = fc.bigInt(2n ** 53n, 2n ** 63n - 1n);
    const text = fc.oneof(
      fc.string({ unit: 'binary' }),
      big.map((n) => `":${n},\\`),
    );
    const values = fc.array(
      fc.oneof(
        big,
        big.map((n) => -n),
        fc.maxSafeInteger(),
        fc.constant(0.1234567890123456),
        text,
      ),
    );
    fc.assert(
      fc.property(values, (list) => void expect(decodeBody(encodeBody({ list }))).toEqual({ list })),
      { seed: 1 },
    );
  });

  it('keep an int64 as deep down as the server allows', () => {
    let value = decodeBody(`${'['.repeat(10_000)}9007199254740993${']'.repeat(10_000)}`);
    while (Array.isArray(value)) [value] = value;
    expect(value).toBe(9007199254740993n);
  });
});

describe('discovery', () => {
  const metrics = { apiVersion: 'metrics.k8s.io/v1', kind: 'PodMetrics' };

  it('keeps the last known kinds of a version that is down, and drops those of one that is gone', async () => {
    const resources = [{ resource: 'pods', responseKind: { kind: 'PodMetrics' }, scope: 'Namespaced', verbs: ['get'] }];
    let versions: object[] = [{ version: 'v1', resources }];
    const { kube } = await serve(({ pathname }, response) =>
      respond(response, {
        kind: 'APIGroupDiscoveryList',
        items: pathname === '/apis' ? [{ metadata: { name: 'metrics.k8s.io' }, versions }] : [],
      }),
    );
    const up = new Catalog(await kube.discover());
    versions = [{ version: 'v1', freshness: 'Stale' }];
    const down = new Catalog(await kube.discover(), up);
    expect(down.find(metrics)).toMatchObject({ plural: 'pods', hasStatus: false });
    expect(down.isPartial(metrics)).toBe(true);
    expect(up.isPartial(metrics)).toBe(false);
    versions = [];
    expect(new Catalog(await kube.discover(), down).find(metrics)).toBeUndefined();
  });

  it('asks each version where the server does not aggregate', async () => {
    const resource = (name: string) => ({ name, kind: 'ConfigMap', namespaced: true, verbs: ['get'] });
    const pages: Record<string, object> = {
      '/api': { kind: 'APIVersions' },
      '/api/v1': { resources: [resource('configmaps'), resource('configmaps/status')] },
      '/apis': { kind: 'APIGroupList', groups: [{ versions: [{ groupVersion: metrics.apiVersion }] }] },
    };
    const { kube } = await serve(({ pathname }, response) =>
      respond(response, pages[pathname] ?? {}, pages[pathname] ? 200 : 503),
    );
    expect(await kube.discover()).toEqual({
      types: [{ ...CONFIG_MAPS, hasStatus: true }],
      unavailable: [metrics.apiVersion],
    });
  });
});

describe('an informer', () => {
  it.each<[string, (response: ServerResponse) => unknown]>([
    ['a 410 in the stream', (response) => response.end(JSON.stringify({ type: 'ERROR', object: { code: 410 } }))],
    ['a 410 as the status', (response) => respond(response, { code: 410 }, 410)],
    ['a silent connection', (response) => response.flushHeaders()],
    ['a dropped connection', (response) => response.write('{"type":', () => response.destroy())],
  ])('resumes from a bookmark, and catches up after %s', async (_, fault) => {
    let missed = false;
    const { kube } = await serve(
      ({ searchParams }, response) => {
        const from = searchParams.get('resourceVersion');
        if (from === '1') {
          const events = [
            { type: 'ADDED', object: object('c', '2') },
            { type: 'BOOKMARK', object: { metadata: { resourceVersion: '7' } } },
          ];
          return response.end(events.map((event) => `${JSON.stringify(event)}\n`).join(''));
        }
        if (from === '7') return ((missed = true), fault(response));
        if (from) return response.flushHeaders();
        if (missed) return respond(response, { metadata: { resourceVersion: '9' }, items: [object('b'), object('d')] });
        const more = searchParams.has('continue') ? '' : 'next';
        return respond(response, {
          metadata: { resourceVersion: '1', continue: more },
          items: [object(more ? 'a' : 'b')],
        });
      },
      { watchSeconds: 1 },
    );
    const changes: string[] = [];
    const informer = new Informer({
      kube,
      // Shortens the backoff, which informer.test.ts covers.
      clock: { ...systemClock, sleep: (_, signal) => systemClock.sleep(1, signal) },
      query: { type: CONFIG_MAPS },
      project: ({ metadata }) => metadata.name,
      onChange: (_key, now, before) => changes.push(now ? `+${now}` : `-${before}`),
      onError: () => undefined,
    });
    onTestFinished(() => informer.stop());
    await eventually(() => expect([...informer.values.values()]).toEqual(['b', 'd']));
    expect(changes).toEqual(expect.arrayContaining(['+a', '+b', '+c', '-a', '-c', '+d']));
  });
});
