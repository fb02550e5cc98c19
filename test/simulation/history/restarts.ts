import { Random } from '../runtime/random.js';
import { type App, FAULT_EFFECTS, type History, type Step } from './history.js';

const [READER, SETTINGS] = ['reader-1', 'mounted-1'];

/**
 * Adds a Deployment with gitmada.io/restart-on-change, and the object that it reads, to one history in eight. The
 * choices have a stream of their own, so that the rest of each seed's history stays the same.
 */
export function withRestarts(history: History): History {
  const { seed, setup, apps } = history;
  const random = new Random(seed, 'restarts');
  // A deletion budget counts the objects of a cluster, and a Rollout would have one more Deployment to wait for.
  if (!random.chance(1 / 8) || setup.budget || setup.rollout) return history;
  const kind = setup.keyless ? 'ConfigMap' : random.pick(['ConfigMap', 'Secret'] as const);
  const added: App[] = [
    { name: SETTINGS, kind },
    { name: READER, kind: 'Deployment', replicas: 1, uses: [SETTINGS], restarts: true },
  ];
  const [cluster] = setup.clusters;
  const edit = () => ({ do: 'edit', app: SETTINGS });
  const others = [
    edit,
    () => ({ do: 'edit', app: READER }),
    () => ({ do: random.pick(['drift', 'delete-by-hand']), cluster, app: random.pick([READER, SETTINGS]) }),
    () => ({
      ...{ do: 'failpoint', who: `${cluster}-1`, about: random.pick([READER, SETTINGS]), call: 'write' },
      ...{ skip: 0, effect: random.pick(FAULT_EFFECTS), seconds: random.pick([2, 70, 200]) },
    }),
  ];
  const steps = [...history.steps];
  let at = 0;
  for (const make of [...Array.from({ length: random.between(1, 4) }, () => random.pick(others)), edit]) {
    at = random.between(at, Math.min(steps.length, at + 2));
    steps.splice(at++, 0, { after: random.pick([0, 20, 70, 130, 200]), ...make() } as Step);
  }
  return { ...history, apps: [...apps, ...added], steps };
}
