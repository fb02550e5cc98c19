// Resources that refer to each other or share a policy, which independent draws would never give.
import type { Choices, WeightedChoice } from './choices.js';
import { type App, CLUSTERS, type Fault, type Setup, type Step, type UserAction } from './history.js';

export interface Scenario {
  readonly apps: App[];
  readonly setup: Partial<Setup>;
  /** Steps that bear on these resources, to be drawn beside the usual ones. */
  readonly steps: WeightedChoice<UserAction | Fault>[];
  /** What the history begins with, so that the other steps find an eviction under way. */
  readonly opening: Step[];
}

const WEB = 'web-1';

function schedulingOf(d: Choices): Partial<App> {
  const large = { divided: true, dynamic: true, large: true };
  return d.pick<Partial<App>>([
    { terms: 'in-turn' },
    { terms: 'in-turn' },
    { terms: 'in-turn', divided: true },
    { terms: 'empty', divided: true },
    { terms: 'empty', divided: true, dynamic: d.flag(0.3) },
    { terms: 'overflow', ...large },
    { terms: 'overflow', ...large, replicas: 3 },
    large,
    { divided: true },
    {},
  ]);
}

/** Something that its policy takes as a reason to leave the first cluster, or that only looks like one. */
function openingFor(d: Choices, { failover, appFailover }: App): Step[] {
  const [cluster] = d.clusters;
  const die: Step = { after: 200, do: 'die', cluster };
  const openings: [weight: number, steps: Step[]][] = [
    [1, [{ after: 200, do: 'drain', cluster }]],
    [failover ? 2 : 0, [die]],
    [failover ? 0.7 : 0, [die, { after: d.pick([0, 200, 700]), do: 'replay', cluster }]],
    [failover ? 0.7 : 0, [{ after: 200, do: 'host-outage', how: d.pick(['refuse', 'hang']), seconds: 800 }]],
    [appFailover ? 2.5 : 0, [{ after: d.pick([70, 200]), do: 'sicken', cluster, app: WEB }]],
  ];
  return d.weighted(openings, ([weight]) => weight)[1];
}

/** A Deployment that may be evicted, and what drives it from one cluster to another. */
function movingWorkload(d: Choices): Scenario {
  const appFailover = d.flag(0.55);
  const purge = d.pick([undefined, undefined, 'Directly', appFailover && 'Never'] as const);
  const web: App = {
    ...{ name: WEB, kind: 'Deployment', replicas: d.between(1, 4), ...schedulingOf(d) },
    ...{ appFailover, purge, failover: purge === 'Directly' || d.flag(0.6) },
  };
  const opening = d.chance(0.65) ? openingFor(d, web) : [];
  const companion: App = { name: 'companion', kind: 'ConfigMap', policy: WEB };
  return {
    apps: d.chance(0.25) ? [web, companion] : [web],
    setup: opening.some((step) => step.do === 'replay') ? { signed: true } : {},
    opening,
    steps: [
      [appFailover ? 14 : 1, () => ({ do: 'sicken', cluster: d.cluster(), app: WEB })],
      [2, () => ({ do: 'cure', cluster: d.cluster(), app: WEB })],
      [web.failover ? 5 : 1, () => ({ do: 'die', cluster: d.cluster() })],
      [4, () => ({ do: 'drain', cluster: d.cluster() })],
      [2, () => ({ do: 'scale', app: WEB, replicas: d.between(1, 5) })],
    ],
  };
}

function withDependencies(d: Choices, { apps: [web, ...others], steps, opening }: Scenario): Scenario {
  const lua = d.flag(0.5);
  const propagateDeps = web.appFailover ?? d.flag(0.7);
  const dependencies = Array.from({ length: d.between(1, 2) }, (_, index): App => {
    const kind = d.pick(['ConfigMap', 'ConfigMap', 'ConfigMap', 'Secret', 'PersistentVolumeClaim'] as const);
    const placed = propagateDeps && d.chance(0.6) ? { unclaimed: true } : { on: d.placement() };
    return { name: `used-${index + 1}`, kind, namespace: lua && d.chance(0.7) ? 'shared' : undefined, ...placed };
  });
  const names = dependencies.map(({ name }) => name);
  const local = dependencies.find(({ kind, namespace }) => kind === 'ConfigMap' && !namespace);
  const overrideUses = d.chance(0.4) ? local?.name : undefined;
  const uses = names.filter((name) => name !== overrideUses);
  const overriddenOn = overrideUses && d.some(d.clusters);
  return {
    apps: [{ ...web, propagateDeps, uses, overrideUses, overriddenOn }, ...others, ...dependencies],
    setup: { lua },
    opening,
    steps: [
      ...steps,
      [10, () => ({ do: 'remove', apps: d.some(names), approved: d.flag(0.5) })],
      [4, () => ({ do: 'use', app: WEB, uses: names.filter(() => d.chance(0.5)) })],
      [overrideUses ? 5 : 1, () => ({ do: 'override', app: WEB, on: d.placement() })],
    ],
  };
}

/** ConfigMaps of one policy, enough to reach the deletion budget. The default budget takes ten, which is slow. */
function withCrowd(d: Choices, { apps, setup, steps, opening }: Scenario): Scenario {
  const budget = d.chance(0.12) ? undefined : d.between(2, 3);
  const names = Array.from({ length: (budget ?? 10) + d.between(0, 1) }, (_, index) => `crowd-${index + 1}`);
  const crowd = names.map((name, index): App => ({ name, kind: 'ConfigMap', policy: index ? names[0] : undefined }));
  return {
    apps: [...apps, ...crowd],
    setup: { ...setup, budget },
    opening: d.chance(0.5)
      ? [...opening, { after: d.pick([0, 130, 400]), do: 'place', app: names[0], on: d.clusters.slice(1) }]
      : opening,
    steps: [
      ...steps,
      [16, () => ({ do: 'place', app: names[0], on: d.pick([undefined, d.clusters.slice(1), d.some(d.clusters)]) })],
      [4, () => ({ do: 'remove', apps: names.slice(d.between(0, 1)), approved: d.flag(0.2) })],
    ],
  };
}

/** Two histories in five have one. */
export function scenarioFor(d: Choices): Scenario | undefined {
  if (!d.chance(0.4)) return undefined;
  d.clusters = CLUSTERS.slice(0, d.pick([2, 2, 2, 3]));
  const scene = movingWorkload(d);
  return d.pick([() => scene, withDependencies, withDependencies, withCrowd])(d, scene);
}
