// Scenarios are sets of resources that refer to each other or share a policy. Generating each resource independently
// would never produce them.
import type { Choices, WeightedChoice } from './choices.js';
import { type App, CLUSTERS, type Fault, type Setup, type Step, type UserAction } from './history.js';

export interface Scenario {
  readonly apps: App[];
  readonly setup: Partial<Setup>;
  /** Steps that concern these resources. They are drawn together with the general steps. */
  readonly steps: WeightedChoice<UserAction | Fault>[];
  /** The history's first steps, which start an eviction for the later steps to interfere with. */
  readonly opening: Step[];
}

const WEB = 'web-1';

function schedulingOf(d: Choices): Partial<App> {
  const large = { divided: true, dynamic: true, large: true };
  return d.pick<Partial<App>>([
    { terms: 'ordered' },
    { terms: 'ordered' },
    { terms: 'ordered', divided: true },
    { terms: 'empty', divided: true },
    { terms: 'empty', divided: true, dynamic: d.flag(0.3) },
    { terms: 'overflow', ...large },
    { terms: 'overflow', ...large, replicas: 3 },
    large,
    { divided: true },
    {},
  ]);
}

/** Steps that give the workload a reason to leave the first cluster, or (a git host outage) only seem to. */
function openingFor(d: Choices, { failover, appFailover }: App): Step[] {
  const [cluster] = d.clusters;
  const die: Step = { after: 200, do: 'die', cluster };
  const openings: [weight: number, steps: Step[]][] = [
    [1, [{ after: 200, do: 'drain', cluster }]],
    [failover ? 2 : 0, [die]],
    [failover ? 0.7 : 0, [die, { after: d.pick([0, 200, 700]), do: 'replay', cluster }]],
    [failover ? 0.7 : 0, [{ after: 200, do: 'host-outage', how: d.pick(['refuse', 'hang']), seconds: 800 }]],
    [appFailover ? 2.5 : 0, [{ after: d.pick([70, 200]), do: 'make-unhealthy', cluster, app: WEB }]],
  ];
  return d.weighted(openings, ([weight]) => weight)[1];
}

/** A Deployment that can be evicted, and the steps that move it from one cluster to another. */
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
      [appFailover ? 14 : 1, () => ({ do: 'make-unhealthy', cluster: d.cluster(), app: WEB })],
      [2, () => ({ do: 'make-healthy', cluster: d.cluster(), app: WEB })],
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

/**
 * Adds enough ConfigMaps under one policy to reach the deletion budget. The default budget needs ten, which is slow, so
 * most histories lower it.
 */
function withManyConfigMaps(d: Choices, { apps, setup, steps, opening }: Scenario): Scenario {
  const budget = d.chance(0.12) ? undefined : d.between(2, 3);
  const names = Array.from({ length: (budget ?? 10) + d.between(0, 1) }, (_, index) => `extra-${index + 1}`);
  const configMaps = names.map((name, index): App => ({
    name,
    kind: 'ConfigMap',
    policy: index ? names[0] : undefined,
  }));
  return {
    apps: [...apps, ...configMaps],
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

/** Picks a scenario for two histories in five. */
export function scenarioFor(d: Choices): Scenario | undefined {
  if (!d.chance(0.4)) return undefined;
  d.clusters = CLUSTERS.slice(0, d.pick([2, 2, 2, 3]));
  const scenario = movingWorkload(d);
  return d.pick([() => scenario, withDependencies, withDependencies, withManyConfigMaps])(d, scenario);
}
