import { Random } from '../runtime/random.js';
import type { App, History, Step } from './history.js';

const NAMES = ['first', 'second', 'third'];

/**
 * Adds a chain of apps to one history in twenty, in which each depends on the one before, or is in a later sync wave. The
 * choices have a stream of their own, so that the rest of each seed's history stays the same.
 */
export function withOrderedApps(history: History): History {
  const { seed, setup } = history;
  const random = new Random(seed, 'ordering');
  if (!random.chance(0.05)) return history;
  const inWaves = random.chance(0.3);
  const cluster = () => random.pick(setup.clusters);
  const placement = () => (random.chance(0.65) ? undefined : [cluster()]);
  const names = NAMES.slice(0, random.between(2, 3));
  const apps = names.map((name, index): App => {
    const kind = random.pick(['Deployment', 'Deployment', 'ConfigMap', inWaves ? 'Deployment' : 'Job'] as const);
    const order = inWaves ? { wave: index } : { dependsOn: index > 0 ? [names[index - 1]] : undefined };
    return { name, kind, replicas: kind === 'ConfigMap' ? undefined : 1, on: placement(), ...order };
  });
  const app = () => random.pick(names);
  const editAll = () => names.map((name) => ({ do: 'edit', app: name, bad: random.chance(0.2) || undefined }));
  const others = [
    editAll,
    editAll,
    () => [{ do: 'edit', app: app() }],
    () => [{ do: 'place', app: app(), on: placement() }],
    () => [{ do: random.pick(['make-unhealthy', 'make-healthy']), cluster: cluster(), app: app() }],
    () => [{ do: random.pick(['drift', 'delete-by-hand']), cluster: cluster(), app: app() }],
  ];
  // A dependency is never removed without its dependents, since that is an error in the source.
  const remove = () => [{ do: 'remove', apps: names.slice(random.pick([0, 0, 1])), approved: true }];
  const middle = Array.from({ length: random.between(1, 4) }, () => random.pick(others));
  const steps = [...history.steps];
  let at = 0;
  for (const make of [editAll, ...middle, ...(random.chance(0.4) ? [remove] : [])]) {
    const pause = random.pick([20, 130, 200, 400]);
    const added = make().map((step, index) => ({ after: index === 0 ? pause : 0, ...step }) as Step);
    at = random.between(at, Math.min(steps.length, at + 2));
    steps.splice(at, 0, ...added);
    at += added.length;
  }
  return { ...history, apps: [...history.apps, ...apps], steps };
}
