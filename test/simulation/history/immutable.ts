import { Random } from '../runtime/random.js';
import { type App, FAULT_EFFECTS, type History, type Step, TOOLS } from './history.js';

const NAME = 'fixed-1';

/**
 * Adds an app whose immutable field keeps changing to one history in six. The choices have a stream of their own, so
 * that the rest of each seed's history stays the same.
 */
export function withImmutableChanges(history: History): History {
  const { seed, setup, apps } = history;
  const random = new Random(seed, 'immutable fields');
  if (!random.chance(1 / 6)) return history;
  const flag = (probability: number) => random.chance(probability) || undefined;
  const kinds = ['PersistentVolumeClaim', 'PersistentVolumeClaim', 'RoleBinding', 'Secret', 'Deployment'] as const;
  // A Deployment that cannot be updated would halt the Rollout of the others.
  const kind = random.pick(setup.rollout ? kinds.slice(0, -1) : kinds);
  const app: App = {
    ...{ name: NAME, kind, fixed: 'one', recreate: kind === 'RoleBinding' ? undefined : flag(0.8) },
    ...{ replicas: kind === 'Deployment' ? 2 : undefined, plain: kind === 'Secret' ? flag(0.5) : undefined },
    ...{ overwrite: flag(0.3), preserve: flag(0.07), keep: flag(0.07) && random.pick(TOOLS) },
  };
  const [cluster] = setup.clusters;
  const change = () => ({
    do: 'change-fixed',
    app: NAME,
    to: random.pick(['one', 'two', 'two', 'three', 'three', 'denied', 'mutated']),
    approved: flag(0.4),
  });
  const failpoint = () => ({
    ...{ do: 'failpoint', who: `${cluster}-1`, about: NAME, call: random.pick(['delete', 'write']) },
    ...{ skip: 0, effect: random.pick([...FAULT_EFFECTS, 'swap']), seconds: random.pick([2, 70, 200]) },
  });
  const others = [
    change,
    failpoint,
    () => ({ do: 'approve', app: NAME }),
    () => ({ do: 'edit', app: NAME }),
    () => ({ do: random.pick(['drift', 'create-foreign', 'delete-by-hand']), cluster, app: NAME }),
    () => ({ do: 'remove', apps: [NAME], approved: flag(0.5) }),
  ];
  const steps = [...history.steps];
  let at = 0;
  for (const make of [change, ...Array.from({ length: random.between(1, 5) }, () => random.pick(others))]) {
    at = random.between(at, Math.min(steps.length, at + 2));
    steps.splice(at++, 0, { after: random.pick([0, 20, 70, 130, 200]), ...make() } as Step);
  }
  return { ...history, apps: [...apps, app], steps };
}
