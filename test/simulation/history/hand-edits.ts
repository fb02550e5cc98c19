import { Random } from '../runtime/random.js';
import type { History, Step } from './history.js';

/**
 * In one history in five, people and backup tools change an app in the cluster, often just before a commit changes it.
 * The choices have a stream of their own, so that the rest of each seed's history stays the same.
 */
export function withHandEdits(history: History): History {
  const random = new Random(history.seed, 'hand edits');
  const app = history.apps.find(({ kind }) => kind === 'Deployment' || kind === 'ConfigMap');
  if (!app || !random.chance(1 / 5)) return history;
  const steps = [...history.steps];
  for (let count = random.between(1, 3); count > 0; count--) {
    const cluster = random.pick(history.setup.clusters);
    const how = random.pick(['add-command', 'edit-field', 'replace-owners'] as const);
    const added: Step[] = [{ after: random.pick([20, 130, 200]), do: 'edit-by-hand', cluster, app: app.name, how }];
    if (random.chance(0.6)) added.push({ after: random.pick([0, 0, 20]), do: 'edit', app: app.name });
    steps.splice(random.between(0, Math.floor(steps.length / 2)), 0, ...added);
  }
  return { ...history, steps, apps: history.apps.map((each) => (each === app ? { ...app, dropsFields: true } : each)) };
}
