import { describe, expect, it } from 'vitest';
import { withGitLabWebhooks } from '../../../src/forge/gitlab-webhooks.js';
import { RESTART_BYTES } from '../../../src/gateway/repository/next-state.js';
import { ObjectStore } from '../../../src/git/object-store.js';
import { registerGatewayPushes } from '../../../src/hub/gateway/metrics.js';
import { Metrics } from '../../../src/runtime/metrics.js';
import { HISTORY_LIMIT } from '../../../src/state/commits.js';
import { LEDGER_REF, STATE_REF, workRef } from '../../../src/state/refs.js';
import { signingStore } from '../../../src/state/trust.js';
import { readWorkCommit, readWorkStamp } from '../../../src/state/work-branch.js';
import { commitFiles } from '../../git/fixtures.js';
import { approval, cluster, configMap, policy } from '../../support/manifests.js';
import { APP, GatewayRig, claim, codes, hubKey, keysOf, member, report, source, valueOn } from './rig.js';

describe('the budget', () => {
  it('gives an idle fleet one push a minute, which readers see as a sign of life', async () => {
    const { rig, hub } = await GatewayRig.running();
    const pushes = rig.pushes.length;
    await rig.run(600_000, hub);
    expect(rig.pushes.slice(pushes).map(({ refs }) => refs)).toEqual(Array(10).fill(['state']));
    expect(rig.time - (await rig.read()).gatewayStamp.time).toBeLessThan(60_000);
  });

  it('leaves a fleet without a gateway alone', async () => {
    const rig = new GatewayRig();
    const hub = rig.hub();
    for (let count = 0; count < 8; count++) {
      rig.commit([cluster('a'), policy('all'), configMap('app', { value: `${count}` })], hub);
      await rig.run(0, hub);
    }
    await rig.run(130_000, hub);
    expect([rig.pushes.length, rig.repo.refs.has(STATE_REF)]).toEqual([16, false]);
  });

  it('holds across restarts, and says so when a decision waits long', async () => {
    const rig = new GatewayRig();
    let hub;
    for (let count = 0; count < 9; count++) {
      rig.commit(source(`v${count}`));
      await rig.run(1000, (hub = rig.hub()));
    }
    await rig.run(35_000, hub);
    expect([valueOn(hub.gateway, 'a'), codes(rig.loopOf(hub).last)]).toEqual(['v5', ['PushBudgetSpent']]);
    await rig.run(20_000, hub);
    expect([valueOn(hub.gateway, 'a'), codes(rig.loopOf(hub).last), rig.busiestMinute]).toEqual(['v8', [], 6]);
  });

  it('keeps a push for a new commit, and serves other claims, while one cluster claims in a loop', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    let other;
    for (let second = 0; second < 120; second++) {
      report(gateway, 'a', claim({ succeeded: second }));
      if (second === 70) other = report(gateway, 'b', claim());
      if (second === 100) expect(other.result).toEqual({ ok: true });
      await rig.run(1000, hub);
    }
    rig.commit(source('two'), hub);
    await rig.run(0, hub);
    expect([valueOn(gateway, 'b'), rig.busiestMinute]).toEqual(['two', 6]);
  });

  it('keeps a push for a new commit while one cluster adds and removes a taint in a loop', async () => {
    const when = (status) => [{ conditionType: 'Ready', operator: 'In', statusValues: [status] }];
    const tainting = {
      apiVersion: 'policy.karmada.io/v1alpha1',
      kind: 'ClusterTaintPolicy',
      metadata: { name: 'unready' },
      spec: {
        addOnConditions: when('False'),
        removeOnConditions: when('True'),
        taints: [{ key: 'unready', effect: 'NoSchedule' }],
      },
    };
    const { rig, hub, gateway } = await GatewayRig.running([...source(), tainting]);
    await rig.run(60_000, hub);
    for (let second = 0; second < 20; second++) {
      const conditions = [{ type: 'Ready', status: second % 2 ? 'True' : 'False' }];
      report(gateway, 'a', {}, { status: { conditions } });
      await rig.run(1000, hub);
      if (second === 0) expect(hub.view.ledger.members.get('a').taints).toHaveLength(1);
    }
    rig.commit([...source('two'), tainting], hub);
    await rig.run(0, hub);
    expect(valueOn(gateway, 'b')).toBe('two');
  });

  it('rests again after an agent has gone back to the report that landed', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const first = report(gateway, 'a');
    await rig.run(60_000, hub);
    const push = { from: report(gateway, 'a').commit, to: first.commit, objects: new Map() };
    await gateway.pushStatus('a', push, new AbortController().signal);
    await rig.run(60_000, hub);
    expect(hub.gatewayPushes.reports).toBe(0);
  });

  it('counts both halves of a push that is split for GitLab', async () => {
    const annotations = { 'gitmada.io/state-repo': 'git@git.example.com:fleet' };
    const clusters = [member('a'), ...['c', 'd', 'e', 'f'].map((name) => cluster(name, { annotations }))];
    const rig = new GatewayRig();
    const hub = rig.hub({ remote: withGitLabWebhooks(rig.remote) });
    for (let count = 0; count < 8; count++) {
      rig.commit(source(`v${count}`, clusters), hub);
      await rig.run(count < 7 ? 5000 : 180_000, hub);
    }
    const work = readWorkCommit(rig.repo.store, rig.repo.refs.get(workRef('f'))).works.get(APP).work;
    expect([work.manifest.data.value, rig.busiestMinute]).toEqual(['v7', 6]);
  });

  it('is shared with another client, such as notifications, and starves neither', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const [store, remote] = [new ObjectStore(), hub.withinBudget(rig.remote)];
    let landed = 0;
    void (async () => {
      for (; landed < 4; landed++) {
        const updates = [{ ref: `refs/gitmada/n${landed}`, from: undefined, to: commitFiles(store, { a: 'b' }) }];
        await remote.push(store, { updates });
      }
    })();
    const claims = [];
    for (let second = 0; second < 100; second++) {
      claims.push(report(gateway, 'a', claim({ succeeded: second })));
      await rig.run(1000, hub);
    }
    expect([landed, rig.busiestMinute]).toEqual([4, 5]);
    expect(claims.filter(({ result }) => result?.ok).length).toBeGreaterThan(3);
  });

  it('takes strict turns with that client, although the hub must first list the refs, and a new commit is no turn', async () => {
    const rig = new GatewayRig();
    const listRefs = async (names) => (await rig.clock.sleep(300, undefined), rig.remote.listRefs(names));
    const hub = rig.hub({ remote: { ...rig.remote, listRefs } });
    rig.commit(source());
    await rig.run(2000, hub);
    const [store, remote] = [new ObjectStore(), hub.withinBudget(rig.remote)];
    const updates = [{ ref: 'refs/gitmada/other', from: undefined, to: commitFiles(store, { a: 'b' }) }];
    void (async () => {
      for (;;) await remote.push(store, { updates });
    })();
    for (let second = 0; second < 160; second += 8) {
      if (second === 48 || second === 112) rig.commit(source(`v${second}`), hub);
      report(hub.gateway, 'a', claim({ succeeded: second }));
      await rig.run(8000, hub);
    }
    const order = rig.pushes.slice(4).map(({ refs }) => refs.join('+'));
    expect(order.join(' ')).not.toMatch(/other (ledger\+state )?other/);
    expect(order.filter((each) => each === 'other').length).toBeGreaterThan(2);
  });

  it("covers a cluster whose branches stay in the source's repository, across restarts too", async () => {
    const plain = cluster('c', { annotations: { 'gitmada.io/state-repo': 'git@git.example.com:fleet' } });
    const rig = new GatewayRig();
    let hub;
    for (let count = 0; count < 10; count++) {
      rig.commit(source(`v${count}`, [member('a'), plain]));
      await rig.run(count < 9 ? 7000 : 120_000, (hub = rig.hub()));
      rig.forgetTimers();
    }
    const work = readWorkCommit(rig.repo.store, rig.repo.refs.get(workRef('c'))).works.get(APP).work;
    expect([valueOn(hub.gateway, 'a'), work.manifest.data.value, codes(rig.loopOf(hub).last)]).toEqual([
      'v9',
      'v9',
      [],
    ]);
    expect(rig.busiestMinute).toBeLessThanOrEqual(6);
  });

  it('is shown in metrics', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const metrics = new Metrics('hub');
    registerGatewayPushes(metrics, () => hub.gatewayPushes);
    report(gateway, 'a');
    report(gateway, 'b', claim());
    rig.time += 3000;
    const { body } = await metrics.route.handle();
    expect(body.match(/(?<=^gitmada_gateway_).*/gm)).toEqual([
      'pushes_total{class="Urgent"} 1',
      'pushes_total{class="Decision"} 0',
      'pushes_total{class="Report"} 1',
      'pushes_total{class="Other"} 0',
      `last_push_timestamp_seconds ${rig.pushes.at(-1).at / 1000}`,
      'push_budget_left 5',
      'decision_wait_seconds 0',
      'pending_reports 2',
      'pending_job_reports 1',
      'oldest_pending_report_seconds 3',
    ]);
  });

  it('counts pushes that fail', async () => {
    const { rig, hub } = await GatewayRig.running();
    rig.hook = () => 'pre-receive hook declined';
    rig.commit(source('two'), hub);
    await rig.run(300_000, hub);
    expect(rig.busiestMinute).toBeLessThanOrEqual(6);
    expect(rig.loopOf(hub).last.diagnostics).toMatchObject([{ code: 'PushRefused', message: /hook declined/ }]);
    rig.hook = () => undefined;
    await rig.run(80_000, hub);
    expect([valueOn(hub.gateway, 'a'), codes(rig.loopOf(hub).last)]).toEqual(['two', []]);
  });
});

describe("a host that refuses one cluster's report", () => {
  const names = Array.from({ length: 16 }, (_, index) => `c${index}`);
  const refusing = (text, message) => (objects) =>
    objects.some(({ data }) => data.includes(text)) ? message : undefined;

  it.each([
    ['pre-receive hook declined', 150_000],
    ['push declined (GH013: secret found, path: clusters/c11/status/works/07.json:1)', 40_000],
  ])('takes all the others: %s', async (message, ms) => {
    const fleet = (value) =>
      source(
        value,
        names.map((name) => member(name)),
      );
    const { rig, hub, gateway } = await GatewayRig.running(fleet('one'));
    rig.hook = refusing('ghp_secret', message);
    const sent = names.map((name) => report(gateway, name, name === 'c11' ? { message: 'ghp_secret' } : {}));
    rig.commit(fleet('two'), hub);
    await rig.run(0, hub);
    expect(valueOn(gateway, 'c11')).toBe('two');
    await rig.run(ms, hub);
    expect(names.filter((name, at) => rig.stored(name).status !== sent[at].commit)).toEqual(['c11']);
    expect(rig.loopOf(hub).last.diagnostics).toMatchObject([{ code: 'ReportRefused', cluster: 'c11' }]);
    expect([(await rig.read()).ledger.members.get('c11').liveness, rig.busiestMinute <= 6]).toEqual([
      'NeverReported',
      true,
    ]);

    await rig.run(60_000, hub);
    const clean = report(gateway, 'c11');
    await rig.run(30_000, hub);
    expect([clean.result, codes(rig.loopOf(hub).last)]).toEqual([{ ok: true }, []]);
  });

  it('decides from the report that landed, and not from the refused one', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    report(gateway, 'a', { message: 'fine' });
    await rig.run(60_000, hub);
    rig.hook = refusing('ghp_secret', 'declined');
    report(gateway, 'a', { message: 'ghp_secret' });
    await rig.run(60_000, hub);
    expect(hub.view.reports.get('a').works.get(APP).message).toBe('fine');
    expect((await report(gateway, 'a').answer).reason).toMatch(/refused this cluster's report/);
  });

  it("takes another cluster's claim, although the first swaps its report in time for each trial", async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    const refuses = refusing('ghp_secret', 'declined: clusters/a/status/works/07.json');
    let isPoisoned = true;
    rig.hook = (objects) => {
      const reason = refuses(objects);
      isPoisoned = reason === undefined;
      return reason;
    };
    const sent = report(gateway, 'b', claim());
    for (let second = 0; second < 40; second += 2) {
      report(gateway, 'a', { message: isPoisoned ? `ghp_secret ${second}` : `${second}` });
      await rig.run(2000, hub);
    }
    expect(sent.result).toEqual({ ok: true });
  });

  it.each([
    ['says nothing', 'declined'],
    ['quotes a path that the report made up', 'declined: "/c0/status/" looks like a token'],
  ])(
    'finds a cluster that swaps its report after each refusal, and remembers it, if the host %s',
    async (_, message) => {
      const { rig, hub, gateway } = await GatewayRig.running(
        source(
          'one',
          names.slice(0, 3).map((name) => member(name)),
        ),
      );
      const refuses = refusing('ghp_secret', message);
      let [refused, isPoisoned] = [0, true];
      rig.hook = (objects) => {
        if (refuses(objects)) [refused, isPoisoned] = [refused + 1, false];
        return refuses(objects);
      };
      let [sent, refusedAtFirst] = [undefined, 0];
      for (let second = 0; second < 600; second += 12) {
        if (second === 360) refusedAtFirst = refused;
        if (sent && rig.stored('c2').status === sent.commit) isPoisoned = true;
        for (const name of names.slice(0, 2)) report(gateway, name, { message: `${second}` });
        if (isPoisoned) sent = void report(gateway, 'c2', { message: 'ghp_secret' });
        else if (!sent || sent.result?.ok === false) sent = report(gateway, 'c2');
        await rig.run(12_000, hub);
      }
      expect(rig.logs.filter(({ code }) => code === 'ReportRefused').map(({ cluster }) => cluster)).toContain('c2');
      expect(refused - refusedAtFirst).toBeLessThanOrEqual(2);
    },
  );

  it('takes the next report of a cluster that has already replaced its refused one', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    let next;
    rig.hook = (objects) => {
      const reason = refusing('ghp_secret', 'declined')(objects);
      if (reason) next ??= report(gateway, 'a');
      return reason;
    };
    report(gateway, 'a', { message: 'ghp_secret' });
    await rig.run(70_000, hub);
    expect([rig.stored('a').status, codes(rig.loopOf(hub).last)]).toEqual([next.commit, []]);
  });

  it('blames no cluster if it refuses everything', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    rig.hook = () => 'protected branch';
    const sent = report(gateway, 'a', claim());
    await rig.run(300_000, hub);
    expect([sent.result, codes(rig.loopOf(hub).last)]).toEqual([undefined, ['PushRefused']]);
    rig.hook = () => undefined;
    await rig.run(100_000, hub);
    expect(sent.result).toEqual({ ok: true });
  });

  it('still takes claims while it refuses the decision', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    rig.hook = (_, updates) => (updates.some(({ ref }) => ref === LEDGER_REF) ? 'declined' : undefined);
    rig.commit(source('two'), hub);
    await rig.run(120_000, hub);
    const sent = report(gateway, 'a', claim());
    await rig.run(60_000, hub);
    expect([sent.result, valueOn(gateway, 'a')]).toEqual([{ ok: true }, 'one']);
  });
});

describe('history', () => {
  /** Signs the tip again, with another value in a trailer. */
  function amend(rig, ref, trailer, value) {
    const [{ store }, signer] = [rig.repo, signingStore(keysOf(hubKey))];
    const commit = store.readCommit(rig.repo.refs.get(ref));
    const message = commit.message.replace(new RegExp(`(${trailer}: )\\d+`), `$1${value}`);
    const amended = signer.writeCommit({ ...commit, message });
    rig.repo.setRef(ref, store.write('commit', signer.read(amended).data));
  }
  const parentsOf = (rig, ref) => rig.repo.store.readCommit(rig.repo.refs.get(ref)).parents.length;

  it.each([
    ['Gitmada-Depth', HISTORY_LIMIT],
    ['Gitmada-Bytes', RESTART_BYTES],
  ])('restarts by %s', async (trailer, value) => {
    const { rig } = await GatewayRig.running();
    amend(rig, STATE_REF, trailer, value);
    rig.commit(source('two'));
    const hub = rig.hub();
    await rig.run(0, hub);
    expect([parentsOf(rig, STATE_REF), valueOn(hub.gateway, 'a')]).toEqual([0, 'two']);
  });

  it('goes on where the host refuses force-pushes, with work commits that name the ledger that landed', async () => {
    const { rig, hub: first } = await GatewayRig.running();
    report(first.gateway, 'a');
    await rig.run(60_000, first);
    for (const ref of [STATE_REF, LEDGER_REF]) amend(rig, ref, 'Gitmada-Depth', HISTORY_LIMIT);
    rig.hook = (_, updates) =>
      updates.some(({ commit }) => commit.parents.length === 0) ? 'non-fast-forward' : undefined;
    rig.commit(source('two'));
    const hub = rig.hub();
    await rig.run(0, hub);
    const { ledgerCommit } = readWorkStamp(hub.gateway.store, hub.gateway.tipsOf('a').work);
    expect([valueOn(hub.gateway, 'a'), ledgerCommit]).toEqual(['two', rig.repo.refs.get(LEDGER_REF)]);
  });

  it('has no entry for a former member', async () => {
    const { rig, hub, gateway } = await GatewayRig.running();
    rig.commit([...source('one', [member('a')]), approval('bye', { clusters: ['b'], forget: true })], hub);
    await rig.run(60_000, hub);
    expect([rig.stored('b'), gateway.keysOf('b'), gateway.commitsOf('b')]).toEqual([undefined, undefined, []]);
  });
});
