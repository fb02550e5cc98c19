import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GitError } from '../../../src/git/errors.js';
import { HISTORY_LIMIT } from '../../../src/state/commits.js';
import { LEDGER_REF, statusRef, workRef } from '../../../src/state/refs.js';
import { approval, cluster, configMap, deployment, dynamic, on, policy } from '../../support/manifests.js';
import { HubRig, INTERVAL_MS, basics, pushesLedger } from '../rig.js';

const codesOf = ({ diagnostics }) => diagnostics.map(({ code }) => code);

/** Runs `action` once, just before the first push that `matches`. */
function beforePush(matches, action) {
  let done = false;
  const push = async (proceed, _store, request) => {
    if (!done && request.updates.length > 0 && matches(request)) {
      done = true;
      await action();
    }
    return proceed();
  };
  return { around: { push } };
}

test('stock git reads what the hub writes, and equal clusters share one tree', async () => {
  const rig = await HubRig.create({ usesGit: 'always' });
  await rig.commit(basics());
  await rig.hub().step();
  expect(await rig.git('show', 'gitmada/work/a:works/default/ConfigMap/app.yaml')).toContain('kind: Work');
  expect(await rig.git('rev-parse', 'gitmada/work/a^{tree}')).toBe(await rig.git('rev-parse', 'gitmada/work/b^{tree}'));
  expect(await rig.git('log', '--format=%(trailers:key=Gitmada-Cluster,valueonly)', 'gitmada/work/b')).toBe('b');
  await rig.git('fsck', '--strict');
});

test('an idle hub commits nothing, nor does a new one, and a heartbeat costs no fetch', async () => {
  const rig = await HubRig.published();
  let fetches = 0;
  const hub = rig.hub({ around: { fetch: (proceed) => (fetches++, proceed()) } });
  const before = await rig.git('branch', '-v');
  await hub.step();
  rig.time += 3_600_000;
  await rig.heartbeat('a');
  await hub.step();
  expect(await rig.git('branch', '-v')).toBe(before);
  expect(fetches).toBe(1);
});

test('a commit moves only the work branches that it changes, and is recorded even if it changes none', async () => {
  const rig = await HubRig.published();
  const untouched = await rig.tip(workRef('b'));
  const extra = configMap('extra');
  await rig.commit([basics(), extra, policy('extra', [extra], on('a'))]);
  await rig.hub().step();
  const commit = await rig.commit([extra, policy('extra', [extra], on('a')), basics()]);
  await rig.hub().step();
  expect(await rig.tip(workRef('b'))).toBe(untouched);
  expect((await rig.work('a')).stamp.sequence).toBe(2);
  expect(await rig.ledger()).toMatchObject({ sequence: 3, source: { commit } });
});

test('hubs that race make one fleet, and one decision for each commit', async () => {
  const rig = await HubRig.create();
  const hubs = [1, 2, 3].map(() => rig.hub({ usesGit: 'always' }));
  for (const [index, value] of ['one', 'two', 'three'].entries()) {
    await rig.commit(basics(value));
    const steps = await Promise.all(hubs.map((hub) => hub.step()));
    expect(steps.flatMap(codesOf)).toEqual([]);
    expect((await rig.ledger()).sequence).toBe(index + 1);
    expect([await rig.value('a'), await rig.value('b')]).toEqual([value, value]);
  }
});

test.each([
  ['ledger', pushesLedger, 'three'],
  ['work branches', (request) => !pushesLedger(request), 'three'],
  // The faster hub finds the branches right as they are, so nothing refuses the slower one's push.
  ['work branches, by a revert', (request) => !pushesLedger(request), 'one'],
])('a hub that is overtaken before it pushes the %s leaves the newest decision', async (_, matches, newest) => {
  const rig = await HubRig.published();
  await rig.commit(basics('two'));
  const overtake = async () => {
    await rig.commit(basics(newest));
    await rig.hub().step();
  };
  await rig.hub(beforePush(matches, overtake)).step();
  expect([await rig.value('a'), await rig.value('b')]).toEqual([newest, newest]);
  const log = await rig.git('log', '--reverse', '--format=%s', 'gitmada/work/a');
  const sequences = log.match(/\d+/g).map(Number);
  expect(sequences).toEqual(sequences.toSorted());
});

test('a push that landed without an answer is not decided twice, and the step goes on', async () => {
  const rig = await HubRig.published();
  await rig.commit(basics('two'));
  const push = async (proceed) => {
    await proceed();
    throw new GitError('Unreachable', 'The connection dropped.');
  };
  expect(codesOf(await rig.hub({ around: { push } }).step())).toEqual([]);
  expect((await rig.ledger()).sequence).toBe(2);
  expect(await rig.value('b')).toBe('two');
});

test('after a crash between the ledger and the work branches, the next hub publishes that decision', async () => {
  const rig = await HubRig.published();
  await rig.commit(basics('two'));
  const crash = beforePush(
    (request) => !pushesLedger(request),
    () => Promise.reject(new Error('crash')),
  );
  await expect(rig.hub(crash).step()).rejects.toThrow('crash');
  const decided = await rig.tip(LEDGER_REF);
  expect(await rig.value('a')).toBe('one');
  await rig.hub().step();
  expect(await rig.value('a')).toBe('two');
  expect(await rig.tip(LEDGER_REF)).toBe(decided);
});

test.each([
  ['deleted', (rig) => rig.force(workRef('a'), undefined)],
  ['replaced by hand', (rig) => rig.forceFiles(workRef('a'), { 'notes.txt': 'hello' })],
  [
    'emptied under its own trailers',
    async (rig) =>
      rig.forceFiles(workRef('a'), { x: '' }, `${await rig.git('log', '-1', '--format=%B', 'gitmada/work/a')}\n`),
  ],
  ["set to another cluster's", (rig) => rig.git('update-ref', workRef('a'), workRef('b'))],
])('a work branch that was %s is repaired', async (_, damage) => {
  const rig = await HubRig.published();
  const hub = rig.hub();
  await hub.step();
  const { stamp } = await rig.work('a');
  await damage(rig);
  await hub.step();
  expect((await rig.work('a')).stamp).toEqual(stamp);
  expect(await rig.value('a')).toBe('one');
});

test('a work branch that was set back to an equal tree is stamped anew, or its agent would refuse it for ever', async () => {
  const rig = await HubRig.published();
  const first = await rig.tip(workRef('a'));
  for (const value of ['two', 'one']) {
    await rig.commit(basics(value));
    await rig.hub().step();
  }
  await rig.report('a');
  await rig.git('update-ref', workRef('a'), first);
  await rig.hub().step();
  expect((await rig.work('a')).stamp.sequence).toBeGreaterThanOrEqual(3);
});

test('the last good source outlives a force-push and gc, and still drives decisions', async () => {
  const rig = await HubRig.published();
  const { source } = await rig.ledger();
  const bad = await rig.commit('kind: [');
  await rig.git('gc', '--quiet', '--prune=now');
  await expect(rig.git('cat-file', '-e', source.commit)).rejects.toThrow();
  await rig.force(workRef('b'), undefined);
  await rig.report('a');

  expect(codesOf(await rig.hub().step())).toContain('SourceRefused');
  const ledger = await rig.ledger();
  expect(ledger).toMatchObject({ source, refused: { commit: bad } });
  expect(ledger.members.get('a').liveness).toBe('Reporting');
  expect(await rig.value('b')).toBe('one');
});

test.each([
  ['MissingBranch', { branch: 'master' }],
  ['MissingPath', { path: 'fleet' }],
  ['MissingPath', { path: 'all.yaml' }],
])('%s deletes nothing, and is logged once', async (code, options) => {
  const rig = await HubRig.published();
  const hub = rig.hub(options);
  expect(codesOf(await hub.step())).toContain(code);
  const refs = await rig.refs();
  await hub.step();
  expect(await rig.refs()).toBe(refs);
  expect(await rig.value('a')).toBe('one');
  expect(rig.logs.filter((line) => line.code === code)).toHaveLength(1);
});

test('the refs of a departed cluster stay until it is drained, and then go', async () => {
  const rig = await HubRig.published();
  const hub = rig.hub();
  await rig.report('b');
  await rig.heartbeat('b');
  const rest = basics().filter(({ metadata }) => metadata.name !== 'b');
  await rig.commit(rest);
  await hub.step();
  expect(await rig.value('b')).toBe('one');

  await rig.commit([rest, approval('drain', { clusters: ['b'] })]);
  expect(codesOf(await hub.step())).not.toContain('SourceRefused');
  expect((await rig.work('b')).works.size).toBe(0);
  await rig.report('b');
  await hub.step();
  expect(await rig.refs()).not.toMatch(/\/b$/m);
  expect(await rig.value('a')).toBe('one');
});

test('history starts again at its limit, and the sequence goes on', async () => {
  const rig = await HubRig.published();
  const message = await rig.git('log', '-1', '--format=%B', LEDGER_REF);
  const deep = message.replace('Depth: 1', `Depth: ${HISTORY_LIMIT - 1}`);
  await rig.git('update-ref', LEDGER_REF, await rig.git('commit-tree', `${LEDGER_REF}^{tree}`, '-m', deep));
  for (const name of ['a', 'b']) await rig.force(workRef(name), undefined);
  const lengths = [];
  for (const value of ['two', 'three', 'four']) {
    await rig.commit(basics(value));
    await rig.hub().step();
    lengths.push(await rig.git('rev-list', '--count', LEDGER_REF));
  }
  expect(lengths).toEqual(['2', '1', '2']);
  expect((await rig.ledger()).sequence).toBe(4);
  await rig.git('gc', '--quiet', '--prune=now');
  await rig.git('fsck', '--strict');
});

test.each([
  ['no report', { 'README.md': 'hello' }],
  ['broken JSON', { 'agent.json': '{' }],
  ['a newer format', { 'agent.json': '{"formatVersion": 99}' }],
  ['wrong types', { 'agent.json': '{"formatVersion": 1, "cluster": []}' }],
])('a status branch with %s harms no other cluster', async (_, files) => {
  const rig = await HubRig.published();
  await rig.forceFiles(statusRef('a'), files);
  await rig.report('b');
  await rig.commit(basics('two'));
  expect(codesOf(await rig.hub().step())).toEqual(['UnreadableReport']);
  expect((await rig.ledger()).members.get('b').liveness).toBe('Reporting');
  expect(await rig.value('b')).toBe('two');
});

test('a report with nonsense for capacity harms no other cluster', async () => {
  const rig = await HubRig.published();
  await rig.report('a', { status: { resourceSummary: { allocatable: { cpu: 'plenty', pods: '-1e999' } } } });
  await rig.report('b', { status: { resourceSummary: { allocatable: { cpu: '8', pods: '100' } } } });
  await rig.commit([
    cluster('a'),
    cluster('b'),
    policy('all', undefined, dynamic),
    deployment('web', 3, { requests: { cpu: '1' } }),
  ]);
  await rig.hub().step();
  expect((await rig.work('b')).works.get('apps/Deployment/default/web')?.work.manifest.spec.replicas).toBe(3);
});

test('a file too large to fetch spoils only the branch that holds it', async () => {
  const rig = await HubRig.published();
  const commit = await rig.forceFiles(statusRef('a'), { 'disk.img': 'Stands for a file of some gigabytes.' });
  await rig.git('update-ref', workRef('b'), commit);
  await rig.commit(basics('two'));
  let fetches = 0;
  const fetch = (proceed, _store, { wants }) => {
    if (!wants.includes(commit)) return proceed();
    fetches++;
    throw new GitError('TooLarge', 'The repository has a file larger than 256 MiB.');
  };
  const hub = rig.hub({ around: { fetch } });
  expect(codesOf(await hub.step())).toEqual(['UnreadableReport']);
  expect(await rig.value('b')).toBe('two');

  fetches = 0;
  await rig.git('update-ref', 'refs/heads/main', commit);
  expect(codesOf(await hub.step())).toContain('SourceRefused');
  expect(await rig.value('a')).toBe('two');
  expect(fetches).toBe(0);
});

test('a host that refuses the ledger gets no work branches, and the error names the ref', async () => {
  const rig = await HubRig.published();
  await rig.commit(basics('two'));
  rig.protect('*/ledger');
  await expect(rig.hub().step()).rejects.toThrow(/refused.*gitmada\/ledger: hook declined/);
  expect(await rig.value('a')).toBe('one');
});

test('a lock that a killed git server left is named, and the hub goes on by itself once it is removed', async () => {
  const rig = await HubRig.published();
  await rig.commit(basics('two'));
  const [ledgerLock, workLock] = [LEDGER_REF, workRef('a')].map((ref) => join(rig.path, `${ref}.lock`));
  for (const lock of [ledgerLock, workLock]) writeFileSync(lock, '');
  const hub = rig.hub();
  await expect(hub.step()).rejects.toThrow("gitmada/ledger.lock': File exists");

  rmSync(ledgerLock);
  expect((await hub.step()).diagnostics).toMatchObject([{ message: expect.stringContaining('work/a.lock') }]);
  expect([await rig.value('a'), await rig.value('b')]).toEqual(['one', 'two']);

  rmSync(workLock);
  rig.time += 60 * INTERVAL_MS;
  expect(codesOf(await hub.step())).toEqual([]);
  expect(await rig.value('a')).toBe('two');
});

test('a host that refuses one work branch slows no other, and is asked again only now and then', async () => {
  const rig = await HubRig.published();
  await rig.commit(basics('two'));
  rig.protect('*/work/a');
  let pushes = 0;
  const hub = rig.hub({ around: { push: (proceed) => (pushes++, proceed()) } });
  const { diagnostics } = await hub.step();
  expect(diagnostics).toMatchObject([{ severity: 'error', message: expect.stringMatching(/work\/a: hook declined/) }]);
  expect([await rig.value('a'), await rig.value('b')]).toEqual(['one', 'two']);

  pushes = 0;
  rig.time += INTERVAL_MS;
  expect(codesOf(await hub.step())).toEqual(['PushRefused']);
  expect(pushes).toBe(0);

  rig.protect('nothing');
  rig.time += 60 * INTERVAL_MS;
  expect(codesOf(await hub.step())).toEqual([]);
  expect(await rig.value('a')).toBe('two');
});
