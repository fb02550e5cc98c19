import { describe, expect, it } from 'vitest';
import { canonicalJson } from '../../../src/base/json.js';
import { code, fenced, prose } from '../../../src/base/markdown.js';
import { decide } from '../../../src/decide/decide.js';
import { loadSource } from '../../../src/fleet/loading.js';
import { planMarkdown } from '../../../src/review/plan/format/markdown.js';
import { planText } from '../../../src/review/plan/format/text.js';
import { makePlan } from '../../../src/review/plan/plan.js';
import { withoutSecrets } from '../../../src/status/redaction.js';
import { keyed, useKeys } from '../../secrets/keys.js';
import { InMemoryFleet, sourceFiles } from '../../support/in-memory-fleet.js';
import { JobFleet } from '../../support/job-fleet.js';
import {
  approval,
  cluster,
  configMap,
  deployment,
  divided,
  job,
  namespace,
  on,
  policy,
  yamlOf,
} from '../../support/manifests.js';
import { load, overridePolicy, planOn, rollout, secret } from '../plan-rig.js';

const clusters = [cluster('eu-1'), cluster('eu-2')];
const risks = (effects) =>
  effects.risks.map(({ reason, resource, clusters }) =>
    [reason, resource?.name, clusters.join()].filter(Boolean).join(' '),
  );
const changedLines = ({ lines }) =>
  lines.filter((line) => /^[+-]/.test(line)).map((line) => line.replace(/(?<=^.) +/, ''));
const perCluster = (value, path = '/metadata/annotations') =>
  overridePolicy('each', [{ overriders: { plaintext: [{ path, operator: 'add', value }] } }], {
    annotations: { 'gitmada.io/substitute': 'true' },
  });

async function running(...objects) {
  const fleet = await JobFleet.of(clusters);
  await fleet.commit(clusters, objects);
  return fleet;
}

describe('what a plan says', () => {
  it('leads with risk, then placement, then manifests', async () => {
    const fleet = await running(
      policy('all', undefined, divided({ 'eu-1': 1 })),
      deployment('web', 6),
      configMap('old'),
    );
    const plan = await planOn(
      fleet,
      clusters,
      policy('all', undefined, divided({ 'eu-1': 2, 'eu-2': 1 })),
      deployment('web', 6, { image: 'nginx:1.28' }),
    );
    expect(planText(plan)).toMatchInlineSnapshot(`
      "1 risk, 2 placement changes, 1 manifest change, 1 wait, on 2 clusters.

      Risks
        ConfigMap default/old on eu-1, eu-2: Is deleted

      Placement
        ConfigMap default/old: eu-1, eu-2 removed
        Deployment default/web: eu-1 6→4 (waits), eu-2 0→2

      Will wait
        Deployment default/web on eu-1: Scale-down is waiting for the resource to become healthy on eu-2

      Manifests
        Deployment default/web: changed on eu-1
          @@ spec.template.spec.containers
               spec:
                 containers:
          -        - image: nginx:1.27
          +        - image: nginx:1.28
                     name: main
      "
    `);
    expect(planText(plan, { color: true })).toContain('\x1b[32m+');
  });

  it('finds nothing to do in the source that is live', async () => {
    const objects = [policy('all'), deployment('web', 2), job('once')];
    const plan = await planOn(await running(objects), clusters, objects);
    expect(plan).toMatchObject({ changed: false, works: [], unevaluated: [] });
    expect(planText(plan)).toBe('This change does nothing to the fleet.\n');
  });

  it('warns of a Job that starts, moves or is stopped', async () => {
    const task = job('task', { completions: 4, parallelism: 2 });
    const placed = (name) => [policy('all', undefined, { ...on(name), ...divided() }), task];
    const fleet = await running();
    expect((await planOn(fleet, clusters, placed('eu-1'))).risks).toMatchObject([
      { reason: 'JobStarts', clusters: ['eu-1'], message: 'The Job starts with 4 completions, 2 at a time' },
    ]);
    await fleet.commit(clusters, placed('eu-1'));
    fleet.reportShares('eu-1', 'task', 'Claimed');
    expect(risks(await planOn(fleet, clusters, placed('eu-2')))).toContain('JobMoves task eu-1');
    expect(risks(await planOn(fleet, clusters))).toEqual(['JobCancelled task eu-1', 'Deleted task eu-1']);
    fleet.reportShares('eu-1', 'task', 'Complete');
    expect(risks(await planOn(fleet, clusters, placed('eu-2')))).toEqual([]);
  });

  it('warns of a Job that starts once its cluster reports, and says what it could not evaluate', async () => {
    const plan = await planOn(new InMemoryFleet(), clusters, policy('all'), job('task'));
    expect(risks(plan)).toEqual(['JobStarts task eu-1,eu-2']);
    expect(plan.unevaluated).toMatchObject([
      { reason: 'NoLedger' },
      { reason: 'NoReport', clusters: ['eu-1', 'eu-2'] },
    ]);
  });

  it('tells a deletion that needs approval from one that was already waiting, and from one that is approved', async () => {
    const fleet = await running(namespace('shop'));
    expect((await planOn(fleet, clusters)).risks).toMatchObject([{ reason: 'HeldDeletion', needsApproval: true }]);
    await fleet.commit(clusters);
    expect(await planOn(fleet, clusters)).toMatchObject({
      changed: false,
      anyway: { waits: [{ gate: 'HeldDeletion' }] },
    });
    const approved = await planOn(fleet, clusters, approval('go', { resources: [namespace('shop')] }));
    expect(risks(approved)).toEqual(['Deleted shop eu-1,eu-2']);
    expect(approved.anyway.waits).toEqual([]);
  });

  it('warns of a cluster that leaves and of what cannot be scheduled', async () => {
    const fleet = await running(policy('all'), configMap('app'));
    expect(risks(await planOn(fleet, clusters[0], policy('all'), configMap('app')))).toEqual([
      'ClusterLeaves eu-2',
      'HeldDeletion app eu-2',
    ]);
    expect(risks(await planOn(fleet, clusters, policy('all', undefined, on('mars')), configMap('app')))).toContain(
      'Unschedulable app',
    );
  });

  it('does not blame the change for what the hub has yet to do', async () => {
    const fleet = await running(policy('all'), configMap('gone'), configMap('app'));
    fleet.loaded = (await load(clusters, policy('all'), configMap('app'))).usable;
    const plan = await planOn(fleet, clusters, policy('all'), configMap('app', { key: 'new' }));
    expect(risks(plan)).toEqual([]);
    expect(risks(plan.anyway)).toEqual(['Deleted gone eu-1,eu-2']);
    expect(plan.diffs.map(changedLines)).toEqual([['-key: value', '+key: new']]);
  });

  it('shows a change that a gate holds back', async () => {
    const paused = policy('all', undefined, {}, { suspension: { dispatchingOnClusters: { clusterNames: ['eu-2'] } } });
    const fleet = await running(policy('all'), configMap('app'));
    await fleet.commit(clusters, paused, configMap('app'));
    const plan = await planOn(fleet, clusters, paused, configMap('app', { key: 'new' }));
    expect(plan.waits).toMatchObject([{ gate: 'Suspension', clusters: ['eu-2'] }]);
    expect(plan.diffs.map((diff) => [diff.clusters.join(), diff.held, ...changedLines(diff)])).toEqual([
      ['eu-1', undefined, '-key: value', '+key: new'],
      ['eu-2', true, '-key: value', '+key: new'],
    ]);
  });

  it('shows the stage of a Rollout, and the diff that later stages will get', async () => {
    const staged = (key) => [policy('all'), configMap('app', { key }), rollout('eu-1')];
    const fleet = await running(policy('all'), configMap('app', { key: 'old' }));
    for (const name of ['eu-1', 'eu-2']) fleet.report(name);
    await fleet.commit(clusters, staged('old'));
    const plan = await planOn(fleet, clusters, staged('new'));
    expect(plan.waits).toMatchObject([{ gate: 'Rollout', clusters: ['eu-2'] }]);
    expect(plan.diffs).toMatchObject([{ clusters: ['eu-1'] }, { clusters: ['eu-2'], held: true }]);
    expect(planText(plan)).toMatch(/Rollout waves: \w+ at stage canary/);
  });

  it('shows an edit to a CronJob that the hub fires', async () => {
    const nightly = (schedule) => ({
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: { name: 'nightly', annotations: { 'gitmada.io/cron': 'Fleet' } },
      spec: { schedule, jobTemplate: { spec: job('nightly').spec } },
    });
    const divide = policy('all', undefined, divided());
    const plan = await planOn(await running(divide, nightly('0 3 * * *')), clusters, divide, nightly('0 4 * * *'));
    expect(plan.changed).toBe(true);
    expect(planText(plan)).toMatch(/changed for the runs that the hub fires[^]*\+ +schedule: .?0 4/);
  });

  it('does not take a hub that words a scheduling failure differently to be behind', async () => {
    const source = [configMap('lost'), policy('nowhere', undefined, on('unknown'))];
    const fleet = await running(...source);
    const [[key, binding]] = fleet.ledger.bindings;
    const schedule = { ...binding.schedule, message: 'No cluster fits, in the words of another version' };
    fleet.ledger = { ...fleet.ledger, bindings: new Map([[key, { ...binding, schedule }]]) };
    const plan = await planOn(fleet, clusters, ...source);
    expect(plan.anyway.risks).toEqual([]);
    expect(plan.unevaluated.map(({ reason }) => reason)).not.toContain('HubBehind');
  });

  it('says that the hub would refuse a source with errors', async () => {
    const plan = await planOn(await running(), clusters, { kind: 'ConfigMap' });
    expect(plan.accepted).toBe(false);
    expect(planText(plan)).toMatch(/^The hub would refuse.*\n\nErrors\n {2}all.yaml:\d+: error/);
  });
});

describe('grouping', () => {
  it('shows once a change that is the same but for the name of the cluster', async () => {
    const each = (domain) => [policy('all'), configMap('app'), perCluster(`\${cluster.name}.${domain}`, '/data/host')];
    const { diffs } = await planOn(await running(each('old')), clusters, each('new'));
    expect(diffs.map(changedLines)).toEqual([['-host: ${cluster.name}.old', '+host: ${cluster.name}.new']]);
  });

  it('leaves out context that differs', async () => {
    const each = (key) => [policy('all'), configMap('app', { key }), perCluster('${cluster.name}', '/data/host')];
    const { diffs } = await planOn(await running(each('old')), clusters, each('new'));
    expect(diffs).toHaveLength(1);
    expect(diffs[0].lines).toContain(' …');
    expect(diffs[0].lines.join()).not.toContain('eu-');
  });

  it('keeps apart the same edit to different fields', async () => {
    const label = (name, map) => ({
      targetCluster: { clusterNames: [name] },
      overriders: { plaintext: [{ path: `/metadata/${map}/tier`, operator: 'add', value: 'gold' }] },
    });
    const objects = [policy('all'), configMap('app', undefined, { labels: { a: 'b' }, annotations: { a: 'b' } })];
    const { diffs } = await planOn(
      await running(objects),
      clusters,
      objects,
      overridePolicy('o', [label('eu-1', 'labels'), label('eu-2', 'annotations')]),
    );
    expect(diffs.map(({ lines }) => lines[0])).toEqual(['@@ metadata.labels', '@@ metadata.annotations']);
  });
});

describe('secrets', () => {
  const { encrypt, key } = useKeys();
  const forms = (plan) => [planText(plan), planMarkdown(plan), canonicalJson(plan)].join();

  it('shows which key changed, and no value', async () => {
    const db = (password) =>
      secret('db', { user: 'sesame-user', password }, { annotations: { copy: `was ${password}` } });
    const fleet = await running(policy('all'), db('sesame-one'));
    const added = { ...secret('other', { key: 'sesame-new' }), stringdata: { typo: 'sesame-typo' } };
    const edit = { path: '/stringData/extra', operator: 'add', value: 'sesame-override' };
    const override = overridePolicy('o', [{ overriders: { plaintext: [edit] } }], {}, [
      { apiVersion: 'v1', kind: 'Secret', name: 'other' },
    ]);
    const plan = await planOn(fleet, clusters, policy('all'), db('sesame-two'), added, override);
    expect(changedLines(plan.diffs[0])).toContain('+password: "(hidden, changed)"');
    expect(changedLines(plan.diffs[0]).join()).not.toContain('user');
    expect(changedLines(plan.diffs[1])).toContain('+extra: "(hidden)"');
    expect(forms(plan)).not.toMatch(new RegExp(`sesame|${btoa('sesame')}`));
    expect(plan.works.map(({ work }) => work)).toEqual([undefined, undefined]);
  });

  it('says that it cannot read the encrypted values that the change touches', async () => {
    const rest = {
      'all.yaml': yamlOf(keyed('eu-1', key('eu-1')), policy('all')),
      'same.yaml': encrypt(secret('same', { a: 'sesame' })),
    };
    const sourceWith = (password) =>
      loadSource(sourceFiles({ ...rest, 'db.yaml': encrypt(secret('db', { password })) }));
    const [current, proposed] = [await sourceWith('sesame-one'), await sourceWith('sesame-two')];
    const { ledger, reports, now } = new InMemoryFleet();
    const decided = decide({ ...current.usable, ledger, reports, now }).ledger;
    const state = { ledger: decided, reports, unreadable: new Map(), outages: new Map() };
    const plan = makePlan({ state, current, proposed, now });
    expect(plan.unevaluated.filter(({ reason }) => reason === 'Sealed')).toMatchObject([{ resource: { name: 'db' } }]);
    expect(changedLines(plan.diffs[0])).toContain('+password: "(hidden, changed)"');
    expect(forms(plan)).not.toMatch(/sesame|ENC\[/);
  });

  it('keeps them out of errors', async () => {
    const plan = await planOn(await running(), clusters, { ...secret('db'), data: { key: 'sesame!' } });
    expect(plan.accepted).toBe(false);
    expect(forms(plan)).not.toContain('sesame');
    expect(withoutSecrets([{ message: 'Secret default/db: bad sesame' }], ['sesame'])).toEqual([
      { message: 'Secret default/db: bad (hidden)' },
    ]);
  });
});

describe('Markdown', () => {
  it('keeps text from becoming HTML, a mention, a link or the end of a fence', async () => {
    expect(prose('Ask @all about #12, <img src=x> or www.example.com, deadbeef and :tada: now.')).toBe(
      'Ask `@all` about `#12, <img src=x>` or `www.example.com, deadbeef` and `:tada`: now.',
    );
    expect(code('a`b\n# c')).toBe('`` a`b # c ``');
    expect(fenced('diff', ['+ ````', '+x\r```'])).toBe('`````diff\n+ ````\n+x ```\n`````');

    const nasty = '```\n<b>@all</b> \x1b[2J';
    const plan = await planOn(await running(), clusters, policy('all', undefined, {}, { schedulerName: 'x' }), {
      ...configMap('app'),
      data: { nasty },
    });
    plan.waits.push({ clusters: [], gate: 'New', reason: 'New', message: nasty });
    const outside = planMarkdown(plan).replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/gs, '');
    expect(outside).not.toMatch(/[<@`]/);
    expect(planText(plan)).not.toContain('\x1b');
  });

  it('fits its limit at 1,000 clusters, and says what it left out', async () => {
    const many = Array.from({ length: 1000 }, (_, index) => cluster(`edge-${index}`));
    const maps = (key) =>
      Array.from({ length: 400 }, (_, index) => configMap(`map-${index}`, { key: `${key} `.repeat(40) }));
    const web = [{ apiVersion: 'apps/v1', kind: 'Deployment' }];
    const own = { ...perCluster({ site: '${cluster.name}' }) };
    own.spec = { ...own.spec, resourceSelectors: web };
    const fleet = new InMemoryFleet();
    await fleet.commit(many, policy('all'), own, maps('old'), deployment('web', 1), namespace('shop'));
    const plan = await planOn(
      fleet,
      many,
      policy('all'),
      own,
      maps('new'),
      deployment('web', 2, { image: 'nginx:1.28' }),
    );
    expect(plan.diffs.filter(({ resource }) => resource.name === 'web').map(({ clusters }) => clusters.length)).toEqual(
      [1000],
    );
    for (const maxLength of [undefined, 5000, 1000]) {
      const markdown = planMarkdown(plan, { maxLength });
      expect(markdown.length).toBeLessThanOrEqual(maxLength ?? 65_000);
      const left = Number(/Left out to fit:.*?(\d+) of 401 under "Manifests"/.exec(markdown)[1]);
      expect(left + markdown.split('```diff').length - 1).toBe(401);
      expect(markdown).toContain('Namespace shop');
    }
    expect(planMarkdown(plan)).toContain('### Not evaluated');
  });
});
