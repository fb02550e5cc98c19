import { withTunedApps } from '../world/tuning.js';
import { Choices, type WeightedChoice } from './choices.js';
import { endingFor } from './endings.js';
import { withExtraAgents } from './extra-agents.js';
import { flappingFor } from './flapping.js';
import { withGateway } from './gateway.js';
import { withGeneratedValues } from './generated-values.js';
import { withHandEdits } from './hand-edits.js';
import { hangingOpening } from './hangs.js';
import {
  type App,
  CLUSTERS,
  type Call,
  type Fault,
  type History,
  FAULT_EFFECTS,
  TOOLS,
  type UserAction,
} from './history.js';
import { withImmutableChanges } from './immutable.js';
import { withNotifier } from './notifier.js';
import { withOrderedApps } from './ordering.js';
import { withOutages } from './outages.js';
import { withRestarts } from './restarts.js';
import { scenarioFor } from './scenarios.js';
import { withSlowLoads } from './slow-loads.js';
import { withSyncHook } from './sync-hooks.js';

/** The delays between steps, in seconds. Hubs and agents poll once a minute, and a cluster is Silent after eight. */
const GAPS = [0, 0, 1, 5, 20, 45, 70, 70, 130, 200];

const ACTIONS: WeightedChoice<UserAction>[] = [
  [5, (d) => ({ do: 'edit', app: d.app(), bad: d.flag(0.12) })],
  [1, (d) => ({ do: 'scale', app: d.app('Deployment'), replicas: d.between(1, 6) })],
  [6, (d) => ({ do: 'place', app: d.app(), on: d.placement() })],
  [1, (d) => ({ do: 'override', app: d.app('Deployment', 'ConfigMap'), on: d.placement() })],
  [3, (d) => ({ do: 'add', app: d.app() })],
  [4, (d) => ({ do: 'remove', apps: d.some(d.apps).map(({ name }) => name), approved: d.flag(0.25) })],
  [0.5, (d) => ({ do: 'force', app: d.app('Job') })],
  [4, () => ({ do: 'revert' })],
  [2, (d) => ({ do: 'force-push', back: d.between(1, 4) })],
  [1, (d) => ({ do: 'break', app: d.app() })],
  [3, (d) => ({ do: 'join', cluster: d.pick(d.clusters) })],
  [
    3,
    (d) => ({ do: 'unjoin', cluster: d.cluster(), how: d.pick(['delete', 'delete', 'keep', 'forget', 'unapproved']) }),
  ],
  [2, (d) => ({ do: 'drain', cluster: d.cluster() })],
  [1, (d) => ({ do: 'uncordon', cluster: d.cluster() })],
  [2, (d) => ({ do: 'approve', ...d.pick([{}, { app: d.app() }, { cluster: d.cluster() }]) })],
];

function failpoint(d: Choices): Fault {
  const who = d.who();
  const calls: Call[] = who.startsWith('hub')
    ? ['push', 'push', 'git-read']
    : ['push', 'push', 'git-read', 'write', 'write', 'write', 'delete', 'kube-read'];
  const call = d.pick(calls);
  const skip = d.between(0, call === 'delete' ? 0 : call === 'push' ? 2 : 5);
  return { do: 'failpoint', who, call, skip, effect: d.pick(FAULT_EFFECTS), seconds: d.span() };
}

function partition(d: Choices): Fault {
  const who = d.who();
  const from = who.startsWith('hub') || d.chance(0.6) ? 'git' : 'kube';
  return { do: 'partition', who, from, how: d.pick(['refuse', 'hang', 'one-way']), seconds: d.span() };
}

const FAULTS: WeightedChoice<Fault>[] = [
  [8, failpoint],
  [4, partition],
  [3, (d) => ({ do: d.pick(['crash', 'crash', 'terminate']), who: d.who(), seconds: d.span() })],
  [2, (d) => ({ do: 'freeze', who: d.who(), seconds: d.span() })],
  [2, (d) => ({ do: 'stale-reads', who: d.who(), seconds: d.span() })],
  [2, (d) => ({ do: 'miss-events', who: d.pod(), seconds: d.span() })],
  [1, (d) => ({ do: 'skew', who: d.who(), seconds: d.pick([-1, 1]) * d.pick([5, 300, 3600, 86_400]) })],
  [2, (d) => ({ do: 'create-foreign', cluster: d.cluster(), app: d.app() })],
  [
    1.5,
    (d) => ({ do: 'failpoint', who: d.pod(), call: d.pick(['write', 'delete']), skip: 0, effect: 'swap', seconds: 0 }),
  ],
  [2, (d) => ({ do: d.pick(['drift', 'delete-by-hand']), cluster: d.cluster(), app: d.app() })],
  [1, (d) => ({ do: d.pick(['compact', 'resync']), cluster: d.cluster() })],
  [1, (d) => ({ do: 'wrong-clock', who: d.who(), seconds: d.pick([-1, 1]) * d.pick([1, 40, 3650]) * 86_400 })],
  [1.5, (d) => ({ do: 'host-outage', how: d.pick(['refuse', 'hang']), seconds: d.span() })],
  [1, (d) => ({ do: 'die', cluster: d.cluster() })],
  [1, (d) => ({ do: 'rewind-work', cluster: d.cluster() })],
  [2, (d) => ({ do: 'wipe', cluster: d.cluster(), withAgents: d.flag(0.6) })],
  [1, (d) => ({ do: 'restore-cluster', cluster: d.cluster(), back: d.between(1, 5) })],
  [1.5, (d) => ({ do: 'restore-repository', back: d.between(1, 5) })],
  [1, (d) => (d.chance(0.5) ? { do: 'lose-ledger' } : { do: 'restore-ledger', back: d.between(1, 5) })],
];

const VARIATIONS: ((history: History) => History)[] = [
  withHandEdits,
  withImmutableChanges,
  withRestarts,
  withTunedApps,
  withOrderedApps,
  withNotifier,
  withSlowLoads,
  withGeneratedValues,
  withSyncHook,
];

const keepMark = (d: Choices, probability: number) => (d.chance(probability) ? d.pick(TOOLS) : undefined);

function appOf(d: Choices, kind: App['kind'], index: number): App {
  const prefix = { PersistentVolumeClaim: 'claim', ConfigMap: 'config', Deployment: 'web' }[kind] ?? kind.toLowerCase();
  const plain = { name: `${prefix}-${index}`, kind, absent: d.flag(0.12) };
  if (kind === 'Namespace') return plain;
  const placed = {
    ...plain,
    on: d.placement(),
    preserve: d.flag(0.1),
    keep: kind === 'Job' ? undefined : keepMark(d, 0.1),
    overwrite: d.flag(0.15),
  };
  if (kind === 'Job') {
    const divided = d.flag(0.6);
    return {
      ...placed,
      divided,
      failover: d.flag(0.3),
      replicas: d.between(1, 6),
      parallelism: d.between(1, 3),
      handover: d.pick([undefined, undefined, undefined, undefined, 'Restart', 'Force']),
      ttl: d.pick([undefined, undefined, 0, 60]),
      indexed: d.flag(0.15),
      everyCluster: divided ? undefined : d.flag(0.3),
    };
  }
  const cascade = d.chance(0.15) ? d.pick(['Foreground', 'Orphan'] as const) : undefined;
  if (kind === 'Secret') return { ...placed, cascade, plain: d.flag(0.5) };
  if (kind !== 'Deployment') return { ...placed, cascade };
  const divided = d.flag(0.6);
  const scheduling = divided && { divided, dynamic: d.flag(0.2), failover: d.flag(0.6) };
  return { ...placed, cascade, replicas: d.between(1, 6), ...scheduling };
}

function appsOf(d: Choices): App[] {
  const weights = { Job: 8, Deployment: 4, ConfigMap: 3, PersistentVolumeClaim: 1.5, Secret: 1.5, Namespace: 1 };
  const kinds = Object.keys(weights) as App['kind'][];
  const count = d.pick([1, 1, 1, 2, 2, 2, 3, 4]);
  return Array.from({ length: count }, (_, index) => {
    const app = appOf(
      d,
      d.weighted(kinds, (kind) => weights[kind]),
      index + 1,
    );
    const content: App = {
      name: `settings-${index + 1}`,
      kind: 'ConfigMap',
      namespace: app.name,
      on: d.placement(),
      keep: keepMark(d, 0.3),
    };
    return app.kind === 'Namespace' ? [app, content] : [app];
  }).flat();
}

/**
 * Generates the history of a seed by swarm testing: each history enables only a random subset of the features, actions
 * and faults. With all of them enabled, frequent wipes would destroy the state that rarer faults need.
 */
export function generateHistory(seed: number, gateway?: boolean): History {
  const d = new Choices(seed, 'history');
  d.clusters = CLUSTERS.slice(0, d.pick([1, 2, 2, 2, 2, 2, 3]));
  const scenario = scenarioFor(d);
  d.apps = scenario?.apps ?? appsOf(d);
  const hasPlainSecret = d.apps.some(({ plain }) => plain);
  d.setup = {
    clusters: d.chance(0.7) ? d.clusters : d.some(d.clusters),
    twoHubs: d.flag(0.3),
    twoPods: d.flag(0.25),
    webhooks: d.flag(0.5),
    signed: d.flag(0.05),
    stateRepo: d.flag(hasPlainSecret ? 0.7 : 0.15),
    keyless: hasPlainSecret && d.chance(0.5) ? d.pick(d.clusters) : undefined,
    stateDir: d.flag(0.5),
    protectedDefault: d.flag(0.5),
    noForce: d.flag(0.15),
    maxRefs: d.chance(0.15) ? d.between(1, 2) : undefined,
    turns: d.flag(0.25),
    rollout: d.apps.some(({ kind }) => kind === 'Deployment') ? d.flag(0.35) : undefined,
    budget: d.apps.length > 1 && d.chance(0.3) ? 2 : undefined,
    slow: d.pick([undefined, undefined, 0.02, 0.15]),
    flaky: d.pick([undefined, undefined, undefined, 0.01, 0.05]),
    ...scenario?.setup,
  };
  const actions: WeightedChoice<UserAction | Fault>[] = [
    d.weighted(ACTIONS, ([weight]) => weight),
    ...ACTIONS.filter(() => d.chance(0.5)),
  ];
  const faults = [d.weighted(FAULTS, ([weight]) => weight), ...FAULTS.filter(() => d.chance(0.25))];
  // Random steps seldom move a Job while it runs, so add a frequent step that does.
  if (d.clusters.length > 1 && d.apps[0].kind === 'Job' && d.chance(0.7)) {
    d.apps[0] = { ...d.apps[0], on: [d.setup.clusters[0]], replicas: d.between(3, 6), absent: undefined };
    let moves = d.clusters.indexOf(d.setup.clusters[0]);
    actions.push([15, () => ({ do: 'place', app: d.apps[0].name, on: [d.clusters[++moves % d.clusters.length]] })]);
  }
  actions.push(...(scenario?.steps ?? []));
  const faultShare = d.pick(scenario ? [0.1, 0.2, 0.5] : [0.2, 0.5, 0.5, 0.7]);
  const length = d.chance(0.03) ? d.between(20, 50) : d.between(scenario ? 1 : 3, scenario ? 8 : 12);
  const steps = Array.from({ length }, (_, index) => {
    const makers: WeightedChoice<UserAction | Fault>[] = d.chance(faultShare) ? faults : actions;
    // The first Job starts after about three minutes, so the first step often waits that long.
    const after = index === 0 ? d.pick([0, 70, 130, 200, 200]) : d.pick(GAPS);
    return { after, ...d.weighted(makers, ([weight]) => weight)[1](d) };
  });
  steps.unshift(...(scenario?.opening ?? []));
  steps.push(...flappingFor({ seed, setup: d.setup, apps: d.apps }));
  steps.unshift(...hangingOpening({ seed, setup: d.setup, apps: d.apps }));
  if (d.chance(0.7)) steps.push({ after: d.pick(GAPS), do: 'fix' });
  if (d.chance(0.3)) steps.push({ after: d.pick(GAPS), do: 'approve' });
  steps.push(...endingFor({ seed, setup: d.setup, apps: d.apps }));
  const all = withOutages({ seed, setup: d.setup, steps: withExtraAgents({ seed, setup: d.setup, steps }) });
  const history = VARIATIONS.reduce((before, vary) => vary(before), { seed, setup: d.setup, apps: d.apps, steps: all });
  // The JSON round trip drops undefined fields, so that a replay from a file gets an identical history.
  return JSON.parse(JSON.stringify(withGateway(history, gateway)));
}
