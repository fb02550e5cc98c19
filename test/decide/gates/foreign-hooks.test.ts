import { describe, expect, it } from 'vitest';
import { decideOffline } from '../../../src/fleet/loading.js';
import { sourceFiles } from '../../support/in-memory-fleet.js';
import {
  cluster,
  clusterPolicy,
  configMap,
  deployment,
  job,
  namespace,
  on,
  policy,
  yamlOf,
} from '../../support/manifests.js';
import { OutageFleet } from '../../support/outage-fleet.js';

const ARGO = 'argocd.argoproj.io/hook';
const all = clusterPolicy('all');
const hook = (events: string, key = ARGO) => ({ annotations: { [key]: events } });

async function outcomeOf(...objects: object[]) {
  const text = yamlOf(objects);
  const files = sourceFiles({ 'fleet.yaml': yamlOf(cluster('a'), all), 'hook.yaml': text });
  const { decision, diagnostics } = await decideOffline(files, 0);
  const warnings = diagnostics.filter(({ code }) => code === 'HookNotRun');
  return {
    applied: [...decision!.ledger.bindings.values()].map(({ resource }) => resource.name),
    warnedAt: warnings.map(({ file, line = 0 }) => `${file}: ${text.split('\n')[line - 1].trim()}`),
  };
}

describe("Argo CD's hooks", () => {
  it.each(['SyncFail', 'PreDelete', 'PostDelete', 'Skip', 'SyncFail, PostDelete', 'syncfail'])(
    'are not run for %s, with a warning at the annotation',
    async (events) => {
      expect(await outcomeOf(job('undo', { metadata: hook(events) }))).toEqual({
        applied: [],
        warnedAt: [`hook.yaml: ${ARGO}: ${events}`],
      });
    },
  );

  it.each([
    ['PreSync', 0],
    ['Sync,PostSync', 0],
    ['PostSync,SyncFail', 1],
  ])('run once in each phase of %s', async (events, warnings) => {
    const { applied, warnedAt } = await outcomeOf(job('migrate', { metadata: hook(events) }));
    const runs = events.split(',').filter((event) => event !== 'SyncFail');
    expect([applied, warnedAt.length]).toEqual([runs.map(() => expect.stringMatching(/^migrate-\w{8}$/)), warnings]);
  });

  it('are left out whatever their kind, and need no name', async () => {
    const unnamed = { ...job('x'), metadata: { generateName: 'notify-', ...hook('SyncFail') } };
    const objects = [unnamed, unnamed, namespace('skipped', hook('Skip')), configMap('c', {}, hook('PostDelete'))];
    const { applied, warnedAt } = await outcomeOf(...objects);
    expect([applied, warnedAt.length]).toEqual([[], 4]);
  });

  it.each([
    ['pre-delete', []],
    ['test', []],
    ['pre-install,pre-delete', ['it']],
  ])('include the Helm hook %s outside a Chart', async (events, applied) => {
    expect((await outcomeOf(job('it', { metadata: hook(events, 'helm.sh/hook') }))).applied).toEqual(applied);
  });
});

describe('an object that is out, and turns out to be a skipped hook', () => {
  it('is orphaned and not deleted', async () => {
    const fleet = await OutageFleet.running('a', all, deployment('web', 1));
    await fleet.setResources(all, deployment('web', 1, { metadata: hook('Skip') }));
    expect(fleet.works('a')).toMatchObject([{ preserveOnDeletion: true }]);
    fleet.reportHealthy('a');
    expect(fleet.works('a')).toEqual([]);
  });

  it('finishes where it has started, starts nowhere else, and does not run again', async () => {
    const both = policy('p', undefined, on('a', 'b'));
    const fleet = await OutageFleet.running('ab', both, job('wipe'));
    fleet.reportShares('a', 'wipe', 'Claimed');
    await fleet.setResources(both, job('wipe', { metadata: hook('PostDelete') }));
    const orders = ['a', 'b'].flatMap((name) =>
      fleet.works(name).map(({ share, preserveOnDeletion }) => [share.phase, share.withdraw, preserveOnDeletion]),
    );
    expect(orders).toEqual([
      ['Started', undefined, true],
      ['Open', 'IfUnstarted', true],
    ]);
    fleet.reportShares('b', 'wipe', 'NeverStarted');
    fleet.reportHealthy('a');
    expect(fleet.binding('wipe')).toBeUndefined();
    await fleet.setResources(both, job('wipe'));
    expect([fleet.works('a'), fleet.codes]).toEqual([[], ['JobAlreadyRan']]);
  });
});

describe('a hook annotation that an override adds', () => {
  it('keeps the Job from those clusters, and says why', async () => {
    const overriders = { annotationsOverrider: [{ operator: 'add', value: hook('PostDelete').annotations }] };
    const overrideRules = [{ targetCluster: { clusterNames: ['a'] }, overriders }];
    const override = { ...policy('x'), kind: 'OverridePolicy', spec: { overrideRules } };
    const fleet = await OutageFleet.running('ab', all);
    await fleet.setResources(all, override, job('wipe'));
    expect([fleet.works('a').length, fleet.works('b').length]).toEqual([0, 1]);
    expect(fleet.decision.diagnostics).toContainEqual(
      expect.objectContaining({ code: 'HookNotRun', message: expect.stringMatching(/on a: .*override.*PostDelete/) }),
    );
  });
});
