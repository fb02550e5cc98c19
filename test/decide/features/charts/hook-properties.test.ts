import fc from 'fast-check';
import { expect, it } from 'vitest';
import { approval, configMap, deployment, job, on, policy, widgetCrd } from '../../../support/manifests.js';
import { HookFleet, account, helmHook, inFile, release, runningAs, task } from './rig.js';

const NAMES = ['a', 'b'];
const aCluster = fc.constantFrom(...NAMES);
const events = fc.oneof(
  fc.tuple(fc.constant('edit'), fc.constantFrom('v1', 'v2')),
  { weight: 2, arbitrary: fc.tuple(fc.constant('place'), fc.subarray(NAMES)) },
  fc.tuple(fc.constantFrom('share', 'move', 'approve', 'recover')),
  { weight: 3, arbitrary: fc.tuple(fc.constant('step'), aCluster, fc.constantFrom('Complete', 'Complete', 'Failed')) },
  { weight: 2, arbitrary: fc.tuple(fc.constant('settle'), aCluster) },
);

const CRD = widgetCrd('example.com');
const RUNNER = account(
  'runner',
  helmHook('pre-install,pre-upgrade,post-delete', 0, { 'helm.sh/hook-delete-policy': 'hook-succeeded' }),
);
const HOOKS = [
  RUNNER,
  ...['pre-install,pre-upgrade', 'pre-delete', 'post-delete'].map((event) =>
    runningAs('runner', task(event.slice(0, 11).replace(',', ''), event)),
  ),
];
const PRE_SYNC = job('sync', { metadata: { annotations: { 'argocd.argoproj.io/hook': 'PreSync' } } });

/** A source that changes, agents that start whatever they are given, and what each hook is allowed to do. */
class History {
  version = 'v1';
  placed = NAMES;
  isShared = false;
  folder = 'shop';
  approvals: object[] = [];
  readonly started = new Set<string>();
  readonly ran = new Set<string>();
  /** By cluster: the hooks that a change has made due, and that have not run since. */
  readonly due = new Map(NAMES.map((name) => [name, new Set(['pre-install', 'sync'])]));

  constructor(readonly fleet: HookFleet) {}

  push() {
    const { version, placed } = this;
    const templates = [deployment('server', 1, { image: version }), ...HOOKS];
    this.fleet.push(
      placed.length > 0 ? release('web', templates, { crds: [CRD], placement: on(...placed) }) : [],
      this.isShared ? release('other', [configMap('other')], { crds: [CRD] }) : [],
      inFile(`${this.folder}/all.yaml`, configMap('settings', { version }), PRE_SYNC),
      policy('all'),
      this.approvals,
    );
  }

  edit(version) {
    if (version !== this.version) for (const due of this.due.values()) due.add('pre-install').add('sync');
    this.version = version;
  }

  place(placed) {
    for (const [name, due] of this.due) {
      if (placed.includes(name) === this.placed.includes(name)) continue;
      for (const hook of placed.includes(name) ? ['pre-install'] : ['pre-delete', 'post-delete']) due.add(hook);
    }
    this.placed = placed;
  }

  /** One round of an agent. Returns whether anything happened. */
  step(name, outcome) {
    const { fleet } = this;
    const before = fleet.ledger;
    const open = fleet.open(name).filter(({ share }) => !this.started.has(`${name} ${share.id}`) && !share.withdraw);
    for (const { manifest, share } of open) {
      const hook = manifest.metadata.annotations['gitmada.io/hook'];
      this.ran.add(hook);
      this.started.add(`${name} ${share.id}`);
      expect(this.due.get(name)!.delete(hook), `${hook} is due on ${name}`).toBe(true);
      if (hook.endsWith('-delete')) {
        expect(this.placed).not.toContain(name);
        expect(fleet.names(name).includes('server'), `the server during ${hook}`).toBe(hook === 'pre-delete');
      }
      fleet.reportShares(name, share.job, outcome);
    }
    if (open.length === 0) fleet.reportHealthy(name);
    return fleet.ledger.sequence !== before.sequence;
  }
}

it('runs no hook twice, and no delete hook without a removal, whatever is committed, reported or recovered', async () => {
  const ran = new Set<string>();
  const property = fc.asyncProperty(fc.array(events, { minLength: 10, maxLength: 16 }), async (steps) => {
    const history = new History(await HookFleet.start());
    history.push();
    for (const name of NAMES) while (history.step(name, 'Complete'));
    for (const [event, first, second] of steps as any[]) {
      if (event === 'step') history.step(first, second);
      else if (event === 'settle') while (history.step(first, 'Complete'));
      else if (event === 'recover') history.fleet.recover();
      else {
        if (event === 'edit' || event === 'place') history[event](first);
        if (event === 'share') history.isShared = !history.isShared;
        if (event === 'move') history.folder = history.folder === 'shop' ? 'store' : 'shop';
        if (event === 'approve')
          history.approvals.push(approval(`yes-${history.approvals.length}`, { clusters: NAMES }));
        history.push();
      }
    }
    for (const hook of history.ran) ran.add(hook);
  });
  await fc.assert(property, { seed: 19, numRuns: 8 });
  expect([...ran].sort()).toEqual(['post-delete', 'pre-delete', 'pre-install', 'sync']);
});
