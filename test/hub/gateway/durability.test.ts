import { describe, expect, it } from 'vitest';
import { writeFiles } from '../../../src/git/trees.js';
import { HubStopped } from '../../../src/hub/read/consistency.js';
import { LEDGER_REF, STATE_REF, statusRef } from '../../../src/state/refs.js';
import { readWorkStamp } from '../../../src/state/work-branch.js';
import { APP, GatewayRig, agentKey, claim, codes, keysOf, member, newKey, report, source, valueOn } from './rig.js';

const OK = { ok: true };
const STALE = { ok: false, reason: expect.stringMatching(/^stale: /) };

describe('a work commit', () => {
  it('is served only once one push has stored it with its ledger', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    let changes = 0;
    gateway.watch('a', () => changes++);
    const release = rig.holdNextPush();
    rig.commit(source('two'), hub);
    await rig.run(100, hub);
    expect([rig.pushes.at(-1).refs, valueOn(gateway, 'a'), changes]).toEqual([['ledger', 'state'], 'one', 0]);
    release();
    await rig.run(0, hub);
    expect([valueOn(gateway, 'a'), changes]).toEqual(['two', 1]);
    expect(readWorkStamp(gateway.store, gateway.tipsOf('a').work).ledgerCommit).toBe(rig.repo.refs.get(LEDGER_REF));
    expect([...rig.repo.refs.keys()].sort()).toEqual([LEDGER_REF, STATE_REF, 'refs/heads/main']);
  });

  it.each([
    ['has no atomic pushes', { isAtomic: false }],
    ['takes one ref in each push', { hook: (_, updates) => updates.length > 1 && 'too many refs' }],
  ])('follows the reports and the ledger, on a host that %s', async (_, host) => {
    const { rig, hub, gateway } = await GatewayRig.running();
    Object.assign(rig, host);
    const { commit } = report(gateway, 'a');
    const [work, seen] = [gateway.tipsOf('a').work, []];
    rig.repo.onRef(({ ref }) => seen.push([ref, rig.stored('a').status === commit, rig.stored('a').work === work]));
    rig.commit(source('two'), hub);
    await rig.run(0, hub);
    expect(seen.slice(1)).toEqual([
      [STATE_REF, true, true],
      [LEDGER_REF, true, true],
      [STATE_REF, true, false],
    ]);
    expect(valueOn(gateway, 'a')).toBe('two');
  });

  it('is written by a hub that serves no gateway, too', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    rig.commit(source('two'));
    await rig.hub({ gateway: undefined, intervalMs: undefined, wake: undefined }).step();
    expect((await rig.read()).gatewayStamp.gateway).toBeUndefined();
    await rig.run(10_000, hub);
    expect(valueOn(gateway, 'a')).toBe('two');
  });

  it('stays available while the agent may walk back to it', async () => {
    const { rig, hub, gateway } = await GatewayRig.running(source('one', undefined, 6000));
    const publish = async (value) => (rig.commit(source(value, undefined, 6000), hub), rig.run(3000, hub));
    report(gateway, 'a');
    for (let count = 0; count < 52; count++) {
      await publish(`v${count}`);
      if (count === 49) report(gateway, 'a');
    }
    expect(['a', 'b'].map((name) => rig.stored(name).earlier.length)).toEqual([2, 50]);
    report(gateway, 'a', { applied: false, waitsFor: '/Secret/default/x' });
    report(gateway, 'b');
    await rig.run(3000, hub);
    const restarted = rig.hub();
    await rig.run(0, restarted);
    expect(['a', 'b'].map((name) => restarted.gateway.commitsOf(name).length)).toEqual([4, 2]);
  });
});

describe('a plain report', () => {
  it('is acknowledged at once, and lands with the decision that rests on it', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const [sent, pushes] = [report(gateway, 'a'), rig.pushes.length];
    expect([await sent.answer, gateway.tipsOf('a').status, rig.stored('a').status]).toEqual([
      OK,
      sent.commit,
      undefined,
    ]);
    await rig.run(200, hub);
    const { ledger, reports, refs } = await rig.read();
    expect([ledger.members.get('a').liveness, reports.get('a').works.get(APP).applied]).toEqual(['Reporting', true]);
    expect([refs.get(statusRef('a')), rig.pushes.length - pushes]).toEqual([sent.commit, 1]);
  });

  it('reaches the hub without a request to the host, and does not put off its polls', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    report(gateway, 'a');
    await rig.run(1000, hub);
    const listings = rig.listings;
    rig.commit(source('two'));
    for (let count = 0; count < 40; count++) {
      report(gateway, 'a', { message: `m${count}` });
      await rig.run(250, hub);
      expect(hub.view.reports.get('a').works.get(APP).message).toBe(`m${count}`);
    }
    expect(rig.listings - listings).toBeLessThan(3);
    expect(valueOn(gateway, 'a')).toBe('two');
  });

  it.each([
    ['unsigned', null],
    ['signed by another key', newKey()],
  ])('is refused if it is %s', async (_, key) => {
    const { gateway } = await GatewayRig.running();
    expect(await report(gateway, 'a', {}, { key }).answer).toEqual({
      ok: false,
      reason: expect.stringMatching(/signed/),
    });
    expect(gateway.tipsOf('a').status).toBeUndefined();
  });

  it('is taken while the host is down, in bounded memory, and without asking that host more often', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    rig.isDown = true;
    await rig.run(10_000, hub);
    const [listings, pending] = [rig.listings, report(gateway, 'b', claim())];
    let last;
    for (let count = 0; count < 100; count++) {
      last = report(gateway, 'a', { message: `${count}`.padEnd(10_000) });
      await rig.run(100, hub);
    }
    expect([last.result, pending.result, valueOn(gateway, 'a')]).toEqual([OK, undefined, 'one']);
    expect(gateway.store.bytes).toBeLessThan(100_000);
    expect(rig.listings - listings).toBe(1);
    rig.isDown = false;
    await rig.run(20_000, hub);
    expect([pending.result, rig.stored('a').status]).toEqual([OK, last.commit]);
  });
});

describe('a report about a Job', () => {
  const unreadable = (store) => writeFiles(store, new Map([['agent.json', store.writeBlob('{')]]));

  it.each([
    ['a claim', claim({ id: 's2' }), {}],
    ['a count', claim({ succeeded: 1 }), {}],
    ['an outcome', claim({ state: 'Complete' }), {}],
    ['a claim that is gone', {}, {}],
    ['a page of runs/', claim(), { started: new Map([[0, '']]) }],
    ['a report that cannot be read', {}, { files: unreadable }],
  ])('is invisible and unanswered until it has landed: %s', async (_, entry, header) => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const first = report(gateway, 'a', claim());
    await rig.run(60_000, hub);
    const release = rig.holdNextPush();
    const sent = report(gateway, 'a', entry, header);
    await rig.run(200, hub);
    expect([sent.result, gateway.tipsOf('a').status]).toEqual([undefined, first.commit]);
    expect(gateway.commitsOf('a')).not.toContain(sent.commit);
    release();
    await rig.run(0, hub);
    expect([sent.result, gateway.tipsOf('a').status, rig.stored('a').status]).toEqual([OK, sent.commit, sent.commit]);
  });

  it('is plain if it only repeats what has landed', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    report(gateway, 'a', claim());
    await rig.run(1000, hub);
    expect(hub.view.reports.get('a').works.get(APP).share.state).toBe('Claimed');
    expect(await report(gateway, 'a', { ...claim(), health: 'Unknown' }).answer).toEqual(OK);
  });

  it('gives way to a later push, unless it is on its way to the host', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const timeout = new AbortController();
    const replaced = report(gateway, 'a', claim());
    const inFlight = report(gateway, 'a', claim({ uid: 'u2' }), { signal: timeout.signal });
    const release = rig.holdNextPush();
    await rig.run(200, hub);
    timeout.abort(new Error('timed out'));
    const late = report(gateway, 'a');
    await rig.run(200, hub);
    expect([replaced.result, inFlight.result.message, late.result]).toEqual([STALE, 'timed out', undefined]);
    release();
    await rig.run(0, hub);
    expect([late.result, gateway.tipsOf('a').status]).toEqual([STALE, inFlight.commit]);
  });

  it('wins over later reports if its unanswered push lands after all', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const land = rig.loseNextPush();
    const first = report(gateway, 'a', claim());
    rig.hook = () => void (rig.isDown = true);
    await rig.run(200, hub);
    const second = report(gateway, 'a', claim({ uid: 'u2' }));
    land();
    Object.assign(rig, { isDown: false, hook: () => undefined });
    await rig.run(20_000, hub);
    expect([second.result, gateway.tipsOf('a').status]).toEqual([STALE, first.commit]);
  });

  it('is acknowledged by only one of two active hubs', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const other = rig.hub();
    await rig.run(30_000, hub, other);
    const sent = [report(gateway, 'a', claim()), report(other.gateway, 'a', claim({ uid: 'u2' }))];
    const plain = report(other.gateway, 'b');
    await rig.run(90_000, hub, other);
    const winner = sent.find(({ result }) => result.ok);
    expect(sent.map(({ result }) => result.ok).sort()).toEqual([false, true]);
    for (const each of [gateway, other.gateway])
      expect([each.tipsOf('a').status, each.tipsOf('b').status]).toEqual([winner.commit, plain.commit]);
  });
});

describe('a host that lists older refs', () => {
  async function withClaim() {
    const running = await GatewayRig.running();
    const { rig, hub, gateway } = running;
    const [version, backup] = [rig.repo.version, rig.repo.snapshot()];
    rig.commit(source('two'), hub);
    await rig.run(0, hub);
    const { commit } = report(gateway, 'a', claim());
    await rig.run(60_000, hub);
    return { ...running, version, backup, commit };
  }

  /** What an agent reports that had accepted this gateway's commit, and is now served an older one. */
  function proofOf(gateway, name) {
    const { work } = gateway.tipsOf(name);
    const refusal = { commit: 'c', reason: 'Stale', message: 'm', proof: gateway.store.read(work).data.toString() };
    return { accepted: readWorkStamp(gateway.store, work), refusal };
  }

  it('changes nothing if it only lags', async () => {
    const { rig, hub, gateway, version, commit } = await withClaim();
    const refs = rig.repo.refs;
    rig.laggingAt = version;
    await rig.run(120_000, hub);
    expect([valueOn(gateway, 'a'), gateway.tipsOf('a').status, rig.repo.refs]).toEqual(['two', commit, refs]);
    expect(rig.loopOf(hub).errors).toEqual([]);
    rig.laggingAt = undefined;
    rig.commit(source('three'), hub);
    await rig.run(80_000, hub);
    expect(valueOn(gateway, 'a')).toBe('three');
  });

  it.each([
    ['deleted', (rig) => rig.repo.setRef(STATE_REF, undefined)],
    ['overwritten', (rig) => rig.repo.commit(STATE_REF, { 'state.json': '{"formatVersion":9}' })],
  ])('gets the state branch back if that was %s', async (_, damage) => {
    const { rig, hub, commit } = await withClaim();
    const before = rig.stored('a');
    damage(rig);
    await rig.run(20_000, hub);
    expect([rig.stored('a'), before.status, rig.loopOf(hub).errors]).toEqual([before, commit, []]);
  });

  it('stops the hub if it was restored, and --recover goes on from the newest work', async () => {
    const { rig, hub, backup, commit } = await withClaim();
    rig.repo.restore(backup);
    await rig.run(20_000, hub);
    expect(rig.loopOf(hub).errors[0]).toBeInstanceOf(HubStopped);
    rig.commit(source('two'));
    const recovered = rig.hub({ recover: true });
    await rig.run(0, recovered);
    const { epoch } = readWorkStamp(recovered.gateway.store, recovered.gateway.tipsOf('a').work);
    expect([epoch, valueOn(recovered.gateway, 'a'), rig.stored('a').status]).toEqual([2, 'two', commit]);
  });

  it("stops a new hub once an agent proves the restore, and keeps that agent's report for the recovery", async () => {
    const { rig, gateway, backup } = await withClaim();
    rig.repo.restore(backup);
    const hub = rig.hub();
    await rig.run(0, hub);
    const { commit } = report(hub.gateway, 'b', {}, proofOf(gateway, 'b'));
    await rig.run(200, hub);
    expect([rig.loopOf(hub).errors[0]?.name, rig.stored('b').status]).toEqual(['HubStopped', commit]);
  });

  it('is not decided from, after an outage, until the agents have said whether it is a backup', async () => {
    const { rig, gateway, backup } = await withClaim();
    rig.repo.restore(backup);
    rig.commit(source('three'));
    rig.time += 600_000;
    const hub = rig.hub();
    await rig.run(20_000, hub);
    const sent = [report(hub.gateway, 'a', {}, proofOf(gateway, 'a'))];
    await rig.run(20_000, hub);
    expect([valueOn(hub.gateway, 'a'), rig.loopOf(hub).errors]).toEqual(['one', []]);
    sent.push(report(hub.gateway, 'b', {}, proofOf(gateway, 'b')));
    await rig.run(1000, hub);
    expect(rig.loopOf(hub).errors[0]).toBeInstanceOf(HubStopped);
    expect(['a', 'b'].map((name) => rig.stored(name).status)).toEqual(sent.map(({ commit }) => commit));
  });

  it('is decided from after a minute if an agent never answers', async () => {
    const { rig } = await withClaim();
    rig.commit(source('three'));
    rig.time += 600_000;
    const hub = rig.hub();
    await rig.run(59_000, hub);
    expect(valueOn(hub.gateway, 'a')).toBe('two');
    await rig.run(1000, hub);
    expect(valueOn(hub.gateway, 'a')).toBe('three');
  });

  it('keeps the reports on a branch that an earlier key of the hub signed', async () => {
    const { rig, commit } = await withClaim();
    const hub = rig.hub({ keys: keysOf(newKey()), trustLedger: rig.repo.refs.get(LEDGER_REF) });
    await rig.run(20_000, hub);
    expect([hub.gateway.tipsOf('a').status, valueOn(hub.gateway, 'a')]).toEqual([commit, 'two']);
    expect(rig.loopOf(hub).errors).toEqual([]);
  });
});

describe('a key', () => {
  const next = newKey();

  it('stops working when the commit is read, and starts when it has landed', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const seen = [];
    gateway.watch('a', () => seen.push(gateway.keysOf('a')));
    const pending = report(gateway, 'a', claim());
    const release = rig.holdNextPush();
    rig.commit(source('one', [member('a', [next]), member('b')]), hub);
    await rig.run(0, hub);
    expect([seen.at(-1), seen.length > 0, pending.result.ok]).toEqual([undefined, true, false]);
    release();
    await rig.run(0, hub);
    expect([seen.at(-1), rig.stored('a').status]).toEqual([[next.publicKey], undefined]);
  });

  it('never works if its commit is refused, although a new hub serves', async () => {
    const { rig } = await GatewayRig.running();
    rig.commit([...source('two', [member('a', [agentKey, next]), member('c')]), { kind: 'Broken' }]);
    const hub = rig.hub();
    expect(hub.gateway.isReady).toBe(false);
    await rig.run(20_000, hub);
    expect(codes(rig.loopOf(hub).last)).toContain('SourceRefused');
    expect([hub.gateway.isReady, valueOn(hub.gateway, 'a')]).toEqual([true, 'one']);
    expect(['a', 'c'].map((name) => hub.gateway.keysOf(name))).toEqual([[agentKey.publicKey], undefined]);
  });
});

it('a standby pushes nothing, and serves the latest work once it is active', async () => {
  const { rig, hub } = await GatewayRig.running();
  const standby = rig.hub({ gateway: { isStandby: true } });
  rig.commit(source('two'));
  const pushes = rig.pushes.length;
  await rig.run(70_000, standby);
  expect([rig.pushes.length, standby.gateway.isReady]).toEqual([pushes, false]);
  await rig.run(0, hub);
  const pending = report(hub.gateway, 'a', claim());
  hub.setActive(false);
  standby.setActive(true);
  expect([(await pending.answer).ok, standby.gateway.isReady]).toEqual([false, false]);
  await rig.run(0, standby);
  expect([standby.gateway.isReady, valueOn(standby.gateway, 'a')]).toEqual([true, 'two']);
});
