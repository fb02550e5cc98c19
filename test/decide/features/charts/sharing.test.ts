import { describe, expect, it } from 'vitest';
import { chartTokenFor } from '../../../../src/api/protocol/chart-tokens.js';
import { digest } from '../../../../src/base/json.js';
import { object } from '../../../source/fixtures.js';
import { clusterPolicy, configMap, deployment, divided, on, widgetCrd } from '../../../support/manifests.js';
import { HookFleet, account, chartObject, helmHook, release, rollout, runningAs, task } from './rig.js';

const CRD = widgetCrd('example.com');
const NAME = CRD.metadata.name;
const crdFrom = (from) => ({ ...CRD, metadata: { name: NAME, labels: { from } } });
const TEMPORARY = { 'helm.sh/hook-delete-policy': 'before-hook-creation, hook-succeeded' };

describe('an object that one release defines twice', () => {
  it('is applied as Helm leaves it', async () => {
    const fleet = await HookFleet.start();
    const from = (name, value, metadata = {}) => configMap(name, { from: value }, metadata);
    const templates = [
      ...[
        from('twice', 'first'),
        from('twice', 'last'),
        from('both', 'plain'),
        from('both', 'hook', helmHook('pre-install')),
      ],
      task('setup', 'pre-install'),
    ];
    fleet.push(release('web', templates, { crds: [crdFrom('first'), crdFrom('last')] }));
    expect(fleet.play('a', { describe: () => fleet.names('a').join() })).toEqual([
      `both,gitmada.chart.web,setup,${NAME}`,
    ]);
    const { metadata } = fleet.manifest('a', NAME);
    expect([metadata.labels, ...['twice', 'both'].map((name) => fleet.manifest('a', name).data)]).toEqual(
      ['last', 'last', 'plain'].map((value) => ({ from: value })),
    );
    expect(fleet.codes).toEqual([]);

    fleet.push(release('web', [...templates, crdFrom('templates')], { crds: [crdFrom('last')] }));
    fleet.play('a');
    expect(fleet.manifest('a', NAME).metadata.labels.from).toBe('templates');
    // Cluster b got only the object that is also a hook, so it is still to have an install.
    expect(fleet.play('b')).toEqual(['setup']);
  });

  it.each([{}, TEMPORARY])('has the definition of each event in turn, with %j', async (more) => {
    const fleet = await HookFleet.start();
    const hooks = ['pre-install', 'post-install'].flatMap((event) => [
      configMap('script', { event }, helmHook(event, 0, more)),
      task('run', event),
    ]);
    fleet.push(release('web', [configMap('app'), ...hooks]));
    const seen = fleet.play('a', { describe: () => fleet.manifest('a', 'script').data.event });
    expect([seen, fleet.names('a').includes('script')]).toEqual([['pre-install', 'post-install'], more !== TEMPORARY]);
  });

  it('runs twice if it is two different hook Jobs, and once if they are the same', async () => {
    const fleet = await HookFleet.start();
    const jobs = ['one', 'two', 'two'].map((image) => task('seed', 'pre-install', 0, { image }));
    fleet.push(release('web', jobs));
    expect(fleet.play('a')).toEqual(['seed', 'seed-1']);
  });
});

describe('helm.sh/hook-delete-policy', () => {
  const web = (version, options = {}) =>
    release(
      'web',
      [
        configMap('app', { version }),
        account('patcher', helmHook('pre-install,pre-upgrade', 0, TEMPORARY)),
        object('v1', 'PersistentVolumeClaim', { name: 'scratch', ...helmHook('pre-install', 0, TEMPORARY) }),
        runningAs('patcher', task('patch', 'pre-install,pre-upgrade')),
      ],
      { options },
    );
  const withAccount = (fleet, name) => fleet.play(name, { describe: () => fleet.names(name).includes('patcher') });

  it('has an object without data deleted once the Jobs have succeeded, and made again for an upgrade', async () => {
    const fleet = await HookFleet.start();
    for (const version of ['v1', 'v2']) {
      fleet.push(web(version));
      expect([withAccount(fleet, 'a'), fleet.placed('patcher'), fleet.codes]).toEqual([[true], { b: true }, []]);
      expect([withAccount(fleet, 'b'), fleet.placed('patcher'), fleet.codes]).toEqual([[true], {}, []]);
    }
    expect(fleet.placed('scratch')).toEqual({ a: true, b: true });
  });

  it('does not restart a Rollout when the object comes and goes', async () => {
    const fleet = await HookFleet.start();
    for (const version of ['v1', 'v2']) {
      fleet.push(web(version), rollout({ apiVersion: 'gitmada.io/v1alpha1', kind: 'Chart' }));
      const { revision } = fleet.ledger.rollouts.get('a');
      expect(fleet.rollOut()).toEqual({ early: ['patch'], late: ['patch'] });
      expect(fleet.ledger.rollouts.get('a')).toMatchObject({ revision, state: 'Complete' });
    }
  });

  it('keeps the object after a failure, and where deleting its Work would orphan it', async () => {
    const fleet = await HookFleet.start();
    fleet.push(web('v1'));
    fleet.play('a', { failing: 'patch' });
    expect(fleet.names('a')).toContain('patcher');
    fleet.push(web('v2', { preserveResourcesOnDeletion: true }));
    expect([fleet.play('a'), fleet.placed('patcher').a]).toEqual([['patch'], true]);
  });
});

describe('an object that several releases define', () => {
  const user = (name, placement = {}, crd = CRD) =>
    release(name, [configMap(name), task(`${name}-setup`, 'pre-install')], { crds: [crd], placement });

  it('goes wherever one of them is placed, and stays until the last has gone', async () => {
    const fleet = await HookFleet.start();
    fleet.push(user('two', on('a')));
    fleet.play('a');
    const before = fleet.works('a');
    fleet.push(user('one'), user('two', on('a')));
    expect([fleet.play('a'), fleet.play('b'), fleet.codes]).toEqual([['one-setup'], ['one-setup'], []]);
    expect(fleet.works('a')).toEqual(expect.arrayContaining(before));
    fleet.recover();
    expect([fleet.play('a'), fleet.play('b'), fleet.waits(NAME)]).toEqual([[], [], []]);

    fleet.push(user('one'));
    expect([fleet.play('a'), fleet.placed(NAME), fleet.waits(NAME)]).toEqual([[], { a: true, b: true }, []]);
    expect(fleet.manifest('a', NAME).metadata.annotations['gitmada.io/chart']).toBe('apps/one');
    fleet.push();
    expect(fleet.waits(NAME)).toEqual(['HeldDeletion/HoldsData on a,b']);
  });

  it("neither waits for another release's failed hook, nor makes that release count as installed", async () => {
    const fleet = await HookFleet.start();
    const sharing = (name, image = 'v1') =>
      release(name, [configMap('common'), configMap(name), task(name, 'pre-install', 0, { image })]);
    fleet.push(sharing('one'), sharing('two'));
    expect([fleet.play('a', { failing: 'one' }), fleet.placed('two', 'ConfigMap').a, fleet.placed('common').a]).toEqual(
      [['one', 'two'], true, true],
    );
    fleet.push(sharing('one', 'v2'), sharing('two'));
    expect(fleet.play('a')).toEqual(['one']);
  });

  it('lets a custom resource follow the CRD of either', async () => {
    const fleet = await HookFleet.start();
    const apiEnablements = [
      { groupVersion: 'v1', resources: [{ name: 'configmaps', kind: 'ConfigMap' }] },
      { groupVersion: CRD.apiVersion, resources: [{ name: 'crds', kind: CRD.kind }] },
    ];
    for (const name of 'ab') fleet.report(name, { status: { apiEnablements } });
    const widgets = (name, where) =>
      release(name, [object('example.com/v1', 'Widget', { name })], { crds: [CRD], placement: on(where) });
    fleet.push(widgets('one', 'a'), widgets('two', 'b'));
    expect([fleet.names('a'), fleet.names('b')]).toEqual([
      ['one', NAME],
      ['two', NAME],
    ]);
  });

  it("keeps the CRD that a cluster has if another crds/ differs, and takes a file's over both", async () => {
    const fleet = await HookFleet.start();
    const releases = [user('two', {}, crdFrom('two')), user('one', {}, crdFrom('one'))];
    fleet.push(releases[0]);
    fleet.push(releases);
    expect(fleet.manifest('a', NAME).metadata.labels.from).toBe('two');
    expect(fleet.decision.diagnostics).toMatchObject([
      {
        code: 'CrdNotApplied',
        severity: 'warning',
        message: expect.stringMatching(/apps\/two .* apps\/one .*skipCRDs/),
      },
    ]);
    fleet.push(releases, crdFrom('file'), clusterPolicy('crd', [CRD], on('a')));
    expect(['a', 'b'].map((name) => fleet.manifest(name, NAME).metadata.labels.from)).toEqual(['file', 'two']);
  });

  const web = (name, placement, options = {}) =>
    release(name, [deployment('web', 4, { image: name })], { placement, options });
  const images = (fleet) =>
    ['a', 'b'].map((name) => fleet.manifest(name, 'web')?.spec.template.spec.containers[0].image);

  it('may differ between clusters, and is an error where two definitions meet', async () => {
    const fleet = await HookFleet.start();
    fleet.push(web('prod', on('a')), web('dev', { ...on('b'), ...divided() }));
    expect([images(fleet), fleet.placed('web'), fleet.codes]).toEqual([['prod', 'dev'], { a: 4, b: 4 }, []]);
    fleet.push(web('prod', on('a')), web('dev', {}));
    expect([images(fleet), fleet.waits('web')]).toEqual([['prod', 'dev'], ['RenderFailed/DuplicateResource on a']]);
    expect(fleet.decision.diagnostics).toMatchObject([
      { severity: 'error', message: expect.stringMatching(/for a by Chart apps\/prod .* Chart apps\/dev /) },
    ]);
  });

  it('cannot have generated or encrypted values, which are those of one release', async () => {
    const fleet = await HookFleet.start();
    const key = (name) =>
      chartTokenFor({ sort: 'encrypted', content: digest(1), valuesId: digest(name), field: digest(2) });
    fleet.push(['prod', 'dev'].map((name) => release(name, [configMap('api', { key: key(name) })])));
    expect(fleet.decision.diagnostics).toContainEqual(
      expect.objectContaining({
        code: 'DuplicateResource',
        message: expect.stringContaining('cannot be shared. Leave one out'),
      }),
    );
  });

  it('follows a Rollout that selects any of them', async () => {
    const fleet = await HookFleet.start();
    const staged = rollout({ apiVersion: 'gitmada.io/v1alpha1', kind: 'Chart', name: 'prod' });
    const unplaced = { ...web('dev', {}), manifests: [chartObject('dev')] };
    fleet.push(unplaced, web('prod', {}), staged);
    fleet.rollOut();
    fleet.push(unplaced, release('prod', [deployment('web', 4, { image: 'next' })]), staged);
    expect(images(fleet)).toEqual(['next', 'prod']);
  });

  it("follows each release's own suspension, also when that release is removed", async () => {
    const fleet = await HookFleet.start();
    const suspended = web('prod', on('a'), { suspension: { dispatching: true } });
    fleet.push(web('prod', on('a')), web('dev', on('b')));
    fleet.push(suspended.manifests[1], web('dev', on('b')));
    expect(['a', 'b'].map((name) => fleet.works(name).map((work) => work.suspended))).toEqual([[true], [false]]);
    fleet.push(web('dev', on('b')));
    expect(images(fleet)).toEqual([undefined, 'dev']);
  });
});
