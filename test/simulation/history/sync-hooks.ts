import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

/**
 * Adds an app with a PreSync hook to one history in twenty. The choices have a stream of their own, so that the rest of
 * each seed's history stays the same.
 */
export function withSyncHook(history: History): History {
  const random = new Random(history.seed, 'sync hooks');
  if (!random.chance(0.05)) return history;
  const app = 'synced';
  const edit = () => ({ do: 'edit', app });
  const place = () => ({ do: 'place', app, on: [random.pick(history.setup.clusters)] });
  const steps = [...history.steps];
  for (let count = random.between(1, 3); count > 0; count--) {
    const step = { after: random.pick([20, 200, 400]), ...random.pick([edit, edit, edit, place])() } as Step;
    steps.splice(random.between(0, steps.length), 0, step);
  }
  return { ...history, apps: [...history.apps, { name: app, kind: 'ConfigMap', hasHook: true }], steps };
}
