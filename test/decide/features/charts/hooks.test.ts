import { expect, it } from 'vitest';
import { ensure } from '../../../../src/base/collections.js';
import { sortedText } from '../../../../src/base/sorted-lines.js';
import { loadSource } from '../../../../src/fleet/loading.js';
import { hashObject } from '../../../../src/git/objects/codec.js';
import { SourceLoader } from '../../../../src/source/loader.js';
import { filesOf, load, object } from '../../../source/fixtures.js';
import { CHART_YAML, chartOf, usePrograms } from '../../../source/programs.js';
import { JobFleet } from '../../../support/job-fleet.js';
import { cluster, configMap, job, on, podSpec, policy, yamlOf } from '../../../support/manifests.js';
import { HookFleet } from './rig.js';

usePrograms();
/** A loader forgets a rendering after a few loads. With one for each version of the chart, Helm renders each once. */
const loaders = new Map<string, SourceLoader>();

const hook = (events, weight = 0) => ({
  annotations: { 'helm.sh/hook': events, 'helm.sh/hook-weight': String(weight) },
});
const task = (name, events, weight = 0) => job(name, { image: 'task:VERSION', metadata: hook(events, weight) });
const TEMPLATE = yamlOf(
  configMap('app', { version: 'VERSION' }),
  object('v1', 'ServiceAccount', { name: 'runner', ...hook('pre-install,pre-upgrade') }),
  task('a-certify', 'pre-install,pre-upgrade', 5),
  task('setup', 'pre-install'),
  task('migrate', 'pre-upgrade'),
  task('verify', 'post-install, post-upgrade'),
).replaceAll('VERSION', '{{ .Values.version }}');

class ChartFleet extends JobFleet {
  clusters = [cluster('a'), cluster('b')];

  static async start(): Promise<ChartFleet> {
    return Object.assign(new ChartFleet(), await JobFleet.of([cluster('a'), cluster('b')]));
  }

  async release(
    version,
    {
      spec = {},
      metadata = {},
      placement = {},
      template = TEMPLATE,
      more = [] as any[],
      warnings = [] as string[],
    } = {},
  ) {
    const chart = chartOf('web', { path: 'app', values: { version }, ...spec }, metadata);
    const objects = [
      this.clusters,
      version ? [chart, policy('web', [chart], placement, { namespace: 'apps' })] : [],
      more,
    ];
    const files = filesOf({
      'app/Chart.yaml': CHART_YAML,
      'app/templates/all.yaml': template,
      'all.yaml': yamlOf(objects),
    });
    const loader = ensure(loaders, JSON.stringify([template, version, spec]), () => new SourceLoader());
    const { usable, diagnostics } = await loadSource(files, loader);
    expect(diagnostics.map(({ code }) => code)).toEqual(warnings);
    this.loaded = usable;
    const tree = hashObject('blob', yamlOf(objects));
    this.pastSources.set(tree, usable!.source);
    this.pin = usable!.source.rollouts.length > 0 ? { commit: tree, tree } : undefined;
    this.decide();
  }

  recover = HookFleet.prototype.recover;

  /** Plays a cluster's agent until nothing more comes. Gives each hook with the version of the app that it found. */
  play(name, failing = '', verdict = {}) {
    const seen: string[] = [];
    for (let round = 0; round < 12; round++) {
      const before = this.ledger;
      this.report(name, {
        about: ({ share }) => (share ? { share: this.shareReports.get(`${name} ${share.id}`) } : verdict),
      });
      const isSettled = this.decide().ledger === before;
      const open = this.works(name).filter(({ share }) => share && share.phase !== 'Closed');
      expect(open.length).toBeLessThan(2);
      // With the ledger unchanged and no Job to finish, every further round would repeat this one.
      if (!open[0] && isSettled) break;
      if (!open[0]) continue;
      const { manifest, share } = open[0];
      const written = manifest.metadata.annotations['gitmada.io/hook'];
      expect(this.manifest(name, 'runner')).toBeDefined();
      seen.push(`${manifest.spec.template.spec.containers[0].image.replace('task', written)} on ${this.version(name)}`);
      this.reportShares(name, share.job, written === failing ? 'Failed' : 'Complete');
    }
    expect(this.codes.filter((code) => code !== 'HookFailed')).toEqual([]);
    return seen;
  }

  version(name) {
    return this.manifest(name, 'app')?.data.version ?? 'nothing';
  }
}

const install = (to) => [`setup:${to} on nothing`, `a-certify:${to} on nothing`, `verify:${to} on ${to}`];
const upgrade = (from, to) => [`migrate:${to} on ${from}`, `a-certify:${to} on ${from}`, `verify:${to} on ${to}`];

async function installed() {
  const fleet = await ChartFleet.start();
  await fleet.release('v1');
  for (const name of 'ab') expect(fleet.play(name)).toEqual(install('v1'));
  return fleet;
}

// As with Helm without --wait. A post-install hook is often what makes the chart's other resources healthy.
it.each([
  ['Unknown', 'AwaitingStatus'],
  ['Healthy', 'NoStatus'],
  ['Unhealthy', 'Impaired'],
])('runs the next hook once objects are applied, even if they are %s with %s', async (health, reason) => {
  const fleet = await ChartFleet.start();
  await fleet.release('v1');
  expect(fleet.play('a', '', { health, reason })).toEqual(install('v1'));
});

it('runs hooks in order through upgrades and reverts, on each cluster at its own pace', async () => {
  const fleet = await installed();
  for (const [from, to] of [
    ['v1', 'v2'],
    ['v2', 'v1'],
    ['v1', 'v2'],
  ]) {
    await fleet.release(to);
    expect(fleet.play('a')).toEqual(upgrade(from, to));
    expect([fleet.version('b'), fleet.waits('app')]).toEqual([from, ['Hook/AwaitingHook on b']]);
    expect(fleet.play('b')).toEqual(upgrade(from, to));
  }
  expect(fleet.works('a').filter(({ share }) => share)).toHaveLength(3);
  fleet.now += 90 * 86_400_000;
  expect(fleet.play('a')).toEqual([]);
});

it('installs on a cluster that joins later, and again when the Chart comes back', async () => {
  const fleet = await installed();
  await fleet.release('v2');
  for (const name of 'ab') fleet.play(name);
  fleet.clusters.push(cluster('c'));
  await fleet.release('v2');
  expect([fleet.play('c'), fleet.play('a')]).toEqual([install('v2'), []]);

  await fleet.release(undefined);
  expect(fleet.works('c')).toEqual([]);
  await fleet.release('v2');
  expect(fleet.play('c')).toEqual(install('v2'));
});

it('runs the hooks again for a revert, when only the agents remember that they ran before', async () => {
  const fleet = await installed();
  const lines: string[] = [];
  for (const version of ['v2', 'v3']) {
    await fleet.release(version);
    for (const name of 'ab') fleet.play(name);
    lines.push(...fleet.works('a').flatMap(({ share }) => (share ? `${share.id} Complete 1` : [])));
  }
  for (const [name, report] of fleet.reports)
    fleet.reports.set(name, { ...report, started: new Map([[0, sortedText(lines)]]) });
  fleet.recover();
  fleet.shareReports.clear();
  expect(fleet.play('a')).toEqual([]);
  await fleet.release('v2');
  expect(fleet.play('a')).toEqual(upgrade('v3', 'v2'));
});

it('upgrades only the clusters whose values change, also if one is cordoned', async () => {
  const fleet = await installed();
  fleet.clusters[1] = cluster('b', { taints: [{ key: 'cordoned', effect: 'NoSchedule' }] });
  await fleet.release('v1', {
    spec: { valuesByCluster: [{ targetCluster: { clusterNames: ['b'] }, values: { version: 'v2' } }] },
  });
  expect([fleet.play('a'), fleet.play('b')]).toEqual([[], upgrade('v1', 'v2')]);
});

it('runs none where the policy does not send the Chart', async () => {
  const fleet = await ChartFleet.start();
  await fleet.release('v1', { placement: on('a') });
  expect([fleet.play('b'), fleet.works('b'), fleet.play('a')]).toEqual([[], [], install('v1')]);
});

it('halts the cluster on which a hook fails, until it is asked to try again', async () => {
  const fleet = await ChartFleet.start();
  await fleet.release('v1');
  expect([fleet.play('a', 'setup'), fleet.play('b')]).toEqual([['setup:v1 on nothing'], install('v1')]);
  expect(fleet.waits('app')).toEqual(['Hook/HookFailed on a']);
  expect(fleet.decision.diagnostics).toMatchObject([
    { message: expect.stringMatching(/^Halted on a\. The pre-install hook Job apps\/setup-\w+ .* has failed/) },
  ]);

  await fleet.release('v1', { metadata: { annotations: { 'gitmada.io/run': '2' } } });
  expect([fleet.play('a'), fleet.play('b')]).toEqual([install('v1'), upgrade('v1', 'v1')]);
});

it('keeps what an upgrade drops until its pre-upgrade hooks have run', async () => {
  const fleet = await ChartFleet.start();
  await fleet.release('v1', { template: `${TEMPLATE}---\n${yamlOf(configMap('old'))}` });
  for (const name of 'ab') fleet.play(name);
  await fleet.release('v2');
  fleet.play('a');
  expect(fleet.placed('old')).toEqual({ b: true });
});

const resourceSelectors = [{ apiVersion: 'gitmada.io/v1alpha1', kind: 'Chart', name: 'web' }];
const stages = [{ targetCluster: { clusterNames: ['a'] } }, {}];
const more = [object('gitmada.io/v1alpha1', 'Rollout', {}, { spec: { resourceSelectors, stages } })];

it('runs hooks on a cluster only once a Rollout has reached it', async () => {
  const fleet = await ChartFleet.start();
  await fleet.release('v1', { more });
  for (const name of 'ab') expect(fleet.play(name)).toEqual(install('v1'));
  await fleet.release('v2', { more });
  expect([fleet.play('b'), fleet.play('a'), fleet.play('b')]).toEqual([[], upgrade('v1', 'v2'), upgrade('v1', 'v2')]);
});

it('installs the stable revision on a cluster that joins during a Rollout, and upgrades it in its turn', async () => {
  const fleet = await ChartFleet.start();
  await fleet.release('v1', { more });
  for (const name of 'ab') fleet.play(name);
  await fleet.release('v2', { more });
  fleet.clusters.push(cluster('c'));
  await fleet.release('v2', { more });
  expect([fleet.play('c'), fleet.play('b')]).toEqual([install('v1'), []]);
  for (const name of 'abc') expect(fleet.play(name)).toEqual(upgrade('v1', 'v2'));
});

it('repeats no hook after a recovery, and still installs and upgrades', async () => {
  const fleet = await installed();
  fleet.recover();
  expect([fleet.play('a'), fleet.play('b'), fleet.waits('app')]).toEqual([[], [], []]);
  fleet.clusters.push(cluster('c'));
  await fleet.release('v1');
  expect(fleet.play('c')).toEqual(install('v1'));
  await fleet.release('v2');
  for (const name of 'abc') expect(fleet.play(name)).toEqual(upgrade('v1', 'v2'));
});

it('finishes an upgrade that a recovery interrupts', async () => {
  const fleet = await installed();
  await fleet.release('v2');
  fleet.report('a');
  fleet.decide();
  fleet.recover();
  expect(fleet.play('a')).toEqual(upgrade('v1', 'v2'));
});

it('halts a cluster that a recovery finds behind the others, until it is asked to try again', async () => {
  const fleet = await installed();
  await fleet.release('v2');
  fleet.play('a');
  fleet.recover();
  expect([fleet.play('a'), fleet.play('b')]).toEqual([[], ['migrate:v2 on v1']]);
  expect(fleet.decision.diagnostics.find(({ code }) => code === 'HookFailed').message).toMatch(/on b\..* recovered/);
  await fleet.release('v2', { metadata: { annotations: { 'gitmada.io/run': '2' } } });
  expect(fleet.play('b')).toEqual(upgrade('v1', 'v2'));
});

it('runs hooks where spread constraints put the Chart', async () => {
  const fleet = await ChartFleet.start();
  await fleet.release('v1', { placement: { spreadConstraints: [{ spreadByField: 'cluster', maxGroups: 1 }] } });
  const [chosen, other] = fleet.works('a').length > 0 ? 'ab' : 'ba';
  expect([fleet.play(chosen), fleet.play(other), fleet.works(other)]).toEqual([install('v1'), [], []]);
});

it('says so when an edit to an ordinary Job for some clusters starts no new run', async () => {
  const fleet = await ChartFleet.start();
  const template = yamlOf(job('seed', { image: 'seed:VERSION' })).replace('VERSION', '{{ .Values.version }}');
  const release = (own, version) =>
    fleet.release(own, {
      template,
      spec: { valuesByCluster: [{ targetCluster: { clusterNames: ['b'] }, values: { version } }] },
    });
  await release('v1', 'v2');
  for (const name of 'ab') fleet.reportShares(name, 'seed', 'Complete');
  expect(fleet.codes).toEqual([]);
  await release('v1', 'v3');
  expect(fleet.decision.diagnostics).toMatchObject([
    { code: 'JobNotRerun', message: expect.stringContaining('changed for b,') },
  ]);
  await release('v3', 'v3');
  expect([fleet.codes, fleet.manifest('b', 'seed').spec.template.spec.containers[0].image]).toEqual([[], 'seed:v3']);
});

it('does not repeat an ordinary Job when a cluster with other values joins', async () => {
  const fleet = await ChartFleet.start();
  const template = yamlOf(job('seed', { image: 'seed:VERSION' })).replace('VERSION', '{{ .Values.version }}');
  const spec = { valuesByCluster: [{ targetCluster: { clusterNames: ['a', 'b'] }, values: { version: 'v2' } }] };
  await fleet.release('v1', { template, spec });
  expect(fleet.manifest('a', 'seed').spec.template.spec.containers[0].image).toBe('seed:v2');
  for (const name of 'ab') fleet.reportShares(name, 'seed', 'Complete');
  fleet.clusters.push(cluster('c'));
  await fleet.release('v1', { template, spec });
  expect([fleet.shares('seed'), fleet.codes]).toEqual([['a 1×1 Complete', 'b 1×1 Complete'], []]);
});

it('starts a new run of an ordinary Job that an upgrade changes', async () => {
  const fleet = await ChartFleet.start();
  const template = yamlOf(job('seed', { image: 'seed:VERSION' })).replace('VERSION', '{{ .Values.version }}');
  for (const version of ['v1', 'v2']) await fleet.release(version, { template });
  expect([fleet.codes, fleet.manifest('a', 'seed').spec.template.spec.containers[0].image]).toEqual([[], 'seed:v2']);
});

it('warns of other hooks, runs a Pod as a Job, and can leave all out', async () => {
  const pod = object(
    'v1',
    'Pod',
    { name: undefined, generateName: 'check-', ...hook('post-install') },
    { spec: podSpec() },
  );
  const tree = (spec) => ({
    'app/Chart.yaml': CHART_YAML,
    'app/templates/all.yaml': yamlOf(task('wipe', 'pre-rollback'), pod),
    'release.yaml': chartOf('web', { path: 'app', ...spec }),
  });
  const { source, diagnostics } = await load(tree({}));
  expect(diagnostics).toMatchObject([
    { severity: 'warning', code: 'HookNotRun', message: expect.stringContaining('Job wipe') },
  ]);
  expect([...source!.templates.values()]).toMatchObject([
    { variants: [{ hooks: [{ manifest: { kind: 'Job', metadata: { name: 'check' } } }] }] },
  ]);
  expect(await load(tree({ disableHooks: true }))).toMatchObject({ source: { templates: new Map() }, diagnostics: [] });
});

it('leaves out what Argo CD would run on failure or skip, and keeps what it would not prune', async () => {
  const marked = (key, value, more = {}) => ({ annotations: { [`argocd.argoproj.io/${key}`]: value, ...more } });
  const more = yamlOf(
    job('alert', { metadata: marked('hook', 'SyncFail') }),
    job('precheck', { metadata: marked('hook', 'Skip', hook('pre-install').annotations) }),
    configMap('kept', undefined, marked('sync-options', 'Prune=false')),
  );
  const fleet = await ChartFleet.start();
  await fleet.release('v1', { template: `${TEMPLATE}---\n${more}`, warnings: ['HookNotRun', 'HookNotRun'] });
  expect(fleet.play('a')).toEqual(install('v1'));
  expect(fleet.works('a').filter(({ preserveOnDeletion }) => preserveOnDeletion)).toMatchObject([
    { manifest: { metadata: { name: 'kept' } } },
  ]);
});

it('runs no migration where the upgrade behind it is held for an older agent', async () => {
  const fleet = await installed();
  fleet.report('b', { features: [] });
  const before = fleet.works('b');
  const ignoring = { annotations: { 'gitmada.io/ignore-fields': '/data/token' } };
  await fleet.release('v2', { template: `${TEMPLATE}\n---\n${yamlOf(configMap('shared', {}, ignoring))}` });
  expect(fleet.works('b').filter(({ share }) => share && share.phase !== 'Closed')).toEqual([]);
  expect(fleet.works('b').filter(({ share }) => !share)).toEqual(before.filter(({ share }) => !share));
  expect(fleet.waits('app')).toContain('AgentUpgrade/AgentTooOld on b');
  for (const name of 'ab') expect(fleet.play(name)).toEqual(upgrade('v1', 'v2'));
});

it("keeps a Chart's renamed object while the new one is held for an older agent", async () => {
  const fleet = await ChartFleet.start();
  const templateOf = (name, metadata = {}) =>
    yamlOf(configMap('app', { version: name }), configMap(name, {}, metadata));
  await fleet.release('v1', { template: templateOf('old') });
  fleet.report('b', { features: [] });
  await fleet.release('v2', { template: templateOf('new', { annotations: { 'gitmada.io/ignore-fields': '/data' } }) });
  expect([fleet.placed('old'), fleet.placed('new'), fleet.version('b')]).toEqual([{ b: true }, { a: true }, 'new']);
  fleet.reportHealthy('b');
  expect(fleet.manifest('b', 'old')).toBeUndefined();
});
