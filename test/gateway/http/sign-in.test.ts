import { expect, test } from 'vitest';
import { blobOf } from '../../../src/crypto/ssh-keys.js';
import { signerOfPayload } from '../../../src/crypto/ssh-signature.js';
import { strings } from '../../../src/crypto/ssh-wire.js';
import { GATEWAY_LIMITS } from '../../../src/gateway/http/limits.js';
import { whyUnlisted } from '../../../src/gateway/http/unlisted.js';
import { CHALLENGE_LIFETIME_MS, parseChallenge } from '../../../src/gateway/protocol/challenge.js';
import { ENDPOINTS } from '../../../src/gateway/protocol/endpoints.js';
import { KeyExchange } from '../../../src/gateway/protocol/key-exchange.js';
import { parseProbeAnswer } from '../../../src/gateway/protocol/probe.js';
import { REPLAY_WINDOW } from '../../../src/gateway/protocol/replay-window.js';
import { parseSignIn, sessionKeyOf, startSignIn } from '../../../src/gateway/protocol/sign-in.js';
import { encodeListRefs } from '../../../src/git/protocol/v2.js';
import { KEYS, head, pushBody, startGateway, until } from './rig.js';

/** Names the public key of `a`, and is signed with another. */
const impostor = { ...KEYS.other, publicKey: KEYS.a.publicKey };

test('a stranger learns that this is a gateway, under any prefix, also before it is ready', async () => {
  const { send, service, trySignIn } = await startGateway();
  service.isReady = false;
  for (const path of [ENDPOINTS.fetch, `fleets/prod/${ENDPOINTS.poll}`, ENDPOINTS.fetchRefs]) {
    const { status, headers } = await send(path, { authorization: 'Basic eDp5' });
    expect([status, headers['cache-control']]).toEqual([401, 'no-store']);
    expect(parseChallenge(headers['www-authenticate'])).toBeDefined();
  }
  const probe = await send(`prefix/${ENDPOINTS.probe}`, {}, undefined, 'GET');
  expect(parseProbeAnswer(probe.body)).toEqual({ instance: 'one', ready: false, versions: [1] });
  expect((await trySignIn('a')).reply).toMatchObject({ reason: 'NotReady', headers: { 'retry-after': '1' } });
  const page = await send('%3Cscript%3E');
  expect([page.status, page.body.includes('script')]).toEqual([404, false]);
});

test('an unknown cluster, an unsigned one and a wrong key get the same answer, and the log tells them apart', async () => {
  const listing = (name, key?) => ({ name, annotations: { 'gitmada.io/agent-keys': key?.publicKey } });
  const elsewhere = { name: 'elsewhere', annotations: { 'gitmada.io/state-repo': 'https://git.example.com/state' } };
  const clusters = [listing('a', KEYS.a), listing('unsigned'), listing('new', KEYS.a), elsewhere];
  let source: any = undefined;
  const { trySignIn, log, server, service } = await startGateway({
    whyUnlisted: (signIn) => whyUnlisted(source, signIn),
  });
  expect((await trySignIn('new', KEYS.a)).reply.reason).toBe('NotReady');
  source = { fleet: { gateway: 'https://gateway.example.com' }, clusters };
  const { reply } = await trySignIn('unknown', KEYS.a);
  expect(reply.status).toBe(403);
  for (const name of ['unsigned', 'new', 'elsewhere']) expect((await trySignIn(name, KEYS.a)).reply).toEqual(reply);
  expect((await trySignIn('a', KEYS.b)).reply).toEqual(reply);
  expect((await trySignIn('a', impostor)).reply).toEqual(reply);
  expect(log).toMatchObject([
    { cluster: 'unknown', text: expect.stringContaining('not in the source') },
    { cluster: 'unsigned', text: expect.stringContaining('lists no key') },
    { cluster: 'new', text: expect.stringContaining('once the hub has pushed') },
    { cluster: 'elsewhere', text: expect.stringContaining('another state repository') },
    { cluster: 'a', claimedKey: KEYS.b.publicKey, text: expect.stringContaining('does not list') },
    { cluster: 'a', text: expect.stringContaining('not signed with it') },
  ]);
  expect([server.usage.sessions, service.listeners.size]).toEqual([0, 0]);
});

test('a captured sign-in works neither again, nor later, nor at another hub', async () => {
  const [one, two] = [await startGateway(), await startGateway()];
  const { pending, reply } = await one.trySignIn('a');
  expect(reply.status).toBe(200);
  const replay = async (hub) => (await hub.send(ENDPOINTS.signIn, { authorization: pending.authorization })).status;
  expect([await replay(one), await replay(two)]).toEqual([401, 401]);
  // This sign-in makes the hub forget the used challenges that have expired.
  one.clock.time += CHALLENGE_LIFETIME_MS + 1;
  await one.signIn('b');
  expect(await replay(one)).toBe(401);
  expect([one.server.usage.sessions, two.server.usage.sessions]).toEqual([2, 0]);
});

test('whoever passes a sign-in on cannot change it, or use its signature for a commit', async () => {
  const { challenge } = await startGateway();
  const signIn = parseSignIn(startSignIn(await challenge(), 'a', KEYS.a).authorization);
  const exchange = new KeyExchange();
  expect(sessionKeyOf(signIn, exchange)).toBeDefined();
  const changes = [
    { exchangeKey: exchange.publicKey },
    { cluster: 'b' },
    { url: 'x' },
    { challenge: await challenge() },
  ];
  for (const change of changes) expect(sessionKeyOf({ ...signIn, ...change }, exchange)).toBeUndefined();
  const signed = strings('a', blobOf(signIn.publicKey), signIn.challenge, signIn.exchangeKey, '');
  expect(signerOfPayload(signed, signIn.signature, 'gateway-v1@gitmada.io')).toBe(KEYS.a.publicKey);
  expect(signerOfPayload(signed, signIn.signature)).toBeUndefined();
});

test('requests may overtake each other, but each counts once, and only at the hub of its session', async () => {
  const [one, two] = [await startGateway({ limits: { requests: { perSecond: 1, burst: 4 } } }), await startGateway()];
  const a = await one.signIn('a');
  const headers = Array.from({ length: REPLAY_WINDOW + 1 }, () => a.pollHeader({ isHeartbeat: true }));
  const poll = async (index, hub = one) => (await hub.send(ENDPOINTS.poll, { authorization: headers[index] })).status;
  expect(await poll(2, two)).toBe(401);
  expect([await poll(2), await poll(1), await poll(2), await poll(1)]).toEqual([204, 204, 409, 409]);
  expect([await poll(REPLAY_WINDOW), await poll(0), await poll(1), await poll(3)]).toEqual([204, 409, 409, 204]);
  expect(one.service.heartbeats).toHaveLength(4);
});

test('a captured header fits no other endpoint, method or body, and a failed try does not use it up', async () => {
  const { signIn, send, service } = await startGateway();
  const { session } = await signIn('a');
  const listing = encodeListRefs([]);
  const authorization = session.authorize('POST', ENDPOINTS.fetch, listing);
  expect((await send(ENDPOINTS.push, { authorization }, listing)).status).toBe(401);
  expect((await send(ENDPOINTS.fetch, { authorization }, listing, 'PUT')).status).toBe(401);
  expect((await send(ENDPOINTS.fetch, { authorization }, listing)).status).toBe(200);

  const [real, swapped] = ['x', 'y'].map((report) => pushBody('a', undefined, { report }));
  const withBody = (body) =>
    send(ENDPOINTS.push, { authorization: session.authorize('POST', ENDPOINTS.push, real) }, body);
  expect((await withBody(swapped.subarray(0, real.length))).body.toString()).toContain(
    'not the one that the agent sent',
  );
  expect((await withBody(Buffer.concat([real, real]))).reason).toBe('TooLarge');
  expect(service.tips.a.status).toBeUndefined();
});

test("a cluster can neither read nor write another's refs", async () => {
  const { signIn, service } = await startGateway();
  const a = await signIn('a');
  expect((await a.git(ENDPOINTS.fetch, encodeListRefs([]))).body.toString()).not.toContain(service.tips.b.work);
  expect((await a.fetch(service.tips.b.work)).body.toString()).toContain('not our ref');
  expect((await a.git(ENDPOINTS.push, pushBody('b', undefined, { x: '' }))).body.toString()).toContain(
    'may only update',
  );
  expect(service.tips.b.status).toBeUndefined();
});

test('a removed key ends its polls and uploads at once, and no others', async () => {
  const { signIn, service, connect, server, trySignIn } = await startGateway();
  service.keys.set('a', [KEYS.a.publicKey, KEYS.other.publicKey]);
  const [removed, kept] = [await signIn('a'), await signIn('a', KEYS.other)];
  const [ended, held] = [await removed.hold(), await kept.hold()];
  const body = pushBody('a', undefined, { report: 'x' });
  const upload = await connect(removed.head(ENDPOINTS.push, body));
  await until(() => server.usage.bufferedBytes > 0);
  service.keys.set('a', [KEYS.other.publicKey]);
  service.changed();
  upload.socket.write(body);
  expect((await ended.reply).reason).toBe('KeyRefused');
  await until(() => upload.received.includes('KeyRefused'));
  expect([server.usage.sessions, (await removed.fetch()).status]).toEqual([1, 401]);
  expect((await trySignIn('a')).reply.status).toBe(403);
  expect(service.tips.a.status).toBeUndefined();
  service.tips.a.work = service.tips.b.work;
  service.changed();
  expect((await held.reply).status).toBe(200);
  // The key is checked on every request, even if the service has said nothing.
  service.keys.delete('a');
  expect((await kept.poll()).status).toBe(401);
});

test('a session ends when it is idle, old, or the least recently used of too many', async () => {
  const { sessionIdleMs } = GATEWAY_LIMITS;
  const { signIn, clock } = await startGateway({ limits: { sessions: 2, sessionMs: 2.5 * sessionIdleMs } });
  const [used, unused, b] = [await signIn('a'), await signIn('a'), await signIn('b')];
  const statuses = (...clients) => Promise.all(clients.map(async (client) => (await client.poll()).status));
  clock.time += 1;
  await used.poll();
  const idle = await signIn('a');
  expect(await statuses(used, unused, idle, b)).toEqual([204, 401, 204, 204]);
  clock.time += sessionIdleMs;
  await used.poll();
  clock.time += sessionIdleMs;
  expect(await statuses(used, idle)).toEqual([204, 401]);
  clock.time += sessionIdleMs;
  expect(await statuses(used)).toEqual([401]);
});

test("failed sign-ins under a cluster's name cost it nothing, and fill no log, but its own are limited", async () => {
  const gateway = await startGateway({ limits: { signIns: { perSecond: 1, burst: 2 } } });
  const { trySignIn, signIn, log, clock } = gateway;
  const flood = Array.from({ length: 30 }, (_, n) => [trySignIn('a', impostor), trySignIn(`made-up-${n}`, KEYS.other)]);
  await Promise.all([...flood.flat(), signIn('a')]);
  expect(log.filter(({ cluster }) => cluster === 'a')).toHaveLength(1);
  expect(log).toHaveLength(21);
  await signIn('a');
  expect((await trySignIn('a')).reply).toMatchObject({ status: 429, headers: { 'retry-after': '1' } });
  await gateway.expectUnharmed();
  clock.time += 1000;
  await signIn('a');
});

test('signatures are checked at a bounded rate, and clusters take turns', async () => {
  const { challenge, connect, signIn } = await startGateway({ limits: { signaturesPerSecond: 1 } });
  const forged = head(ENDPOINTS.signIn, startSignIn(await challenge(), 'a', impostor).authorization);
  const flood = await Promise.all(Array.from({ length: 200 }, () => connect(forged)));
  await signIn('b');
  expect(flood.filter(({ received }) => received === '').length).toBeGreaterThan(10);
});
