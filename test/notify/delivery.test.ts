import { describe, expect, it } from 'vitest';
import { GitError } from '../../src/git/errors.js';
import { notifierFailures } from '../../src/notify/failures.js';
import { NOTIFICATIONS_REF as REF } from '../../src/state/refs.js';
import { signingKeyOf } from '../simulation/world/keys.js';
import { deployment } from '../support/manifests.js';
import { CRASH, MINUTE, NotifyRig, SECOND, notifier } from './rig.js';

const HOUR = 60 * MINUTE;
/** Longer than any claim. */
const A_WHILE = 12 * MINUTE;
const FAILING = 'Deployment default/web is failing on a';
const RECOVERED = 'Deployment default/web has recovered on a';
const DOWN = { message: 'The receiver answered HTTP 503' };
const start = (options = {}) => NotifyRig.of(['a'], [deployment('web', 1)], options);
const crash = (rig) => rig.report({ web: CRASH });
const warnings = (rig) => rig.logs.filter(({ level }) => level !== 'info').map(({ text }) => text);
const failuresOf = (rig) => notifierFailures(rig.repository.remote('user'), rig.fleet.loaded.source);
const hang = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', () => resolve(DOWN)));
const keysOf = (name, ...others) => ({
  signing: () => signingKeyOf(name),
  hub: () => [name, ...others].map((each) => signingKeyOf(each).publicKey),
});

function refuse(rig, commit) {
  rig.fleet.refused = { commit: String(commit).padEnd(40, 'f'), diagnostics: [] };
  rig.decide();
}

describe('two hubs', () => {
  it.each([0, HOUR, -HOUR])('send each message once and then push nothing, with clocks %d ms apart', async (skewMs) => {
    const rig = await start();
    rig.startHub({ skewMs });
    rig.answer = ({ process }) => process.clock.sleep(14 * SECOND);
    crash(rig);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([FAILING]);
    const { pushes } = rig;
    await rig.pass(A_WHILE);
    expect(rig.pushes).toBe(pushes);
    rig.report();
    expect(await rig.titlesAfter(A_WHILE)).toEqual([RECOVERED]);
    expect(warnings(rig)).toEqual([]);
    expect(rig.repository.store.readCommit(rig.repository.refs.get(REF)).parents).toEqual([]);
  });

  it('greet once when they start together', async () => {
    expect((await start({ hubs: 2 })).greetings).toHaveLength(1);
  });

  it.each([
    ['before', DOWN, 1],
    ['after', undefined, 2],
  ])('lose no page if one dies just %s it sends', async (_, failure, copies) => {
    const rig = await start({ hubs: 2 });
    rig.answer = ({ process }) => {
      [process.alive, rig.answer] = [false, () => undefined];
      // The dead process never sees the answer.
      if (!failure) rig.received.push(rig.requests.at(-1));
      return new Promise(() => undefined);
    };
    crash(rig);
    expect(await rig.titlesAfter(6 * MINUTE)).toEqual(Array(copies).fill(FAILING));
    expect(new Set(rig.requests.slice(1).map(({ headers }) => headers['webhook-id'])).size).toBe(1);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
  });

  it('send no recovery from the old view of a hub that can no longer read the fleet', async () => {
    const rig = await start();
    let seen = 0;
    rig.startHub({ view: (view) => (seen++ < 3 ? view : undefined) });
    await rig.pass(MINUTE);
    crash(rig);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([FAILING]);
  });

  it('leave the outbox to the one that has the credentials', async () => {
    const rig = await start();
    rig.startHub({ files: undefined });
    crash(rig);
    expect(await rig.titlesAfter(3 * MINUTE)).toEqual([FAILING]);
    const { pushes } = rig;
    await rig.pass(A_WHILE);
    expect(rig.pushes).toBe(pushes);
  });
});

it('shows in status that a new Notifier has no file, and still does once the Notifier is edited', async () => {
  const rig = await start({ files: async () => undefined });
  const missing = [expect.stringContaining('The file ops.url in --notifier-dir is missing')];
  expect(await failuresOf(rig)).toEqual(missing);
  rig.notifiers = [notifier('ops', { namespaces: ['default'] })];
  await rig.commit(...rig.objects);
  await rig.pass(MINUTE);
  expect(await failuresOf(rig)).toEqual(missing);
});

it('repeats nothing after a restart, and announces what happened meanwhile', async () => {
  const rig = await start();
  crash(rig);
  await rig.pass(5 * MINUTE);
  let [hub] = rig.hubs;
  for (let restart = 0; restart < 5; restart++, hub = rig.startHub()) {
    await rig.pass(5 * MINUTE);
    hub.alive = false;
  }
  hub.alive = false;
  expect(await rig.titlesAfter(MINUTE)).toEqual([FAILING]);
  rig.report();
  rig.startHub();
  expect(await rig.titlesAfter(A_WHILE)).toEqual([RECOVERED]);
});

it('sends its message once if the answer to the claim is lost', async () => {
  let losses = 0;
  const remote = (plain) => ({
    ...plain,
    async push(...args) {
      const results = await plain.push(...args);
      if (losses-- > 0) throw new GitError('Unreachable', 'No answer.');
      return results;
    },
  });
  const rig = await start({ remote });
  losses = 1;
  crash(rig);
  expect(await rig.titlesAfter(2 * MINUTE)).toEqual([FAILING]);
  expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
});

describe('a receiver', () => {
  it('that is down is retried ever more slowly, shows in status, and then gets everything in order', async () => {
    const rig = await start({ hubs: 2 });
    rig.answer = () => DOWN;
    crash(rig);
    await rig.pass(HOUR);
    rig.report();
    const before = { requests: rig.requests.length, pushes: rig.pushes };
    await rig.pass(HOUR);
    expect(rig.requests.length - before.requests).toBeLessThan(45);
    expect(rig.pushes - before.pushes).toBeLessThan(9);
    expect(await failuresOf(rig)).toEqual([`Notifier ops cannot deliver. ${DOWN.message}.`]);
    expect(rig.hubs[0].notifications.state.notifiers).toEqual([{ name: 'ops', isFailing: true, queued: 2 }]);
    expect(warnings(rig).length).toBeLessThanOrEqual(2);
    rig.answer = () => undefined;
    expect(await rig.titlesAfter(12 * MINUTE)).toEqual([FAILING, RECOVERED]);
    expect(await failuresOf(rig)).toEqual([]);
  });

  it.each([20 * SECOND, 30 * MINUTE])('is left alone for the %d ms of its Retry-After', async (retryAfterMs) => {
    const rig = await start({ hubs: 2 });
    rig.answer = () => ((rig.answer = () => undefined), { ...DOWN, retryAfterMs });
    crash(rig);
    expect(await rig.titlesAfter(retryAfterMs + A_WHILE)).toEqual([FAILING]);
    const [first, second] = rig.requests.slice(-2);
    expect(second.at - first.at).toBeGreaterThanOrEqual(retryAfterMs);
  });

  it('that refuses the URL is tried three times, once for each later message, and at once when the URL is replaced', async () => {
    const rig = await start();
    rig.answer = ({ to }) => (to === 'ops' ? { message: 'HTTP 404', isPermanent: true } : undefined);
    crash(rig);
    await rig.pass(HOUR / 2);
    expect(rig.requests).toHaveLength(1 + 3);
    rig.report();
    await rig.pass(HOUR / 2);
    expect(rig.requests).toHaveLength(1 + 4);
    rig.files['ops.url'] = 'https://new.invalid/hook';
    expect(await rig.titlesAfter(MINUTE)).toEqual([FAILING, RECOVERED]);
  });

  it.each([400, 404])('that answers %d to everything for a while gets the page once it is mended', async (status) => {
    const rig = await start();
    rig.answer = () => ({ message: `HTTP ${status}`, isPermanent: true, isRejected: status === 400 });
    crash(rig);
    await rig.pass(A_WHILE);
    expect(rig.requests).toHaveLength(1 + 3);
    rig.answer = () => undefined;
    expect(await rig.titlesAfter(HOUR / 2)).toEqual([FAILING]);
  });

  it('that rejects more messages than the outbox holds still gets a page', async () => {
    const rig = await start();
    rig.answer = ({ body }) =>
      body.type === 'workload.failed' ? undefined : { message: 'HTTP 400', isPermanent: true, isRejected: true };
    for (let commit = 0; commit < 22; commit++) await (refuse(rig, commit), rig.pass(MINUTE));
    crash(rig);
    expect(await rig.titlesAfter(3 * MINUTE)).toEqual([FAILING]);
  });

  it('that rejects one message still gets the next', async () => {
    const rig = await start();
    rig.answer = ({ body }) =>
      body.type === 'source.refused' ? { message: 'HTTP 400', isPermanent: true, isRejected: true } : undefined;
    refuse(rig, 1);
    crash(rig);
    expect(await rig.titlesAfter(2 * MINUTE)).toEqual([FAILING]);
    expect(warnings(rig)).toContain('The receiver rejects a notification, which is dropped');
  });

  it('that hangs delays neither another Notifier nor the shutdown, and its message is left for the next hub', async () => {
    const rig = await start({ notifiers: [notifier('hangs'), notifier('works')] });
    rig.answer = (request) => (request.to === 'hangs' ? hang(request) : undefined);
    crash(rig);
    expect(await rig.titlesAfter(80 * SECOND)).toEqual([FAILING]);
    const [[hub], { now }] = [rig.hubs, rig.scheduler];
    hub.stopping.abort();
    await rig.pass(MINUTE);
    expect(hub.stoppedAt - now).toBeLessThan(SECOND);
    rig.answer = () => undefined;
    rig.startHub();
    await rig.pass(5 * MINUTE);
    expect(rig.take()).toMatchObject([{ notifier: 'hangs', title: FAILING }]);
  });
});

it('summarises what is over the rate limit, and keeps to a sixth of the push budget', async () => {
  const fleet = {
    apiVersion: 'gitmada.io/v1alpha1',
    kind: 'Fleet',
    metadata: { name: 'f' },
    spec: { pushesPerMinute: 36 },
  };
  const rig = await NotifyRig.of(['a'], [fleet, deployment('web', 1)]);
  for (let commit = 0; commit < 120; commit++) {
    refuse(rig, commit);
    if (commit === 100) crash(rig);
    await rig.pass(10 * SECOND);
  }
  expect(rig.pushes).toBeLessThanOrEqual(2 * 6 + 21 * 6);
  await rig.pass(10 * MINUTE);
  const messages = rig.take();
  expect(messages.length).toBeLessThanOrEqual(20 + 22);
  const summaries = messages.filter(({ event }) => event === 'Summary');
  expect(summaries.at(-1).title).toMatch(/^Summary of \d+ messages? that had to wait: \d+ SourceRefused/);
  expect(summaries.flatMap(({ lines }) => lines).filter((line) => line.startsWith(FAILING))).toHaveLength(1);
});

describe('the ref', () => {
  const damage = {
    deleted: ({ repository }) => repository.setRef(REF, undefined),
    damaged: ({ repository }) => repository.commit(REF, { 'notifications.json': '{' }, { parents: [] }),
    rewound: ({ repository }, earlier) => repository.setRef(REF, earlier),
    forged: ({ repository }) => repository.commit(REF, repository.files(REF), { parents: [] }),
  };

  it.each(Object.keys(damage))(
    'that is %s is repaired by a running hub, and costs a new hub one summary',
    async (how) => {
      const keys = keysOf('hub');
      const rig = await start({ keys });
      const earlier = rig.repository.refs.get(REF);
      crash(rig);
      await rig.titlesAfter(5 * MINUTE);
      damage[how](rig, earlier);
      expect(await rig.titlesAfter(5 * MINUTE)).toEqual([]);
      expect(warnings(rig)).toEqual([expect.stringContaining('cannot be used, and is replaced')]);
      expect(rig.repository.files(REF)['notifiers.json']).toContain('CrashLoopBackOff');
      rig.hubs[0].alive = false;
      damage[how](rig, earlier);
      rig.startHub({ keys });
      expect(await rig.titlesAfter(A_WHILE)).toEqual([
        how === 'rewound' ? FAILING : 'Notifier ops works. 1 problem is open',
      ]);
    },
  );

  it('is signed again with a new key, so that the old one can go', async () => {
    const rig = await start({ keys: keysOf('old') });
    rig.hubs[0].alive = false;
    const during = rig.startHub({ keys: keysOf('new', 'old') });
    await rig.pass(MINUTE);
    during.alive = false;
    rig.startHub({ keys: keysOf('new') });
    expect([await rig.titlesAfter(A_WHILE), warnings(rig)]).toEqual([[], []]);
  });

  it('that the host refuses loses no page, and is written once the host takes it', async () => {
    const rig = await start();
    rig.repository.accepts = () => false;
    crash(rig);
    expect(await rig.titlesAfter(4 * MINUTE)).toEqual([FAILING]);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
    expect(warnings(rig)).toEqual([expect.stringContaining('Could not push the record')]);
    expect(rig.hubs[0].notifications.state.isUnrecorded).toBe(true);
    rig.repository.accepts = () => true;
    await rig.pass(5 * MINUTE);
    rig.hubs[0].alive = false;
    rig.startHub();
    expect(await rig.titlesAfter(A_WHILE)).toEqual([]);
  });

  it('grows by fast-forwards on a host that refuses force-pushes', async () => {
    const rig = await start();
    const { repository } = rig;
    repository.accepts = ([{ from, to }]) => repository.store.readCommit(to).parents[0] === from;
    crash(rig);
    expect([await rig.titlesAfter(2 * MINUTE), warnings(rig)]).toEqual([[FAILING], []]);
  });

  it('of a newer format is left alone', async () => {
    const rig = await start();
    const newer = rig.repository.commit(REF, { 'notifications.json': '{"formatVersion":2}' }, { parents: [] });
    crash(rig);
    expect(await rig.titlesAfter(A_WHILE)).toEqual([FAILING]);
    expect(rig.repository.refs.get(REF)).toBe(newer);
  });

  it('forgets a removed Notifier, and is then not even listed', async () => {
    let listings = 0;
    const rig = await start({
      remote: (plain) => ({ ...plain, listRefs: (...args) => (listings++, plain.listRefs(...args)) }),
    });
    rig.notifiers = [];
    await rig.commit(...rig.objects);
    await rig.pass(MINUTE);
    expect(rig.repository.files(REF)['notifiers.json']).not.toContain('ops');
    listings = 0;
    await rig.pass(HOUR);
    expect(listings).toBe(0);
  });
});

describe('hub --once', () => {
  const run = async (rig, afterMs = 0) => (await rig.pass(afterMs), await rig.runOnce(), rig.titlesAfter(0));

  it('sends what is due in each run, and times a vague failure across runs', async () => {
    const rig = await start({ hubs: 0 });
    expect(await run(rig)).toEqual(['Notifier ops works. No problem is open']);
    crash(rig);
    expect(await run(rig)).toEqual([FAILING]);
    const { pushes } = rig;
    expect([await run(rig, HOUR), rig.pushes]).toEqual([[], pushes]);
    rig.report();
    expect(await run(rig)).toEqual([RECOVERED]);
    rig.report({ web: { health: 'Unhealthy' } });
    expect([await run(rig), await run(rig, 2 * MINUTE), await run(rig, 10 * MINUTE)]).toEqual([[], [], [FAILING]]);
  });

  it('waits half a minute for a receiver that hangs, and leaves the message to a later run', async () => {
    const rig = await start({ hubs: 0 });
    rig.answer = hang;
    expect(await rig.runOnce()).toBeLessThan(31 * SECOND);
    rig.answer = () => undefined;
    expect(await run(rig, 5 * MINUTE)).toHaveLength(1);
  });

  it('sends no message that it could not record, since every run would repeat it', async () => {
    const rig = await start({ hubs: 0 });
    rig.repository.accepts = () => false;
    expect(await run(rig)).toEqual([]);
    expect(warnings(rig)).toEqual([expect.stringContaining('Could not push the record')]);
  });
});
